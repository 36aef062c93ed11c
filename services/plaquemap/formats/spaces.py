"""Reading images into one side of a registration, and writing them from the other."""

import math
from pathlib import Path

import numpy as np
import tifffile

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Vector, Volume, triple
from plaquemap.core.orientation import reorient_volume, turn
from plaquemap.core.resampling import read_resampled
from plaquemap.formats.images.nifti import Nifti
from plaquemap.formats.images.reader import Reader
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.label_values import as_ids
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.formats.registration_folder import Space

IMAGE_SUFFIXES = (".nii", ".nii.gz", ".tif", ".tiff")
_MOST_VOXELS = 2**26
_VOXELS_PER_READ = 2**23


def read_overview(source: Reader, grid: Grid, orientation: str | None) -> tuple[Volume, Space]:
    """An image as it is, or averaged down if it has more than 2^26 voxels."""
    small = within(grid, _MOST_VOXELS)
    image = Volume(read_resampled(source, grid, small), small, orientation)
    return image, space_of(source, grid, small, orientation)


def space_of(source: Reader, grid: Grid, small: Grid, orientation: str | None) -> Space:
    """Where a grid over the image lies, in a NIfTI file's own world if it has one."""
    affine = None
    if isinstance(source, Nifti) and (source.voxel_um, source.orientation) == (
        grid.voxel_um,
        orientation,
    ):
        to_file = np.diag([*np.divide(small.voxel_um, grid.voxel_um), 1])
        to_file[:3, 3] = grid.to_index(np.array(small.origin_um))
        affine = source.affine @ to_file
        affine[:3] *= small.voxel_um[0] / 1000 / np.linalg.norm(affine[:3, 0])
    return Space(
        grid=small,
        orientation=orientation,
        file_grid=grid,
        file_orientation=source.orientation,
        nifti_affine=None if affine is None else affine.tolist(),
    )


def within(grid: Grid, most_voxels: int) -> Grid:
    """The grid itself, or a coarser one with no more than that many voxels."""
    small, finest = grid, min(grid.voxel_um)
    while math.prod(small.shape) > most_voxels:
        finest *= 1.05
        small = _no_finer_than(grid, finest)
    return small


def _no_finer_than(grid: Grid, voxel_um: float) -> Grid:
    return grid.resampled(triple(max(voxel_um, own) for own in grid.voxel_um))


def read_into(
    space: Space,
    source: Reader,
    needed_um: float,
    labels: bool,
    voxel_um: Vector | None,
    orientation: str | None,
) -> Volume:
    """An image of the field of view of `space`, along its axes, at `needed_um` or coarser."""
    code = _orientation(space, source, orientation)
    turned = code is not None and space.orientation is not None and code != space.orientation
    grid = _grid(space, source, voxel_um, turned)
    extent = np.array(grid.extent_um)
    if code and space.orientation:
        extent = np.abs(turn(code, space.orientation)) @ extent
    slack = max(*grid.voxel_um, *space.grid.voxel_um) + 0.01 * extent
    if (np.abs(extent - space.grid.extent_um) > slack).any():
        raise InputError(
            f"{source.path} spans {spell_um(extent)}, but the side of the registration that it "
            f"should be on spans {spell_um(space.grid.extent_um)}. Check --inverse and "
            "--voxel-size, and give an image of the same field of view."
        )
    if labels:
        fits = math.prod(grid.shape) <= _MOST_VOXELS
        volume = _read_every_nth(source, grid, 0 if fits else needed_um)
    else:
        small = _no_finer_than(grid, needed_um) if needed_um > 1.5 * min(grid.voxel_um) else grid
        volume = Volume(read_resampled(source, grid, small), small)
    if not (turned and space.orientation):
        return volume
    volume, matrix = reorient_volume(Volume(volume.data, volume.grid, code), space.orientation)
    # Turning starts the grid at 0. Put the corner of the whole image back on that of the space.
    ends = grid.to_um(np.array([[-0.5] * 3, np.subtract(grid.shape, 0.5)]))
    corner = (ends @ matrix[:3, :3].T + matrix[:3, 3]).min(axis=0)
    origin = triple((space.grid.to_um(np.full(3, -0.5)) - corner).tolist())
    return Volume(volume.data, Grid(volume.grid.shape, volume.grid.voxel_um, origin))


def _orientation(space: Space, source: Reader, given: str | None) -> str | None:
    if given or source.orientation in (None, space.orientation, space.file_orientation):
        return given or space.orientation
    if space.orientation != space.file_orientation:
        raise InputError(
            f"{source.path} states the orientation {source.orientation}, but the registration was "
            f"made with {space.orientation}. Say which this file has, with --orientation."
        )
    return source.orientation


def _grid(space: Space, source: Reader, given_um: Vector | None, turned: bool) -> Grid:
    """A file of a known shape has that grid, since the user may have corrected its header."""
    for known in filter(None, (space.file_grid, space.grid)):
        if known.shape == source.shape and not given_um and not turned:
            return known
    if not (voxel_um := given_um or source.voxel_um):
        raise InputError(
            f"{source.path} does not state its voxel size, and has not the shape of the image "
            "that was registered. Check --inverse, or give --voxel-size Z Y X in µm."
        )
    return Grid(source.shape, voxel_um, space.grid.resampled(voxel_um).origin_um)


def _read_every_nth(source: Reader, grid: Grid, needed_um: float) -> Volume:
    """Ids cannot be averaged. Half the needed voxel size keeps borders where they belong."""
    steps = [
        min(n, max(1, int(needed_um / 2 / own)))
        for n, own in zip(grid.shape, grid.voxel_um, strict=True)
    ]
    kept = [np.arange(step // 2, n, step) for n, step in zip(grid.shape, steps, strict=True)]
    values = np.empty([len(indices) for indices in kept], source.dtype)
    unit, slow = list(grid.shape), source.slow_axis
    planes = _VOXELS_PER_READ * grid.shape[slow] // math.prod(grid.shape)
    unit[slow] = max(1, planes // source.read_unit[slow]) * source.read_unit[slow]
    for slab in Box.of(grid.shape).split(triple(unit)):
        wanted = (kept[slow] >= slab.start[slow]) & (kept[slow] < slab.stop[slow])
        if wanted.any():
            local = [k[wanted] - slab.start[slow] if a == slow else k for a, k in enumerate(kept)]
            values[(slice(None),) * slow + (wanted,)] = source.read(slab)[np.ix_(*local)]
    voxel_um = triple(np.multiply(steps, grid.voxel_um).tolist())
    origin_um = triple(grid.to_um(np.array(steps) // 2).tolist())
    return Volume(as_ids(values, source.path), Grid(triple(values.shape), voxel_um, origin_um))


def write_image(path: Path, data: np.ndarray, space: Space) -> None:
    """NIfTI or OME-TIFF, by the suffix. Only NIfTI can state the orientation."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        write_nifti(path, Volume(data, space.grid, space.orientation), space.affine_mm)
        return
    write_ome_tiff(path, data, space.grid.voxel_um)


def write_ome_tiff(path: Path, data: np.ndarray, voxel_um: Vector) -> None:
    sizes = {f"PhysicalSize{axis}": um for axis, um in zip("ZYX", voxel_um, strict=True)}
    # A fixed UUID, so that the same result is the same file.
    metadata = {"axes": "ZYX", "UUID": "00000000-0000-0000-0000-000000000000", **sizes}
    tifffile.imwrite(
        path, data, ome=True, photometric="minisblack", compression="zlib", metadata=metadata
    )
