"""Binning samples that share one space already: runs in an atlas, or another tool's maps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from tqdm import tqdm

from plaquemap.core.atlas import Atlas
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Volume
from plaquemap.core.orientation import reorient_volume
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.images.nifti import Nifti
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.spaces import space_of
from plaquemap.statistics.cohort import Cohort, Midline
from plaquemap.store.base import Store
from plaquemap.study import runs
from plaquemap.study.gathering import (
    Gathered,
    Shelf,
    all_or_none,
    atlas_on,
    averaged,
    lateral_axis,
    read_anatomy,
)
from plaquemap.study.maps import bins_over
from plaquemap.study.specimens import Specimen, refuse_unlike, same_extent

_CURE = "Bring them into one space, or add an `anatomy` column to register them by."


def gather_shared(specimens: Sequence[Specimen], store: Store, progress: bool) -> Gathered:
    first = specimens[0]
    refuse_unlike(specimens, "grids", _grid, _CURE)
    deposit, orientation = first.deposit(), _orientation(specimens)
    _refuse_other_worlds(specimens)
    bins = bins_over(deposit.grid, first.settings.bin_size)
    shelf = Shelf(store, bins, len(specimens))
    atlas, midline, everywhere = _atlas(first, deposit.grid, bins, orientation)
    objects = []
    for specimen in tqdm(specimens, "Binning", disable=not progress):
        with specimen.named_in_errors():
            objects.append(_bin(specimen, bins, everywhere, shelf))
    regions = [runs.read_regions(s) for s in specimens] if first.in_atlas else None
    rows = [specimen.listed.row for specimen in specimens]
    cohort = Cohort(rows, bins, shelf.burdens, atlas, midline, all_or_none(objects), regions)
    anatomy = atlas.template if atlas else None
    if anatomy is None and (own := first.anatomy()):
        image, _ = read_anatomy(own, orientation)
        anatomy = averaged(image.data, image.grid, bins)
    where = f"the space of the atlas {atlas.name}" if atlas else "a space that they shared"
    space = space_of(deposit.source, deposit.grid, bins, orientation)
    notes = [*shelf.notes(), *_assumptions(specimens, cohort)]
    return Gathered(cohort, space, anatomy, f"The samples were compared in {where}.", notes)


def _bin(
    specimen: Specimen, bins: Grid, everywhere: np.ndarray, shelf: Shelf
) -> pd.DataFrame | None:
    deposit, given = specimen.deposit(), specimen.coverage()
    if specimen.in_atlas:
        load, objects = deposit.shares_on(bins), runs.read_objects(specimen)
    else:
        load, objects = deposit.on(bins, given)
    coverage = everywhere
    if given:
        coverage = given.shares_on(bins)
    elif anatomy := specimen.anatomy():
        image, tissue = read_anatomy(anatomy, None)
        coverage = averaged(tissue, image.grid, bins)
    shelf.add(specimen.listed.row.sample, load, coverage, coverage is everywhere)
    return objects


def _grid(specimen: Specimen) -> str:
    grid = specimen.deposit().grid
    return (
        f"{spell_shape(grid.shape)} voxels of {spell_um(float(f'{v:.4g}') for v in grid.voxel_um)}"
    )


def _orientation(specimens: Sequence[Specimen]) -> str | None:
    stating = [specimen for specimen in specimens if specimen.orientation()]
    if stating:
        refuse_unlike(stating, "grids", lambda s: f"the orientation {s.orientation()}", _CURE)
    return stating[0].orientation() if stating else None


def _refuse_other_worlds(specimens: Sequence[Specimen]) -> None:
    """NIfTI files of one shape can still lie in different places."""
    first = None
    for specimen in specimens:
        source = specimen.deposit().source
        if isinstance(source, Nifti) and source.orientation:
            first = first or source
            ends = [[0, 0, 0, 1], [*source.shape, 1], [source.shape[0], 0, 0, 1]]
            apart = abs((source.affine - first.affine) @ np.transpose(ends)).max()
            if apart > np.linalg.norm(first.affine[:3, :3], axis=0).min() / 2:
                raise InputError(
                    f"{specimen.listed.where}: the samples have different grids. The affine of "
                    f"{source.path} puts it elsewhere than {first.path}. {_CURE}"
                )


def _atlas(
    first: Specimen, grid: Grid, bins: Grid, orientation: str | None
) -> tuple[Atlas | None, Midline | None, np.ndarray]:
    """Also the midline, and the coverage of a sample that comes without one."""
    settings = first.settings
    if orientation is None and (settings.atlas or settings.options.fold_hemispheres):
        flag = "--atlas" if settings.atlas else "--fold-hemispheres"
        raise InputError(f"The maps do not say how they lie. With {flag}, give --orientation.")
    if orientation and (first.in_atlas or settings.atlas):
        atlas = runs.atlas_of(first) if first.in_atlas else load_atlas(str(settings.atlas))
        brain, _ = reorient_volume(Volume(atlas.annotation, atlas.grid, "asr"), orientation)
        if not same_extent(brain.grid, grid):
            raise InputError(
                f"The maps span {spell_um(grid.extent_um)}, but the atlas spans "
                f"{spell_um(brain.grid.extent_um)}, so they are not in its space. Check "
                "--voxel-size and --orientation, or add an `anatomy` column to register them by."
            )
        return atlas_on(atlas, bins, orientation)
    midline = None
    if orientation:
        axis = lateral_axis(orientation)
        midline = Midline(axis, float(bins.to_um((np.array(bins.shape) - 1) / 2)[axis]))
    return None, midline, np.ones(bins.shape, np.float32)


def _assumptions(specimens: Sequence[Specimen], cohort: Cohort) -> list[str]:
    notes = []
    bare = [
        s.listed.row.sample for s in specimens if not (s.listed.coverage or s.run or s.has_anatomy)
    ]
    if bare:
        who = "No sample has a" if len(bare) == len(specimens) else f"{', '.join(bare)}: no"
        what = "the atlas's whole brain" if cohort.atlas else "the whole image"
        notes.append(
            f"{who} coverage map, so {what} counts as imaged tissue. A part that is missing "
            "would count as free of deposit."
        )
    if specimens[0].settings.options.fold_hemispheres and not cohort.atlas:
        notes.append("Without an atlas, the midline is taken to be the middle of the image.")
    return notes
