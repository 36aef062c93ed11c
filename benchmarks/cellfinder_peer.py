"""Run in the peers' environment: print the CPU-seconds of cellfinder's detection step.

It runs on one core, where it wastes least. The cost of a tiny image is taken off, so that starting
its processes does not count against it.
"""

import os
import sys

import tifffile
from cellfinder.core.main import main


def cpu_seconds(image):
    before = sum(os.times()[:4])
    one_core = os.cpu_count() - 1
    main(image, image, (5, 2, 2), skip_classification=True, n_free_cpus=one_core)
    return sum(os.times()[:4]) - before


if __name__ == "__main__":
    signal = tifffile.imread(sys.argv[1])
    corner = signal[10:20, 200:328, 100:228].copy()
    cpu_seconds(corner)  # Compiles its kernels.
    print(cpu_seconds(signal) - cpu_seconds(corner))
