"""NIfTI files. The array axes 0, 1, 2 are z, y, x, so the file is laid out along x."""

import functools
import gzip
import math
import weakref
from typing import IO, cast

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Vector, triple
from plaquemap.core.orientation import from_nifti_codes
from plaquemap.formats.images.reader import Reader, damaged
from plaquemap.formats.images.units import stated_voxel_um
from plaquemap.store.inputs import (
    InputPath,
    open_binary,
    size_of,
)
from plaquemap.store.object_file import FetchFailure


class Nifti(Reader):
    """Keeps the file open: going back in a .nii.gz means decompressing it from the start."""

    format = "NIfTI"
    slow_axis = 2

    def _open(self, channel: int | None) -> None:
        self._gzipped = self.path.suffix.lower() == ".gz"
        with self._open_file(in_order=False) as file:
            image = parse_nifti(self.path, file)
        lengths = (*image.shape, 1, 1)
        if sum(length > 1 for length in lengths[3:]) > 1:
            raise InputError(
                f"{self.path} has the shape {image.shape}. Save it with three axes of space and "
                "at most one of channels."
            )
        self._choose(channel, math.prod(lengths[3:]))
        self.shape = triple(map(int, lengths[:3]))
        self._stored = cast(ArrayProxy, image.dataobj)
        self._scaled = (self._stored.slope, self._stored.inter) != (1, 0)
        self.dtype = np.dtype("f4") if self._scaled else self._stored.dtype.newbyteorder("=")
        self.read_unit = self.shape[0], self.shape[1] if self._gzipped else 1, 1
        self.voxel_um, self.orientation = _stated_geometry(image.header)
        self.affine: np.ndarray = image.affine

    def _open_file(self, in_order: bool) -> IO[bytes]:
        stored = open_binary(self.path, in_order)
        weakref.finalize(self, stored.close)
        return cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if self._gzipped else stored

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        return self._open_file(in_order=self._gzipped)

    def verify(self) -> None:
        end = self._offset(self.channels * self.shape[2], 0)
        if not self._gzipped and size_of(self.path) < end:
            raise damaged(self.path, f"it should have {end:,} bytes")

    def _offset(self, plane: int, y: int) -> int:
        line_bytes = self.shape[0] * self._stored.dtype.itemsize
        return self._stored.offset + (plane * self.shape[1] + y) * line_bytes

    def _read(self, box: Box) -> np.ndarray:
        try:
            return self._read_planes(box)
        except FetchFailure:
            del self._file  # The decompressor has lost its place.
            raise

    def _read_planes(self, box: Box) -> np.ndarray:
        voxels = np.empty(box.shape, self.dtype, order="F")
        lines = np.empty((box.shape[1], self.shape[0]), self._stored.dtype)
        for x, plane in enumerate(voxels.T, box.start[2]):
            self._file.seek(self._offset(self.channel * self.shape[2] + x, box.start[1]))
            if self._file.readinto(lines.view(np.uint8).ravel().data) != lines.nbytes:  # type: ignore[attr-defined]
                raise damaged(self.path, f"it ends before x={x}")
            wanted = lines[:, box.slices[0]]
            plane[:] = wanted * self._stored.slope + self._stored.inter if self._scaled else wanted
        if self._gzipped and box.stop[1:] == self.shape[1:]:
            # gzip compares its checksum only on reaching the end.
            while self._file.read(2**22):
                pass
        return voxels


def parse_nifti(path: InputPath, file: IO[bytes]) -> nib.Nifti1Image:
    start = file.read(nib.Nifti2Header.sizeof_hdr)
    for kind in nib.Nifti1Image, nib.Nifti2Image:
        if kind.header_class.may_contain_header(start):
            file.seek(0)
            return kind.from_stream(file)  # type: ignore[arg-type]
    raise damaged(path, "it does not start with a NIfTI header")


def _stated_geometry(header: nib.Nifti1Header) -> tuple[Vector | None, str | None]:
    forms = [header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]]
    affines = [affine for affine in forms if affine is not None]
    sizes = nib.affines.voxel_sizes(affines[0]) if affines else header["pixdim"][1:4]
    unit = header.get_xyzt_units()[0]
    # With no geometry to record, nibabel writes the identity, and ITK the same in mm and LPS.
    blank = np.allclose(abs(affines[0]), np.eye(4)) if affines else np.allclose(sizes, 1)
    if blank and unit != "micron":
        return None, None
    codes = {nib.aff2axcodes(affine) for affine in affines}
    agreed = codes.pop() if len(codes) == 1 else None
    orientation = from_nifti_codes(agreed) if agreed and None not in agreed else None
    return stated_voxel_um(sizes, [unit] * 3), orientation
