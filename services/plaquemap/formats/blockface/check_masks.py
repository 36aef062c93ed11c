"""Finding and reading the masks by which a user checks the registration."""

from collections.abc import Sequence

import numpy as np

from plaquemap.core.blockface import Blockface, CheckMask
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid
from plaquemap.core.places import Place
from plaquemap.core.series import Series, plane_grid
from plaquemap.formats.blockface.photographs import photograph_plane
from plaquemap.formats.slides.masks import check_mask, read_mask
from plaquemap.formats.slides.rows import images_in
from plaquemap.registration.slices.picture import Plane
from plaquemap.store.inputs import InputPath, reach

Drawn = dict[str, tuple[InputPath, Grid]]
"""Each mask with the grid of the image that it covers, by that image's name."""
_SIDE = 1024


def list_check_masks(keys: CheckMask, series: Series, blockface: Blockface) -> tuple[Drawn, Drawn]:
    """Those on slides and those on photographs. Their shapes are checked."""
    pixel_um = (blockface.pixel_size,) * 2
    names = [(p.name, _stem(p.name)) for p in series.photographs]
    on_photographs = {
        name: (path, plane_grid(photograph_plane(blockface, name).shape, pixel_um))  # type: ignore[arg-type]
        for name, path in _matched(keys.blockface, names, "photograph").items()
    }
    on_slides: Drawn = {}
    if keys.sections:
        names = [(s.name, stem) for s in series.slides for stem in {s.name, _stem(s.path.name)}]
        grids = {slide.name: slide.grid for slide in series.slides}
        on_slides = {n: (p, grids[n]) for n, p in _matched(keys.sections, names, "slide").items()}
    for path, grid in (*on_slides.values(), *on_photographs.values()):
        check_mask(path, grid)
    return on_slides, on_photographs


def read_check_mask(path: InputPath, image: Grid) -> tuple[np.ndarray, Plane]:
    pixel = max(*image.voxel_um[1:], max(image.extent_um[1:]) / _SIDE)
    grid = image.resampled((1.0, pixel, pixel))
    return read_mask(path, image, grid), Plane(grid.shape[1:], (pixel, pixel), grid.origin_um[1:])


def _matched(folder: Place, names: Sequence[tuple[str, str]], kind: str) -> dict[str, InputPath]:
    """`names` pairs each image with a stem that its mask may have. Spare masks do no harm."""
    matched: dict[str, InputPath] = {}
    for path in images_in(reach(folder)):
        owners = {name for name, stem in names if stem.lower() == _stem(path.name).lower()}
        if len(owners) > 1:
            raise InputError(f"{path} fits several images. Name it as one of {sorted(owners)}.")
        matched |= dict.fromkeys(owners, path)
    if not matched:
        raise InputError(
            f"{folder} holds no mask that is named as a {kind} is, such as {names[0][1]}.png."
        )
    return matched


def _stem(name: str) -> str:
    return name.rpartition(".")[0].removesuffix(".ome") or name
