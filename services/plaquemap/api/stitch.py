"""`plaquemap stitch`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.errors import ending_on_outage
from plaquemap.core.places import PlaceLike, parse_place
from plaquemap.core.settings import parse_settings
from plaquemap.formats import layout
from plaquemap.formats.images.plane_names import name_some
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.tiles import find_tiles
from plaquemap.formats.visor import is_vsr
from plaquemap.formats.visor.slices import read_vsr
from plaquemap.runtime.estimate import most_workers
from plaquemap.runtime.pool import worker_pool
from plaquemap.runtime.stitching import SEAMS, TASKS, StitchJob, forget, stitch_section
from plaquemap.stitching.solving import Solution
from plaquemap.store.base import Store
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder

_VOXELS_WORTH_A_WORKER = 5e8


@dataclass(frozen=True)
class StitchResult:
    out: Path
    acquisition: Acquisition
    solutions: tuple[Solution, ...]
    """One for each section."""

    @property
    def weak_seams(self) -> list[tuple[str, str]]:
        """The pairs of tiles whose overlap could not be used."""
        return [
            (section.tiles[i].name, section.tiles[j].name)
            for section, solution in zip(self.acquisition.sections, self.solutions, strict=True)
            for i, j in solution.pairs[solution.weak]
        ]

    def summary(self) -> str:
        found, weak = self.acquisition, self.weak_seams
        tiles = sum(len(section.tiles) for section in found.sections)
        seams = sum(len(solution.pairs) for solution in self.solutions)
        size = spell_um(found.voxel_um) if found.voxel_um else "unknown size (see --voxel-size)"
        lines = [
            f"Stitched {tiles:,} tiles with voxels of {size}, starting from {found.layout}.",
            f"{seams - len(weak):,} of {seams:,} seams matched.",
        ]
        if weak:
            lines.append(
                f"The other seams and the stage decided between "
                f"{name_some([f'{a} and {b}' for a, b in weak], 4)}. See {SEAMS}."
            )
        where = self.out if len(self.solutions) == 1 else self.out / "section_*"
        return "\n".join([*lines, f"Image: {where / layout.IMAGE}"])


@ending_on_outage()
def stitch(
    tiles: PlaceLike,
    out: str | os.PathLike[str],
    *,
    voxel_size: Sequence[float] | None = None,
    overlap: float | None = None,
    destripe: str | None = None,
    sheet_angle: float | None = None,
    flat_field: bool = True,
    workers: int | None = None,
    progress: bool = False,
) -> StitchResult:
    """Join tiles into a full-resolution image.ome.zarr, with positions.csv and seams.csv.

    `voxel_size` is z, y, x in µm, or y, x for single planes. `overlap` is for tiles that have only
    their names to place them. Given the same `out` again, only what is unfinished is done.
    """
    out, place = Path(out).expanduser(), parse_place(tiles)
    place = place.expanduser().resolve() if isinstance(place, Path) else place
    sizes = voxel_size
    if voxel_size is not None and len(voxel_size) == 2:
        sizes = [voxel_size[0], *voxel_size]
    given = {"voxel_size": sizes, "overlap": overlap, "destripe": destripe, "workers": workers}
    settings = parse_settings({"image": place, "sheet_angle": sheet_angle} | given)
    if is_vsr(place):
        found = read_vsr(place, settings.voxel_size, settings.sheet_angle)
    else:
        found = find_tiles(place, voxel_size, settings.overlap)
    files = [file for section in found.sections for tile in section.tiles for file in tile.files]
    refuse_inputs_inside(out, place, *{file.path for file in files})
    count = workers or most_workers(1 + int(found.voxels / _VOXELS_WORTH_A_WORKER))
    solutions = []
    with claim_folder(out, "stitch") as store, worker_pool(count, []) as pool:
        for section, own in zip(found.sections, _stores(found, store), strict=True):
            one = found.model_copy(update={"sections": (section,)})
            job = StitchJob(acquisition=one, flat_field=flat_field, destripe=settings.destripe)
            solutions.append(stitch_section(job, own, pool, progress))
    return StitchResult(out, found, tuple(solutions))


def _stores(found: Acquisition, store: Store) -> list[Store]:
    """A folder for each of several sections. What an earlier input left elsewhere is removed."""
    names = [f"section_{section.number}" for section in found.sections]
    stores = [store.under(name) for name in names] if len(names) > 1 else [store]
    earlier = [store, *(store.under(n) for n in store.names("") if n.startswith("section_"))]
    for stale in earlier:
        if stale not in stores and stale.exists(TASKS):
            forget(stale)
    return stores
