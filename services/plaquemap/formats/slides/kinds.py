"""Telling slides from 3D images, and camera tiles from a series. No pixel is read."""

import functools
from collections import Counter

from plaquemap.core.places import BucketPath, Place, Version
from plaquemap.core.settings import Settings
from plaquemap.formats.images import is_zarr, open_image
from plaquemap.formats.images.plane_names import is_tiff
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.slides import is_slide_name
from plaquemap.formats.slides.tiff import is_colour_plane
from plaquemap.formats.tiles import holds_tiles, list_tiles
from plaquemap.store.inputs import InputPath, ObjectPath, reach


def holds_slides(settings: Settings) -> bool:
    """Choosing a channel says that colour images are the planes of a volume."""
    first, markers = settings.marker_images[0], settings.markers.values()
    if settings.slides or first is None or is_table(first):
        return True
    if settings.channel is not None or any(marker.channel is not None for marker in markers):
        return False
    if is_slide_name(first.name) and not is_tiff(first.name):
        return True
    path = reach(first)
    with naming_damage(path):
        if path.is_dir() and is_zarr(path):
            source = open_image(path, 0)
            return (source.shape[0], source.channels) == (1, 3)
        image = _typical_image(path)
        if image is None or not is_tiff(image.name):
            return image is not None
        if isinstance(image, ObjectPath):
            return _is_colour_object(BucketPath.at(image), image.version())
        return is_colour_plane(image)


@functools.lru_cache(maxsize=2**16)
def _is_colour_object(file: BucketPath, _version: Version) -> bool:
    """Kept by version, so that a look at the inbox opens only what is new."""
    return is_colour_plane(reach(file))


def is_table(place: Place) -> bool:
    return place.suffix.lower() in (".csv", ".tsv")


def is_mosaic(path: InputPath, settings: Settings) -> bool:
    """Numbered pictures are tiles if they state positions, or if an overlap is given."""
    if not path.is_dir():
        return not is_slide_name(path.name) and holds_tiles(path)
    has_images = any(is_slide_name(entry.name) for entry in path.iterdir())
    return has_images and (settings.overlap is not None or holds_tiles(path))


def _typical_image(path: InputPath) -> InputPath | None:
    """Of the commonest kind, since a folder of planes may hold a snapshot too."""
    if path.suffix.lower() == ".txt" and path.is_file():
        path = reach(list_tiles(path).entries[0].paths[0])
    entries: list[InputPath] = list(path.iterdir()) if path.is_dir() else [path] * path.is_file()
    images = sorted((e for e in entries if is_slide_name(e.name)), key=lambda entry: entry.name)
    kinds = Counter(image.suffix.lower() for image in images)
    # Beside folders or files of other kinds, one picture is a preview.
    if not images or (len(images) == 1 and len(entries) > 1):
        return None
    return max(images, key=lambda image: kinds[image.suffix.lower()])
