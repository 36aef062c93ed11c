"""Making an atlas from the files that Allen, Waxholm and others publish."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import fft, ndimage

from plaquemap.core.atlas import ATLAS_ORIENTATION, Atlas, Structure
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Box, Grid, Vector, Volume, triple
from plaquemap.core.orientation import reorient_volume, split_at_midline
from plaquemap.formats.atlases.names import read_structures
from plaquemap.formats.atlases.tree import unlisted_labels, with_unnamed
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import naming_damage
from plaquemap.formats.images.units import spell_um, stated_voxel_um
from plaquemap.formats.label_values import as_ids

_ALLEN_EXTENT_UM = (13200, 8000, 11400)
_BRAIN_LENGTHS_UM = (300, 300_000)
_MOST_UNNAMED = 0.02
_LEAST_OVERLAP = 0.8


@dataclass(frozen=True)
class Imported:
    atlas: Atlas
    notes: list[str]


def import_files(
    template: Path,
    labels: Path,
    names: Path,
    name: str,
    voxel_um: Vector | None,
    orientation: str | None,
) -> Imported:
    """`voxel_um` is that of the labels, and of a template of their shape."""
    notes: list[str] = []
    structures = read_structures(names)
    stored = _read_volume(labels, voxel_um, orientation, notes)
    regions, _ = reorient_volume(stored, ATLAS_ORIENTATION)
    annotation = np.ascontiguousarray(as_ids(regions.data, labels), np.uint32)
    grid, stored_grid = regions.grid, stored.grid
    del stored, regions
    structures = _name_all(annotation, structures, names, notes)
    anatomy = _read_volume(template, voxel_um, orientation, notes, stored_grid)
    anatomy, _ = reorient_volume(anatomy, ATLAS_ORIENTATION)
    brain = _without_skull(_on_grid(anatomy, grid, template), annotation, template)
    first_left = _first_left(annotation)
    notes.append(f"The midline lies after plane {first_left} of {grid.shape[2]} from the right.")
    hemispheres = split_at_midline(grid.shape, first_left)
    return Imported(Atlas(name, grid, brain, annotation, hemispheres, structures), notes)


def _read_volume(
    path: Path,
    voxel_um: Vector | None,
    orientation: str | None,
    notes: list[str],
    labels: Grid | None = None,
) -> Volume:
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    data, stated_um, stated = _read_nrrd(path) if is_nrrd else _read_other(path, notes)
    if labels and voxel_um and labels.shape != data.shape:
        voxel_um = triple(np.divide(labels.extent_um, data.shape).tolist())
    voxel_um, orientation = voxel_um or stated_um, orientation or stated
    if voxel_um is None:
        raise InputError(f"{path} does not state its voxel size. Give --voxel-size Z Y X in µm.")
    if orientation is None:
        raise InputError(
            f"{path} does not reliably state its orientation. Give --orientation, such as asr: "
            "the sides at which its three axes start."
        )
    grid = Grid(triple(data.shape), voxel_um)
    if not _BRAIN_LENGTHS_UM[0] <= max(grid.extent_um) <= _BRAIN_LENGTHS_UM[1]:
        raise InputError(
            f"{path} would span {spell_um(grid.extent_um)}, which no brain does. "
            "Give --voxel-size Z Y X in µm."
        )
    return Volume(data, grid, orientation)


def _read_nrrd(path: Path) -> tuple[np.ndarray, Vector | None, str | None]:
    """Allen's headers name no unit and a space that is not the array's, so only it is known."""
    import SimpleITK as sitk

    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    with naming_damage(path):
        image = sitk.ReadImage(str(path), imageIO="NrrdImageIO")
    data = sitk.GetArrayFromImage(image).T
    if data.ndim != 3 or not np.isfinite([data.min(), data.max()]).all():
        raise InputError(f"{path} must be a 3D image of one channel, without NaNs.")
    if np.allclose(np.multiply(data.shape, image.GetSpacing()), _ALLEN_EXTENT_UM):
        return data, triple(image.GetSpacing()), ATLAS_ORIENTATION
    return data, None, None


def _read_other(path: Path, notes: list[str]) -> tuple[np.ndarray, Vector | None, str | None]:
    source = open_image(path)
    voxel_um = source.voxel_um
    if voxel_um is None and source.orientation and source.format == "NIfTI":
        sizes = nib.affines.voxel_sizes(nib.Nifti1Image.from_filename(path).affine)
        voxel_um = stated_voxel_um(sizes, ["mm"] * 3)
        notes.append(f"{path.name} names no unit. Unless --voxel-size is given, it is read as mm.")
    return source.read(Box.of(source.shape)), voxel_um, source.orientation


def _name_all(
    annotation: np.ndarray, structures: tuple[Structure, ...], names: Path, notes: list[str]
) -> tuple[Structure, ...]:
    if not (labelled := np.count_nonzero(annotation)):
        raise InputError("The labels are all 0. Give the atlas's region ids as --labels.")
    if unlisted := unlisted_labels(annotation, structures):
        share = sum(unlisted.values()) / labelled
        some = ", ".join(map(str, list(unlisted)[:12])) + (", ..." if len(unlisted) > 12 else "")
        lack = (
            f"{names} lacks {len(unlisted)} labels ({some}), which fill {share:.2%} of the brain."
        )
        if share > _MOST_UNNAMED:
            raise InputError(f"{lack} Add them, or give the list that belongs to these labels.")
        notes.append(f"{lack} They are kept, as unnamed regions.")
    return with_unnamed(structures, unlisted)


def _on_grid(template: Volume, grid: Grid, path: Path) -> np.ndarray:
    slack = np.maximum(template.grid.voxel_um, grid.voxel_um)
    if (np.abs(np.subtract(template.grid.extent_um, grid.extent_um)) > slack).any():
        raise InputError(
            f"The template {path} spans {spell_um(template.grid.extent_um)}, but the labels span "
            f"{spell_um(grid.extent_um)}. Give a template and labels of the same release."
        )
    if template.grid.shape == grid.shape:
        return template.data
    factors = np.divide(grid.shape, template.grid.shape)
    return ndimage.zoom(template.data, factors, np.float32, 1, mode="nearest", grid_mode=True)


def _without_skull(template: np.ndarray, annotation: np.ndarray, path: Path) -> np.ndarray:
    """uint16, and 0 wherever there is no label."""
    few = (slice(None, None, 1 + max(template.shape) // 200),) * 3
    inside = template[few][annotation[few] > 0]
    if not inside.size or np.ptp(inside) == 0 or np.mean(inside != 0) < _LEAST_OVERLAP:
        raise InputError(
            f"The template {path} is blank over much of the labelled brain. "
            "Give a template and labels that lie in the same space."
        )
    fits = template.dtype in (np.uint8, np.uint16)
    gain = 1.0 if fits else 60_000 / float(np.abs(inside).max())
    brain = np.zeros(template.shape, np.uint16)
    for plane, values, labels in zip(brain, template, annotation, strict=True):
        plane[:] = np.where(labels > 0, np.rint(values * gain).clip(0, 65_535), 0)
    return brain


def _first_left(annotation: np.ndarray) -> int:
    """The plane about which region borders mirror best. Waxholm's is far from the middle."""
    step = 1 + max(annotation.shape[:2]) // 128
    rows = annotation[::step, ::step]
    borders = (rows[..., 1:] != rows[..., :-1]).astype(np.float32)
    length = 2 * annotation.shape[2]
    # Convolving a row with itself counts the borders that meet under each mirror.
    meetings = fft.irfft((fft.rfft(borders, length) ** 2).sum(axis=(0, 1)), length)
    return (int(meetings.argmax()) + 2) // 2
