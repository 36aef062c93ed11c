"""The time of a permutation beside nilearn's, and the time and memory of `plaquemap compare`.

python -m benchmarks.permutations [peer|command|memory ...]
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.figures import at_least, record, state, under
from benchmarks.speed import apart, time_command
from benchmarks.studies import brain_study, cohort_of
from plaquemap.core.geometry import Volume
from plaquemap.formats.nifti_writer import write_nifti
from plaquemap.statistics.cohort import Burden
from plaquemap.statistics.design import make_design
from plaquemap.statistics.inference import infer
from plaquemap.statistics.methods import METHODS, Options
from plaquemap.statistics.relabelling import relabel
from plaquemap.statistics.smoothing import blur

BOX = (80, 80, 79)
BRAIN = (124, 78, 102)
"""Its ellipsoid has 500,000 voxels."""


def seconds_per_permutation(test, few, many):
    """The difference between two runs, so that neither side pays for starting up."""
    seconds = []
    for count in few, few, many:
        started = time.process_time()
        test(count)
        seconds.append(time.process_time() - started)
    return (seconds[2] - seconds[1]) / (many - few)


def nilearn_test(values, arms, **options):
    import nibabel as nib
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    masker = NiftiMasker(nib.Nifti1Image(np.ones(BOX, np.uint8), np.eye(4))).fit()
    warnings.filterwarnings("ignore", "Data array used|The specified number")
    options |= {"masker": masker, "random_state": 0, "n_jobs": 1}
    return lambda count: permuted_ols(arms[:, None] * 1.0, values.T, n_perm=count, **options)


def peer():
    rng, mask = np.random.default_rng(0), np.ones(BOX, bool)
    fields = [blur(rng.standard_normal(BOX, np.float32), (2, 2, 2)) for _ in range(15)]
    rows = cohort_of("a" * 8 + "b" * 7, [Burden(field, mask) for field in fields]).rows
    contrast = make_design(rows, Options()).contrasts[0]
    values = np.stack(fields, axis=-1)[mask]

    def ours(method, values=values, contrast=contrast):
        return lambda count: infer(values, mask, contrast, method, relabel(contrast, count, 0))

    theirs = seconds_per_permutation(nilearn_test(values, contrast.arms, threshold=0.05), 2, 32)
    unequal = values * np.where(contrast.arms, 2, 1)
    tests = {
        "cluster mass, Student": ours(METHODS["vandenberghe2018"]),
        "cluster mass, default": ours(METHODS["cluster-mass"]),
        "cluster mass, default, unequal variances": ours(METHODS["cluster-mass"], unequal),
    }
    times = {
        name: (seconds_per_permutation(test, 64, 1088), theirs) for name, test in tests.items()
    }
    ages = rng.uniform(8, 12, (15, 1))
    aged = [replace(row, values={"age": age}) for row, [age] in zip(rows, ages, strict=True)]
    adjusted = make_design(aged, Options(covariates=("age",))).contrasts[0]
    times["cluster mass, default, a covariate"] = (
        seconds_per_permutation(ours(METHODS["cluster-mass"], contrast=adjusted), 64, 1088),
        seconds_per_permutation(
            nilearn_test(values, contrast.arms, threshold=0.05, confounding_vars=ages), 2, 32
        ),
    )
    theirs = seconds_per_permutation(nilearn_test(values, contrast.arms, tfce=True), 1, 4)
    for name, own in ("TFCE", values), ("TFCE, unequal variances", unequal):
        times[name] = seconds_per_permutation(ours(METHODS["tfce"], own), 2, 64), theirs
    for name, (own, other) in times.items():
        print(f"{name}: {own * 1e3:.2f} ms, nilearn {other * 1e3:.0f} ms")
        state(f"{name}, speed over nilearn's", other / own, "×", at_least(50))


def write_study(folder, sizes):
    cohort, _ = brain_study("round", 0.5, 0, BRAIN, sizes)
    write_nifti(folder / "tissue.nii.gz", Volume(cohort.burdens[0].coverage, cohort.grid))
    lines = ["sample,group,path,coverage"]
    for row, burden in zip(cohort.rows, cohort.burdens, strict=True):
        write_nifti(folder / f"{row.sample}.nii.gz", Volume(burden.load, cohort.grid))
        lines.append(f"{row.sample},{row.group},{row.sample}.nii.gz,tissue.nii.gz")
    (folder / "study.csv").write_text("\n".join(lines))


def run_command(sizes, permutations, time_target=None, memory_target=None):
    with tempfile.TemporaryDirectory() as name:
        apart(write_study, Path(name), sizes)
        flags = ["--out", f"{name}/out", "--permutations", str(permutations)]
        cost = time_command("compare", f"{name}/study.csv", *flags)
    title = f"{sum(sizes)} animals, {permutations:,} permutations"
    state(f"{title}, elapsed", cost.seconds, "s", time_target)
    state(f"{title}, CPU", cost.cpu_seconds, "CPU-s")
    state(f"{title}, memory", cost.peak_gb, "GB", memory_target)


def main():
    parts = {
        "command": lambda: run_command((8, 7), 5000, time_target=under(30)),
        "memory": lambda: run_command((50, 50), 500, memory_target=under(4)),
        "peer": peer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    record(main)
