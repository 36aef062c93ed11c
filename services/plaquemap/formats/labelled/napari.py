"""The CSV that napari saves from a shapes layer: a row for each vertex."""

from pathlib import Path

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.formats.delimited import read_delimited
from plaquemap.formats.labelled.marks import (
    MAX_LABEL_BYTES,
    MAX_LABEL_ROWS,
    Mark,
    drawn,
    no_area,
    refuse_many,
)

_AXES = ("axis_0", "axis_1", "axis_2")
_REQUIRED = ("index", "shape_type", *_AXES[:2])


def read_shapes(path: Path, flat: bool = False) -> list[Mark]:
    table = read_delimited(path, _REQUIRED, max_bytes=MAX_LABEL_BYTES, max_rows=MAX_LABEL_ROWS)
    wanted = _AXES[: 3 - flat]
    axes = sum(name.startswith("axis_") for name in table.columns)
    if axes != len(wanted) or wanted[-1] not in table.columns:
        raise InputError(
            f"{path} has shapes with {axes} axes, not {'' if flat else 'z, '}y and x. In napari, "
            "open the block alone, and add the shapes layer after it."
        )
    vertices = np.stack([table.numbers(axis) for axis in wanted], axis=1)
    vertices = np.pad(vertices, [(0, 0), (int(flat), 0)])
    rows_of: dict[int, list[int]] = {}
    for row, index in enumerate(table.integers("index").tolist()):
        rows_of.setdefault(index, []).append(row)
    refuse_many(path, len(rows_of))
    shapes = []
    for index, rows in rows_of.items():
        where = f"{path}, line {table.lines[rows[0]]} (shape {index})"
        if (kind := table.columns["shape_type"][rows[0]].lower()) in ("line", "path"):
            raise no_area(where, f"a {kind}")
        shapes.append(drawn(where, vertices[rows]))
    return shapes


def write_shapes(path: Path, boxes: np.ndarray) -> None:
    """A rectangle on every plane of each box."""
    lines = ["index,shape-type,vertex-index,axis-0,axis-1,axis-2"]
    planes = ((z, box - 0.5) for box in boxes for z in range(box[0], box[3]))
    for index, (z, (_, y0, x0, _, y1, x1)) in enumerate(planes):
        for vertex, (y, x) in enumerate([(y0, x0), (y0, x1), (y1, x1), (y1, x0)]):
            lines.append(f"{index},rectangle,{vertex},{z},{y},{x}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
