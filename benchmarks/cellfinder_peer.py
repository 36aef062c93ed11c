"""Run in the peers' environment: print the CPU-seconds of cellfinder's detection step."""

import os
import sys

import tifffile
from cellfinder.core.main import main


def cpu_seconds():
    return sum(os.times()[:4])


if __name__ == "__main__":
    signal = tifffile.imread(sys.argv[1])
    options = {"voxel_sizes": (5, 2, 2), "skip_classification": True, "n_free_cpus": 0}
    main(signal[:10, :256, :256], signal[:10, :256, :256], **options)  # Compiles its kernels.
    before = cpu_seconds()
    main(signal, signal, **options)
    print(cpu_seconds() - before)
