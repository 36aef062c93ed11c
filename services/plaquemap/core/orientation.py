"""BrainGlobe orientation codes: a letter per array axis, naming the side where index 0 lies."""

import itertools
from collections.abc import Iterable

import numpy as np

from plaquemap.core.atlas import LEFT, RIGHT
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Shape, Volume, triple

_NAMES = {
    "r": "right",
    "l": "left",
    "a": "anterior",
    "p": "posterior",
    "s": "superior",
    "i": "inferior",
}
_OPPOSITE = dict(zip("rlapsi", "lrpais", strict=True))
# The RAS axis that each side lies on.
_RAS_AXIS = dict(zip("rlapsi", (0, 0, 1, 1, 2, 2), strict=True))

ALL_ORIENTATIONS = tuple(
    "".join(sides)
    for axes in itertools.permutations(("ap", "si", "rl"))
    for sides in itertools.product(*axes)
)


def parse_orientation(code: str) -> str:
    """Check a code that a user typed, and return it in lower case."""
    if (clean := code.strip().lower()) in ALL_ORIENTATIONS:
        return clean
    raise InputError(
        f"{code[:20]!r} is not an orientation. Give three letters, one each of a/p, s/i and l/r, "
        "for the side of the brain at the first plane, the top row and the left column: "
        "asr starts anterior, superior and right."
    )


def from_nifti_codes(axcodes: Iterable[str]) -> str:
    """The code for NIfTI axis codes, which name the opposite end: RAS is lpi."""
    return "".join(_OPPOSITE[letter.lower()] for letter in axcodes)


def ras_directions(code: str) -> np.ndarray:
    """(3, 3): column k is the direction, in RAS space, in which the index of axis k rises."""
    directions = np.zeros((3, 3))
    for axis, side in enumerate(code):
        directions[_RAS_AXIS[side], axis] = 1 if side in "lpi" else -1
    return directions


def is_mirrored(code: str) -> bool:
    """Whether it takes a reflection, and not just a rotation, to turn `code` into asr."""
    return bool(np.linalg.det(turn(code, "asr")) < 0)


def mirrored(code: str) -> str:
    """The code with left and right exchanged."""
    return code.translate(str.maketrans("lr", "rl"))


def side_labels(code: str, axis: int) -> tuple[str, str]:
    """The capital letters for the low and the high end of an axis, such as ("R", "L")."""
    return code[axis].upper(), _OPPOSITE[code[axis]].upper()


def describe(code: str) -> str:
    """Say in words how the brain lies in the array."""
    return ", ".join(
        f"{name} run {_NAMES[side]} to {_NAMES[_OPPOSITE[side]]}"
        for name, side in zip(("planes", "rows", "columns"), code, strict=True)
    )


def reorient(array: np.ndarray, source: str, target: str) -> np.ndarray:
    """A view of a 3D array in another orientation."""
    order, flipped = _order_and_flips(source, target)
    return np.flip(array.transpose(order), tuple(flipped))


def reorient_volume(volume: Volume, target: str) -> tuple[Volume, np.ndarray]:
    """A view in another orientation, and the (4, 4) matrix from old positions to new, in µm."""
    assert volume.orientation is not None
    order, flipped = _order_and_flips(volume.orientation, target)
    old = volume.grid
    data = reorient(volume.data, volume.orientation, target)
    grid = Grid(triple(data.shape), triple(old.voxel_um[axis] for axis in order))
    first = np.zeros(3)
    for axis in flipped:
        first[order[axis]] = grid.shape[axis] - 1
    matrix = np.eye(4)
    matrix[:3, :3] = turn(volume.orientation, target)
    matrix[:3, 3] = -matrix[:3, :3] @ old.to_um(first)
    return Volume(data, grid, target), matrix


def split_at_midline(shape: Shape, first_left: int) -> np.ndarray:
    """Hemispheres of an asr volume, as a read-only view that takes no memory."""
    row = np.where(np.arange(shape[2]) < first_left, RIGHT, LEFT).astype(np.uint8)
    return np.broadcast_to(row, shape)


def turn(source: str, target: str) -> np.ndarray:
    """The (3, 3) matrix that takes a direction along one orientation's axes to the other's."""
    return ras_directions(target).T @ ras_directions(source)


def _order_and_flips(source: str, target: str) -> tuple[list[int], list[int]]:
    matrix = turn(source, target)
    return np.abs(matrix).argmax(axis=1).tolist(), np.flatnonzero(matrix.sum(axis=1) < 0).tolist()
