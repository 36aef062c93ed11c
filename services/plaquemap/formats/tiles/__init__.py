"""Tiles as microscopes write them: finding them, checking them and opening them."""

from collections.abc import Sequence

from plaquemap.core.acquisition import RGB, Acquisition, Section
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector, triple
from plaquemap.core.places import Place
from plaquemap.formats.images import MOSAIC_SUFFIXES, is_zarr
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.tiles import fiji, names, recorded, terastitcher
from plaquemap.formats.tiles.checks import Inspected, inspect_tiles
from plaquemap.formats.tiles.listing import Listing
from plaquemap.formats.tiles.sources import open_tiles
from plaquemap.store.inputs import InputPath, reach

__all__ = ["find_tiles", "holds_tiles", "list_tiles", "open_tiles"]


def holds_tiles(place: Place) -> bool:
    """Whether it states positions. Only --overlap tells numbered tiles from numbered planes."""
    path = reach(place)
    with naming_damage(path):
        if path.is_file():
            if _is_list(path):
                return True
            is_mosaic = path.suffix.lower() in MOSAIC_SUFFIXES
            return is_mosaic and len(recorded.read_mosaic(path).entries) > 1
        if not path.is_dir() or is_zarr(path):
            return False
        if _list_in(path) or terastitcher.find_trees(path):
            return True
        images = names.numbered_images(path)
        ends = [recorded.recorded_position(image)[0] for image in images[:1] + images[-1:]]
        return len({position[1:] for position in ends if position}) > 1


def list_tiles(place: Place, overlap: float | None = None) -> Listing:
    """The tiles' names and files. `overlap` overrules positions inside numbered images."""
    path = reach(place)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    with naming_damage(path):
        file = path if path.is_file() else _list_in(path)
        if file and file.suffix.lower() == ".txt":
            return fiji.read_configuration(file)
        if file and terastitcher.is_project(file):
            return terastitcher.read_project(file)
        if file:
            return recorded.read_mosaic(file)
        if trees := terastitcher.find_trees(path):
            return terastitcher.read_trees(path, trees)
        listing = names.read_names(path)
        return (overlap is None and recorded.with_recorded_positions(listing)) or listing


def find_tiles(
    place: Place, voxel_um: Sequence[float] | None = None, overlap: float | None = None
) -> Acquisition:
    """One section, checked. A few overlaps are read to test the tiles' order and the axes' signs.

    `voxel_um` is z, y, x, or y, x for single planes.
    """
    from plaquemap.formats.tiles.placing import stage_positions  # Imports OpenCV.

    listing = list_tiles(place, overlap)
    found = inspect_tiles(listing)
    unplaced = Acquisition(
        path=place,
        layout=listing.layout,
        sections=[Section(tiles=found.tiles)],
        channels=_channel_names(listing, found),
        dtype=found.dtype.name,
        voxel_um=_voxel_size(listing, found, voxel_um),
    )
    channels = [open_tiles(unplaced, unplaced.sections[0], c) for c in unplaced.matching_order]
    stage = stage_positions(listing, channels, unplaced.voxel_um, overlap)
    tiles = [
        tile.model_copy(update={"stage_px": triple(position)})
        for tile, position in zip(found.tiles, stage.tolist(), strict=True)
    ]
    return unplaced.model_copy(update={"sections": (Section(tiles=tiles),)})


def _is_list(file: InputPath) -> bool:
    return file.suffix.lower() == ".txt" or terastitcher.is_project(file)


def _list_in(folder: InputPath) -> InputPath | None:
    if listed := fiji.find_configuration(folder) or terastitcher.find_project(folder):
        return listed
    images = names.images_in(folder)
    return images[0] if len(images) == 1 and images[0].suffix.lower() in MOSAIC_SUFFIXES else None


def _channel_names(listing: Listing, found: Inspected) -> tuple[str, ...]:
    each = len(found.tiles[0].files) // len(listing.groups)
    if listing.groups == ("",):
        return RGB if found.rgb else tuple(map(str, range(each)))
    return tuple(f"{g}_{k}" if each > 1 else g for g in listing.groups for k in range(each))


def _voxel_size(listing: Listing, found: Inspected, given: Sequence[float] | None) -> Vector | None:
    planes = found.tiles[0].shape[0]
    if given is None:
        stated = listing.voxel_um or found.voxel_um
        if stated is None and planes == 1:
            stated = recorded.recorded_position(listing.entries[0].paths[0])[1]
        return stated
    if len(given) == 2 and planes > 1:
        raise InputError(
            f"The tiles of {listing.path} have {planes} planes. Give --voxel-size Z Y X."
        )
    return triple([given[0], *given][-3:])
