"""From what the user gave to a sample whose files and geometry have been checked."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector
from plaquemap.core.places import BucketPath, Place, PlaceLike, parse_place, with_places_moved
from plaquemap.core.sample import Channel, Sample
from plaquemap.core.series_settings import SeriesKeys
from plaquemap.core.settings import MarkerInput, Settings, parse_settings
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader, spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.sample_yaml import read_sample_yaml
from plaquemap.store.inputs import (
    InputPath,
    reach,
)


def load_settings(input: PlaceLike, **overrides: Any) -> Settings:
    """The settings for an image, a folder of planes or a sample.yaml.

    Overrides that are not None replace the file's values. The file's paths are relative to it.
    """
    path = reach(input)
    given = {key: value for key, value in overrides.items() if value is not None}
    given = _pixel_apart(given)
    for key in {"atlas", "model"} & set(given):
        given[key] = str(given[key])
    if path.suffix.lower() not in (".yaml", ".yml"):
        return parse_settings({"image": path} | given)
    settings = read_settings(path, given)
    anchored = _paths_from(path.absolute().parent, settings)
    return settings.model_copy(update={k: v for k, v in anchored.items() if k not in given})


def read_settings(path: InputPath, given: Mapping[str, Any]) -> Settings:
    """Those of a YAML file, with its paths as they are written. `given` replaces its values."""
    stated = {key: value for key, value in read_sample_yaml(path).items() if value is not None}
    if not (stated or given):
        raise InputError(f"{path} holds no settings. Write lines such as `image: planes/`.")
    try:
        return parse_settings({**_pixel_apart(stated), **given})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _pixel_apart(values: dict[str, Any]) -> dict[str, Any]:
    size = values.get("voxel_size")
    if isinstance(size, list | tuple) and len(size) == 2:
        return values | {"voxel_size": None, "pixel_size": size}
    return values


def moved_images(settings: Settings, move: Callable[[Place], Place]) -> dict[str, Any]:
    """The settings that name images, with each path changed."""
    return {
        "image": settings.image and move(settings.image),
        "reference": settings.reference and move(settings.reference),
        "markers": {
            name: MarkerInput(image=marker.image and move(marker.image), channel=marker.channel)
            for name, marker in settings.markers.items()
        },
        **{key: move(place) for key, place in settings.corrections.items()},
    } | {key: with_places_moved(getattr(settings, key), move) for key in SeriesKeys.model_fields}


def _paths_from(folder: InputPath, settings: Settings) -> dict[str, Any]:
    def anchored(place: Place) -> Place:
        if isinstance(place, BucketPath):
            return place
        path = Path(os.path.expanduser(place))  # noqa: PTH111 (Path's raises on ~nobody)
        return path if path.is_absolute() else parse_place(folder / path)

    def name_or_path(text: str | None) -> str | None:
        is_path = text and ("/" in text or (folder / text).exists())
        return str(anchored(parse_place(text))) if text and is_path else text

    return moved_images(settings, anchored) | {
        "atlas": name_or_path(settings.atlas),
        "model": "default" if settings.model == "default" else name_or_path(settings.model),
    }


def describe_channel(
    path: Place, channel: int | None = None, voxel_size: Vector | None = None
) -> Channel:
    """Check one channel's files and place it in space. `voxel_size` overrides the file's."""
    source = _open_volume(path, channel)
    return _describe(
        source, Grid(source.shape, voxel_size or _stated_voxel(source, "--voxel-size"))
    )


def describe_sample(settings: Settings) -> Sample:
    """Check every file's header, and that markers and reference fit together."""
    if settings.pixel_size:
        raise InputError(
            "A voxel size of two numbers is for colour slides. For a 3D image, give three "
            "numbers, for z, y and x."
        )
    markers = settings.markers or {settings.marker: MarkerInput(channel=settings.channel)}
    sources = {
        name: _open_volume(marker.image or settings.image, marker.channel, settings.planes)
        for name, marker in markers.items()
    }
    everything = list(sources.values())
    grid = _shared_grid(everything, settings.voxel_size)
    reference = None
    if settings.reference or settings.reference_channel is not None:
        path = settings.reference or settings.image
        source = _open_volume(path, settings.reference_channel, settings.reference_planes)
        reference = _describe(source, _reference_grid(source, grid, settings))
        everything.append(source)
    orientation = _orientation(everything, settings)
    channels = {name: _describe(source, grid) for name, source in sources.items()}
    return Sample(markers=channels, reference=reference, orientation=orientation)


def _open_volume(path: Place | None, channel: int | None, planes: int | None = None) -> Reader:
    assert path is not None
    source = open_image(path.absolute(), channel)
    if 1 in source.shape:
        raise InputError(
            f"{path} is a single plane ({spell_shape(source.shape)} voxels), not a 3D image. "
            "Give a stack, or the folder that holds all the planes."
        )
    if planes not in (None, source.shape[0]):
        raise InputError(
            f"{path} has {source.shape[0]:,} planes, but {planes:,} are declared. "
            "Restore the missing planes, remove extra ones, or correct the count."
        )
    return source


def _describe(source: Reader, grid: Grid) -> Channel:
    source.verify()
    return Channel(
        path=source.path,
        index=source.channel,
        grid=grid,
        fingerprint=source.fingerprint(),
        dtype=source.dtype.name,
        read_unit=source.read_unit,
        slow_axis=source.slow_axis,
        stated_orientation=source.orientation,
    )


def _stated_voxel(source: Reader, flag: str) -> Vector:
    if source.voxel_um is None:
        raise InputError(
            f"{source.path} does not state its voxel size along all three axes. "
            f"Give it in µm with {flag} Z Y X."
        )
    return source.voxel_um


def _shared_grid(sources: list[Reader], voxel_size: Vector | None) -> Grid:
    first = next((source for source in sources if source.voxel_um), sources[0])
    grid = Grid(first.shape, voxel_size or _stated_voxel(first, "--voxel-size"))
    for other in sources:
        if other.shape != first.shape:
            raise InputError(
                f"{first.path} has {spell_shape(first.shape)} voxels, but {other.path} has "
                f"{spell_shape(other.shape)}. Markers must share one grid; run others separately."
            )
        if other.voxel_um and not voxel_size and not np.allclose(other.voxel_um, grid.voxel_um):
            raise InputError(
                f"{first.path} states a voxel size of {spell_um(grid.voxel_um)}, but {other.path} "
                f"states {spell_um(other.voxel_um)}. Give the right one with --voxel-size Z Y X."
            )
    return grid


def _reference_grid(source: Reader, sample: Grid, settings: Settings) -> Grid:
    if settings.reference_voxel_size:
        voxel_um = settings.reference_voxel_size
    elif source.shape == sample.shape and (settings.voxel_size or not source.voxel_um):
        voxel_um = sample.voxel_um
    else:
        voxel_um = _stated_voxel(source, "--reference-voxel-size")
    grid = Grid(source.shape, voxel_um, sample.resampled(voxel_um).origin_um)
    # Downsampling drops or pads up to a voxel, and voxel sizes are written rounded.
    slack_um = np.maximum(voxel_um, sample.voxel_um) + 0.005 * np.array(sample.extent_um)
    if (abs(np.subtract(grid.extent_um, sample.extent_um)) > slack_um).any():
        raise InputError(
            f"The reference {source.path} spans {spell_um(grid.extent_um)}, but the sample spans "
            f"{spell_um(sample.extent_um)}. Give a reference of the same field of view, or correct "
            "--reference-voxel-size."
        )
    return grid


def _orientation(sources: Iterable[Reader], settings: Settings) -> str | None:
    stated = {source.orientation: source.path for source in sources if source.orientation}
    if len(stated) > 1:
        files = " and ".join(f"{path} is {code}" for code, path in stated.items())
        raise InputError(f"The images lie differently: {files}. Save them in one orientation.")
    orientation = settings.orientation or next(iter(stated), None)
    if settings.atlas and not orientation:
        raise InputError(
            "An atlas needs the sample's orientation, and the image does not state it. Give "
            "--orientation, such as asr: the sides at the first plane, top row and left column. "
            "`plaquemap check` without --atlas draws the image to help."
        )
    return orientation
