"""Making an MRI of a head ready to register: N4, then a brain mask, in any contrast."""

import cc3d
import edt
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Volume, triple
from plaquemap.core.resampling import resample
from plaquemap.registration.brain import size_um
from plaquemap.registration.greedy.kernels import blur

_N4_VOXELS_ACROSS, _N4_STEPS = 24, [12, 12]
# As shares of the head's size, which is about 130 mm in a human.
_BRIDGE, _SULCUS, _CORE = 0.03, 0.04, 0.3


def without_bias(mri: Volume) -> Volume:
    """N4 (Tustison 2010), fitted on a small copy of the head."""
    head = _head(mri)
    voxel = size_um(head, mri.grid) / _N4_VOXELS_ACROSS
    coarse = mri.grid.resampled(triple(max(voxel, length) for length in mri.grid.voxel_um))
    small = resample(mri.data, mri.grid, coarse)
    inside = (resample(head.astype(np.float32), mri.grid, coarse) > 0.9) & (small > 0)
    image = sitk.GetImageFromArray(small)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetNumberOfThreads(1)
    n4.SetMaximumNumberOfIterations(_N4_STEPS)
    n4.Execute(image, sitk.GetImageFromArray(inside.astype(np.uint8)))
    log_bias = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image))
    return Volume(
        mri.data / np.exp(resample(log_bias, coarse, mri.grid)), mri.grid, mri.orientation
    )


def brain_mask(mri: Volume) -> np.ndarray:
    """What is about as bright as the head's middle, cut loose from the scalp and made solid."""
    head, grid = _head(mri), mri.grid
    size, smooth = size_um(head, grid), blur(mri.data, 0.6)
    axes = zip(np.ogrid[tuple(map(slice, grid.shape))], ndimage.center_of_mass(head), strict=True)
    squares = (((i - c) * v) ** 2 for (i, c), v in zip(axes, grid.voxel_um, strict=True))
    middle = head & (sum(squares) < (_CORE * size) ** 2)
    low, high = np.quantile(smooth[middle if middle.any() else head], [0.2, 0.8])
    alike = (smooth > 0.6 * low) & (smooth < 1.25 * high)
    core = cc3d.largest_k(_depth(alike, grid) > _BRIDGE * size, 1, connectivity=6) > 0
    if not core.any():
        raise InputError("No brain was found in the MRI. Give its `mask` under `mri`.")
    # Between bright fluid and dark bone lies a shell as bright as the brain, but apart from it.
    near = alike & (_distance(core, grid) <= 1.3 * _BRIDGE * size)
    brain = cc3d.largest_k(near, 1, connectivity=6) > 0
    return made_solid(brain, grid, _SULCUS * size)


def made_solid(mask: np.ndarray, grid: Grid, reach_um: float) -> np.ndarray:
    """With its cavities filled, and its clefts closed up to twice `reach_um`."""
    margin = int(np.ceil(reach_um / min(grid.voxel_um))) + 1
    near = _distance(np.pad(mask, margin), grid) <= reach_um
    around = cc3d.connected_components(~near, connectivity=6)
    solid = _distance(around == around[0, 0, 0], grid) > reach_um
    return mask | solid[(slice(margin, -margin),) * 3]


def _head(mri: Volume) -> np.ndarray:
    """Otsu's threshold would part bright fluid or fat from the rest, so they are clipped first."""
    few = mri.data[::2, ::2, ::2]
    if not np.ptp(few):
        raise InputError("The MRI is blank. Check the file.")
    otsu = sitk.OtsuThresholdImageFilter()
    otsu.Execute(sitk.GetImageFromArray(np.minimum(few, np.median(few[few > few.mean()]))))
    return mri.data > otsu.GetThreshold()


def _depth(mask: np.ndarray, grid: Grid) -> np.ndarray:
    return edt.edt(np.ascontiguousarray(mask), anisotropy=grid.voxel_um, black_border=True)


def _distance(mask: np.ndarray, grid: Grid) -> np.ndarray:
    return edt.edt(np.ascontiguousarray(~mask), anisotropy=grid.voxel_um)
