"""GeoJSON as QuPath exports it: a collection, a list of features, or one bare geometry."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.formats.labelled.marks import (
    MAX_LABEL_BYTES,
    Mark,
    drawn_on_plane,
    no_area,
    refuse_many,
)
from plaquemap.formats.nested import parse_json
from plaquemap.formats.text import read_text

_CURE = "In QuPath, choose File, Export objects as GeoJSON."


def read_shapes(path: Path, flat: bool = False) -> list[Mark]:
    """QuPath writes the shapes of a `flat` image as it does those of a first plane."""
    try:
        content = parse_json(read_text(path, MAX_LABEL_BYTES))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). {_CURE}") from None
    features = content.get("features", [content]) if isinstance(content, dict) else content
    if not isinstance(features, list):
        raise InputError(f"{path} holds no list of features. {_CURE}")
    refuse_many(path, len(features))
    shapes = []
    for number, feature in enumerate(features, 1):
        where = f"{path}, feature {number}"
        try:
            shapes.append(_shape(where, feature))
        except AttributeError, LookupError, TypeError, ValueError, OverflowError:
            raise InputError(f"{where} is not a GeoJSON polygon on a plane. {_CURE}") from None
    return shapes


def write_shapes(path: Path, boxes: np.ndarray) -> None:
    """A rectangle on every plane of each box."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]],
                "plane": {"c": -1, "z": z, "t": 0},
            },
            "properties": {"objectType": "annotation", "name": f"object {number}"},
        }
        for number, (z0, y0, x0, z1, y1, x1) in enumerate(boxes.tolist(), 1)
        for z in range(z0, z1)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection), encoding="utf-8")


def _shape(where: str, feature: dict[str, Any]) -> Mark:
    geometry = feature.get("geometry", feature)
    kind, coordinates = geometry["type"], geometry["coordinates"]
    if kind not in ("Polygon", "MultiPolygon"):
        raise no_area(where, f"a {kind!s:.40}")
    polygons = coordinates if kind == "MultiPolygon" else [coordinates]
    xy = np.array([(x, y) for polygon in polygons for x, y in polygon[0]], np.float64)
    plane = geometry.get("plane", {})  # QuPath leaves it out on the first.
    name = (feature.get("properties") or {}).get("name") or ""
    return drawn_on_plane(where, int(plane.get("z", 0)), xy, str(name))
