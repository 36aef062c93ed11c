"""Writing a volume as NIfTI, so that any viewer shows its sides and size rightly."""

from pathlib import Path

import nibabel as nib
import numpy as np

from plaquemap.core.geometry import Volume
from plaquemap.core.orientation import ras_directions


def write_nifti(path: Path, volume: Volume, affine_mm: np.ndarray | None = None) -> None:
    """Write the array as it is: NIfTI's axes 0, 1, 2 are z, y, x. Lengths are in mm.

    A volume without an orientation gets transform codes of 0, which is NIfTI's "unknown".
    `affine_mm` puts the volume in the world of an existing NIfTI file instead.
    """
    directions = ras_directions(volume.orientation) if volume.orientation else np.eye(3)
    affine = np.eye(4)
    affine[:3, :3] = directions * volume.grid.voxel_um / 1000
    affine[:3, 3] = directions @ volume.grid.origin_um / 1000
    affine = affine if affine_mm is None else affine_mm
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    image = nib.Nifti1Image(data, None, dtype=data.dtype)
    code = "aligned" if volume.orientation else "unknown"
    image.set_qform(affine, code)
    image.set_sform(affine, code)
    image.header.set_xyzt_units("mm")
    nib.save(image, path)
