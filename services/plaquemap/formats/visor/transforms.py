"""Where an oblique stack's pixels lie: by a stored transform, or else by the sheet's angle."""

import math

import numpy as np

from plaquemap.core.acquisition import Slant
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.formats.images.units import spell_um
from plaquemap.formats.text import read_text
from plaquemap.store.inputs import InputPath, files_under

TRANSFORMS = "visor_recon_transforms"
IN_STACK, IN_SLICE = "raw_to_ortho", "raw_to_slice"
_MAX_BYTES = 2**16
_NEGLIGIBLE = 1e-4
_MOST_CALIBRATION = 0.4
_CURE = "give --sheet-angle to do without stored transforms"


class StoredTransforms:
    """The affine transforms of the reconstruction whose name ends in the latest date."""

    def __init__(self, vsr: InputPath) -> None:
        folder = vsr / TRANSFORMS
        versions = [path for path in folder.iterdir() if path.is_dir()] if folder.is_dir() else []
        versions.sort(key=lambda path: (path.name.rpartition("_")[2], path.name))
        self._files: dict[str, dict[tuple[str, str, str], InputPath]] = {IN_STACK: {}, IN_SLICE: {}}
        for file in (file for version in versions[-1:] for file in files_under(version)):
            take, kind, stack, channel, name = ["", "", *str(file).split("/")][-5:]
            if kind in self._files and name == "affine.tfm":
                self._files[kind][take, stack, channel] = file

    def places_in_slice(self, take: str, stacks: list[int]) -> bool:
        placed = {key[:2] for key in self._files[IN_SLICE]}
        return all((take, str(stack)) in placed for stack in stacks)

    def nearest(self, kind: str, take: str, stack: int, channel: int) -> InputPath | None:
        """A stack without a transform of its own was imaged through the same optics as the rest."""
        files, wanted = self._files[kind], (take, str(stack), str(channel))
        if wanted in files or not files:
            return files.get(wanted)
        return files[max(files, key=lambda key: (key[0] == take, key[1] == wanted[1]))]


def read_affine(
    path: InputPath, frames: int, stated_um: Vector, given_um: Vector | None
) -> tuple[Slant, np.ndarray]:
    """The slant, and the z, y, x of the first pixel.

    The user's steps between frames, rows and columns replace its own. The take's only check them.
    """
    matrix, first_um = _read_matrix(path)
    own_um = np.linalg.norm(matrix, axis=0)
    if not any(
        np.allclose(own_um, np.abs(steps), rtol=_MOST_CALIBRATION, atol=0)
        for steps in (stated_um, given_um or stated_um)
    ):
        own = " × ".join(f"{step:.4g}" for step in own_um)
        raise InputError(
            f"{path} takes steps of {own} between frames, rows and columns, but the stack has "
            f"{spell_um(given_um or stated_um)}. Save it from voxels to µm, or {_CURE}."
        )
    if given_um:
        # A backward scan starts at the far end, which is the one that moves.
        first_um[2] += (frames - 1) * (given_um[0] - own_um[0]) * (matrix[2, 0] < 0)
        matrix *= given_um / own_um
    slant = Slant(
        x_per_frame=matrix[2, 0],
        z_per_row=matrix[0, 1],
        x_per_row=matrix[2, 1],
        y_per_column=matrix[1, 2],
    )
    return slant, first_um


def _read_matrix(path: InputPath) -> tuple[np.ndarray, np.ndarray]:
    """From frames, rows and columns to z, y and x, and the offset."""
    text = read_text(path, _MAX_BYTES)
    numbers, centre = (_numbers(text, name) for name in ("Parameters", "FixedParameters"))
    if "AffineTransform" in text and (len(numbers), len(centre)) == (12, 3):
        matrix = numbers[:9].reshape(3, 3)
        offset = numbers[9:] + centre - matrix @ centre
        # Writers differ in the order of the axes, which shows in what moves along each.
        x, y = abs(matrix[:, 0]).argmax(), abs(matrix[:, 2]).argmax()
        order = [(3 - x - y) % 3, y, x]
        matrix, offset = matrix[order], offset[order]
        used = abs(matrix) > _NEGLIGIBLE
        used[2, 1] = True
        if np.array_equal(used, [[0, 1, 0], [0, 0, 1], [1, 1, 0]]):
            return matrix, offset
    raise InputError(
        f"{path} is not an ITK affine transform that shears frames along the scan. Correct it, or "
        f"{_CURE}."
    )


def at_angle(
    degrees: float, scale_um: Vector, frames: int, backwards: bool
) -> tuple[Slant, np.ndarray]:
    """The same, for a sheet at that angle to the scan."""
    step, row, column = scale_um
    slant = Slant(
        x_per_frame=step,
        z_per_row=row * math.sin(math.radians(degrees)),
        x_per_row=-row * math.cos(math.radians(degrees)),
        y_per_column=column,
    )
    return scanned(slant, frames, backwards)


def scanned(slant: Slant, frames: int, backwards: bool) -> tuple[Slant, np.ndarray]:
    """The same, for that sheet moving either way. A backward scan starts at the far end."""
    step = abs(slant.x_per_frame)
    moving = slant.model_copy(update={"x_per_frame": -step if backwards else step})
    return moving, np.array([0.0, 0.0, (frames - 1) * step * backwards])


def _numbers(text: str, name: str) -> np.ndarray:
    lines = [line.partition(":")[2] for line in text.splitlines() if line.startswith(f"{name}:")]
    try:
        numbers = np.array(" ".join(lines).split(), float)
    except ValueError:
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)
