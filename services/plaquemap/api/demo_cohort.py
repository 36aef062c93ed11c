"""The demo's second half: a simulated treatment study, compared and scored."""

from dataclasses import dataclass

import numpy as np

from plaquemap.api.compare import CompareResult, compare
from plaquemap.core.atlas import ATLAS_ORIENTATION
from plaquemap.core.geometry import Volume
from plaquemap.formats.atlases import write_atlas
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.simulate.atlas import simulate_atlas
from plaquemap.simulate.cohorts import simulate_animal
from plaquemap.statistics.cohort import BIN_UM
from plaquemap.store.folder import FolderStore

_EXTENT_UM, _SEED = (7200.0, 4500.0, 5760.0), 0
_PLAQUES_PER_MM3 = {"CTXa": 900, "CTXp": 900, "HIP": 1500, "STR": 300, "TH": 300}
_GROUPS, _ANIMALS = ("control", "treated"), 6
_TREATED_REGION, _SHARE_LEFT = "HIP", 0.4


@dataclass(frozen=True)
class DemoCohort:
    result: CompareResult
    f1: float
    """Of the significant clusters' voxels against the treated region's."""

    def summary(self) -> str:
        return (
            f"A simulated cohort of {_ANIMALS} and {_ANIMALS} animals, in which a drug clears "
            f"{1 - _SHARE_LEFT:.0%} of the plaques in {_TREATED_REGION}:\n"
            f"  The clusters match that region with F1 {self.f1:.2f}\n{self.result.summary()}"
        )


def compare_demo_cohort(store: FolderStore, progress: bool) -> DemoCohort:
    atlas, rng = simulate_atlas(_EXTENT_UM, BIN_UM, _SEED), np.random.default_rng(_SEED)
    write_atlas(atlas, store.root / "cohort/atlas")
    regions = {
        structure.acronym: atlas.annotation == structure.id for structure in atlas.structures
    }
    usual = np.sum([regions[name] * rate for name, rate in _PLAQUES_PER_MM3.items()], axis=0)
    treated = regions[_TREATED_REGION]
    with store.writing("cohort/coverage.nii.gz") as path:
        write_nifti(path, Volume(atlas.annotation > 0, atlas.grid, ATLAS_ORIENTATION))
    lines = ["sample,group,path,coverage"]
    for group, rates in zip(
        _GROUPS, (usual, usual * np.where(treated, _SHARE_LEFT, 1)), strict=True
    ):
        for name in (f"{group}{number + 1}" for number in range(_ANIMALS)):
            load = simulate_animal(rng, atlas.grid, rates).load
            with store.writing(f"cohort/{name}.nii.gz") as path:
                write_nifti(path, Volume(load, atlas.grid, ATLAS_ORIENTATION))
            lines.append(f"{name},{group},{name}.nii.gz,coverage.nii.gz")
    store.write("cohort/study.csv", "\n".join([*lines, ""]).encode())
    cohort, out = store.root / "cohort", store.root / "comparison"
    result = compare(cohort / "study.csv", out, atlas=cohort / "atlas", progress=progress)
    found = result.comparison.contrasts[0].clusters > 0
    return DemoCohort(result, float(2 * (found & treated).sum() / (found.sum() + treated.sum())))
