"""What Fiji's ROI Manager saves: a .zip of several regions, or a .roi of one."""

import re
import zipfile
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from plaquemap.core.errors import InputError
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.labelled.marks import (
    MAX_LABEL_BYTES,
    Mark,
    drawn_on_plane,
    no_area,
    refuse_many,
)
from plaquemap.store.inputs import is_litter

_AREAS = {ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED}


def read_shapes(path: Path, flat: bool = False) -> list[Mark]:
    with naming_damage(path):
        if path.suffix.lower() == ".roi":
            return [_shape(path, path.stem, ImagejRoi.frombytes(_limited(path)), flat)]
        with zipfile.ZipFile(path) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if not (entry.is_dir() or is_litter(entry.filename))
            ]
            refuse_many(path, len(entries))
            _refuse_large(path, sum(entry.file_size for entry in entries))
            return [
                _shape(
                    path, Path(entry.filename).stem, ImagejRoi.frombytes(archive.read(entry)), flat
                )
                for entry in entries
            ]


def write_shapes(path: Path, boxes: np.ndarray) -> None:
    """A rectangle on every plane of each box."""
    with zipfile.ZipFile(path, "w") as archive:
        for number, (z0, y0, x0, z1, y1, x1) in enumerate(boxes.tolist(), 1):
            for plane in range(z0 + 1, z1 + 1):
                name = f"object {number} slice {plane}"
                sides = {"top": y0, "left": x0, "bottom": y1, "right": x1}
                roi = ImagejRoi(roitype=ROI_TYPE.RECT, name=name, position=plane, **sides)
                archive.writestr(zipfile.ZipInfo(f"{name}.roi"), roi.tobytes())


def _limited(path: Path) -> bytes:
    _refuse_large(path, path.stat().st_size)
    return path.read_bytes()


def _refuse_large(path: Path, size: int) -> None:
    if size > MAX_LABEL_BYTES:
        raise InputError(f"{path} holds over {MAX_LABEL_BYTES:,} bytes. Is it a set of ROIs?")


def _shape(path: Path, entry: str, roi: ImagejRoi, flat: bool) -> Mark:
    name = roi.name or entry
    where = f"{path}, ROI {name!r:.60}"
    if roi.roitype not in _AREAS:
        raise no_area(where, f"a {roi.roitype.name.lower()}")
    # The manager's own names are slice-y-x, and old versions keep the slice nowhere else.
    in_name = re.match(r"(\d{4,})-\d{4,}-\d{4,}", name)
    # A stack without metadata can open as a time series.
    in_hyperstack = roi.z_position if roi.z_position > 1 else max(roi.t_position, roi.z_position)
    plane = in_hyperstack or roi.position or (int(in_name[1]) if in_name else 0)
    if plane < 1 and not flat:
        raise InputError(
            f"{where} is on no slice. In the ROI Manager, give it a position under Properties."
        )
    xy = np.array([[roi.left, roi.top], [roi.right, roi.bottom]])
    return drawn_on_plane(where, 0 if flat else plane - 1, xy, name)
