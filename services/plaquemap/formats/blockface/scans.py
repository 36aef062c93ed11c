"""Reading an MRI, a PET scan or FreeSurfer's labels, with their place in the scanner's world."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import nibabel as nib
import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place
from plaquemap.core.scan import Scan
from plaquemap.formats.images.nifti import parse_nifti
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.label_values import as_ids
from plaquemap.store.inputs import open_whole, reach

_MOST_VOXELS = 2**27
_MM_PER_UNIT = {"micron": 0.001, "meter": 1000.0}
_LEAST_INSIDE = 0.9


def check_scan(place: Place) -> None:
    """Reads only the header."""
    with _opened(place):
        pass


def read_scan(place: Place) -> Scan:
    with _opened(place) as (image, affine_mm):
        data = np.asarray(image.dataobj, np.float32).reshape(image.shape[:3])
    return Scan(np.ascontiguousarray(np.nan_to_num(data, posinf=0, neginf=0)), affine_mm)


def read_labels(place: Place, mri: Scan, binary: bool = False) -> np.ndarray:
    """On the MRI's grid. FreeSurfer keeps its labels on another grid in the same world."""
    with _opened(place) as (image, affine_mm):
        data = np.asarray(image.dataobj).reshape(image.shape[:3])
    data = data.astype(data.dtype.newbyteorder("="))
    ids = (data >= 0.5).view(np.uint8) if binary else as_ids(data, place)
    labels = Scan(ids, affine_mm)
    carried = labels.on_grid_of(mri)
    expected = np.count_nonzero(ids) * labels.volume.grid.voxel_um3 / mri.volume.grid.voxel_um3
    if np.count_nonzero(carried) <= _LEAST_INSIDE * expected:
        raise InputError(
            f"{place} is empty, or lies partly outside the MRI. Give one that was made from this "
            "MRI, and has kept its place in the world."
        )
    return carried


@contextmanager
def _opened(place: Place) -> Iterator[tuple[Any, np.ndarray]]:
    path, name = reach(place), place.name.lower()
    if not name.endswith((".nii", ".nii.gz", ".mgz", ".mgh")):
        raise InputError(f"{path} is not a scan that plaquemap reads. Convert it to NIfTI or MGZ.")
    with naming_damage(path), open_whole(path) as stored:
        file = cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if name.endswith("z") else stored
        image: Any
        if name.endswith((".mgz", ".mgh")):
            image = nib.MGHImage.from_stream(file)  # type: ignore[arg-type]
        else:
            image = parse_nifti(path, file)
        shape = tuple(map(int, image.shape))
        is_3d = len(shape) >= 3 and min(shape[:3]) >= 8 and math.prod(shape[3:]) == 1
        if not is_3d or math.prod(shape) > _MOST_VOXELS:
            raise InputError(
                f"{path} has the shape {shape}. Give one 3D volume of at most {_MOST_VOXELS:,} "
                "voxels; of a dynamic PET, the mean of its frames."
            )
        yield image, _affine_mm(image, place)


def _affine_mm(image: Any, place: Place) -> np.ndarray:
    """Scanners' files that name no unit are in mm."""
    if isinstance(image, nib.MGHImage):
        return np.array(image.affine, float)
    header = image.header
    stated = header["sform_code"] or header["qform_code"]
    if not stated or np.allclose(image.affine, np.eye(4)) or not np.linalg.det(image.affine):
        raise InputError(
            f"{place} does not state its orientation. Convert it from the scanner's files again, "
            "keeping the header."
        )
    return np.diag([_MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)] * 3 + [1]) @ image.affine
