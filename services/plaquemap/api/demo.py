"""`plaquemap demo`: simulate a small brain, measure it with the real pipeline, and score that."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
import yaml

from plaquemap.api.demo_cohort import DemoCohort, compare_demo_cohort
from plaquemap.api.run import RunResult, run
from plaquemap.core.atlas import ATLAS_ORIENTATION, LEFT, RIGHT, Atlas
from plaquemap.core.geometry import Box
from plaquemap.formats import layout
from plaquemap.formats.atlases import write_atlas
from plaquemap.formats.pyramid import Pyramid
from plaquemap.measurement.scoring import Score, match_objects
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.brain import SimulatedBrain, simulate_brain
from plaquemap.store import open_store
from plaquemap.store.folder import FolderStore
from plaquemap.store.ownership import claim_folder

_EXTENT_UM, _ATLAS_VOXEL_UM, _SEED = (2000.0, 1250.0, 1600.0), 25.0, 0
_PLAQUES_PER_MM3 = {"CTXa": (900, 450), "CTXp": (900, 450), "HIP": (2500, 1200), "TH": (300, 300)}
"""Left and right: the right hemisphere has been treated."""


@dataclass(frozen=True)
class DemoResult:
    run: RunResult
    score: Score
    volume_ratio: float
    """Found over planted."""
    counts: dict[str, tuple[int, int]]
    """Planted and found, by region and side."""
    cohort: DemoCohort

    def summary(self) -> str:
        score = self.score
        rows = (f"  {place:12}{true:8}{found:8}" for place, (true, found) in self.counts.items())
        return "\n".join(
            [
                "A simulated brain, scored against the planted truth:",
                f"  {score.true_count} planted, {score.found_count} found, "
                f"{score.matched_count} matched one to one: F1 {score.f1:.3f}",
                f"  Total volume {self.volume_ratio - 1:+.1%}",
                f"  {'Region':12}{'planted':>8}{'found':>8}",
                *rows,
                f"Report: {self.run.out / layout.REPORT}",
                self.cohort.summary(),
            ]
        )


def demo(
    out: str | os.PathLike[str], *, workers: int | None = None, progress: bool = False
) -> DemoResult:
    """Write the simulated sample to `out/input`, and what `run` makes of it to `out/result`.

    A simulated cohort goes to `out/cohort`, and what `compare` makes of it to `out/comparison`.
    """
    folder = Path(out).expanduser()
    with claim_folder(folder, "demo") as store:
        atlas = simulate_atlas(_EXTENT_UM, _ATLAS_VOXEL_UM, _SEED)
        ids = {structure.acronym: structure.id for structure in atlas.structures}
        densities = {
            (ids[acronym], side): float(density)
            for acronym, both in _PLAQUES_PER_MM3.items()
            for side, density in zip((LEFT, RIGHT), both, strict=True)
        }
        brain = simulate_brain(atlas, densities, _SEED)
        _write_sample(store, brain, atlas)
        result = run(
            folder / "input/sample.yaml", folder / "result", workers=workers, progress=progress
        )
        return _score(result, brain, ids, compare_demo_cohort(store, progress))


def _write_sample(store: FolderStore, brain: SimulatedBrain, atlas: Atlas) -> None:
    write_atlas(atlas, store.root / "input" / "atlas")
    with store.writing("input/brain.tif") as path:
        tifffile.imwrite(path, brain.image)
    settings = {
        "image": "brain.tif",
        "voxel_size": list(brain.grid.voxel_um),
        "orientation": ATLAS_ORIENTATION,
        "atlas": "./atlas",
    }
    store.write("input/sample.yaml", yaml.safe_dump(settings, default_flow_style=None).encode())


def _score(
    result: RunResult, brain: SimulatedBrain, ids: dict[str, int], cohort: DemoCohort
) -> DemoResult:
    labels = Pyramid(open_store(result.out), f"{layout.LABELS}/objects")
    found = labels.read(Box.of(brain.grid.shape))
    table = result.regions().set_index(["acronym", "hemisphere"])["count"]
    counts = {
        f"{acronym} {name}": (
            int(((brain.regions == ids[acronym]) & (brain.hemispheres == side)).sum()),
            int(table[acronym, name]),
        )
        for acronym in _PLAQUES_PER_MM3
        for name, side in (("left", LEFT), ("right", RIGHT))
    }
    ratio = float(np.count_nonzero(found) / np.count_nonzero(brain.labels))
    return DemoResult(result, match_objects(found, brain.labels), ratio, counts, cohort)
