"""The time of a permutation beside nilearn's, and the time and memory of `plaquemap compare`.

python -m benchmarks.permutations [peer|command|memory ...]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.speed import apart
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

    def ours(method, values=values):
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
    theirs = seconds_per_permutation(nilearn_test(values, contrast.arms, tfce=True), 1, 4)
    for name, own in ("TFCE", values), ("TFCE, unequal variances", unequal):
        times[name] = seconds_per_permutation(ours(METHODS["tfce"], own), 2, 64), theirs
    for name, (own, other) in times.items():
        print(f"{name}: {own * 1e3:.2f} ms, nilearn {other * 1e3:.0f} ms: {other / own:.0f}×")
    return all(other / own >= 50 for own, other in times.values())


def write_study(folder, sizes):
    cohort, _ = brain_study("round", 0.5, 0, BRAIN, sizes)
    write_nifti(folder / "tissue.nii.gz", Volume(cohort.burdens[0].coverage, cohort.grid))
    lines = ["sample,group,path,coverage"]
    for row, burden in zip(cohort.rows, cohort.burdens, strict=True):
        write_nifti(folder / f"{row.sample}.nii.gz", Volume(burden.load, cohort.grid))
        lines.append(f"{row.sample},{row.group},{row.sample}.nii.gz,tissue.nii.gz")
    (folder / "study.csv").write_text("\n".join(lines))


def run_command(sizes, permutations):
    with tempfile.TemporaryDirectory() as name:
        apart(write_study, Path(name), sizes)
        flags = ["--out", f"{name}/out", "--permutations", str(permutations)]
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "plaquemap", "compare", f"{name}/study.csv", *flags]
        )
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(
        f"{sum(sizes)} animals, {permutations} permutations: {seconds:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} CPU-s, {peak_gb:.2f} GB",
        flush=True,
    )
    return (np.inf, np.inf) if status else (seconds, peak_gb)


def main():
    checks = {
        "command": lambda: run_command((8, 7), 5000)[0] < 30,
        "memory": lambda: run_command((50, 50), 500)[1] < 4,
        "peer": peer,
    }
    missed = [name for name in sys.argv[1:] or checks if not checks[name]()]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
