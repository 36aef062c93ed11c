"""A simulated donor at 3 mm."""

from importlib.util import find_spec
from pathlib import Path

from plaquemap.core.resampling import resample
from plaquemap.core.scan import Scan
from plaquemap.formats.blockface.scans import read_scan
from plaquemap.simulate.blockface.sample import Protocol, write_donor

SMALL = Protocol(0.6, 1.0, photographs=36, stain_every=3, photograph_side=150, slide_side=320)


def write_small_donor(folder):
    """Returns the truth. nilearn ships the MNI template."""
    data = Path(find_spec("nilearn").origin).parent / "datasets" / "data"
    fine = read_scan(data / "mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz")
    grid = fine.volume.grid.resampled((3000, 3000, 3000))
    template = Scan(resample(fine.data, fine.volume.grid, grid), fine.affine_of(grid))
    return write_donor(template, folder, 2, SMALL)
