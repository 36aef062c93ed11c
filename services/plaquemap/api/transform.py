"""`plaquemap transform`."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plaquemap.core.alignment import Mapping
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Vector
from plaquemap.core.settings import Settings, parse_settings
from plaquemap.core.warping import pull_image, pull_smooth_labels
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.points import TABLE_SUFFIXES, read_points, write_points
from plaquemap.formats.registration_folder import (
    QUALITY,
    SPACES,
    Space,
    read_alignment,
    read_spaces,
)
from plaquemap.formats.spaces import IMAGE_SUFFIXES, read_into, write_image
from plaquemap.store.folder import FolderStore
from plaquemap.store.outputs import new_file, refuse_inputs_inside


@dataclass(frozen=True)
class TransformResult:
    out: Path
    content: str

    def summary(self) -> str:
        return f"Wrote {self.content} to {self.out}"


def transform(
    registration: str | os.PathLike[str],
    input: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    labels: bool = False,
    inverse: bool = False,
    voxel_size: Vector | None = None,
    orientation: str | None = None,
    channel: int | None = None,
) -> TransformResult:
    """Carry an image, or a CSV of points, from the sample to the target (or back, if `inverse`).

    `registration` is what `register` or `run` wrote. `labels` keeps ids, never averaging them.
    `voxel_size`, `orientation` and `channel` describe an input image that does not say.
    """
    source, out = Path(input).expanduser(), Path(out).expanduser()
    given = {"voxel_size": voxel_size, "orientation": orientation, "channel": channel}
    is_table = source.suffix.lower() in TABLE_SUFFIXES
    suffixes = (".csv",) if is_table else IMAGE_SUFFIXES
    if not out.name.lower().endswith(suffixes):
        raise InputError(f"Cannot write {source.name} as {out.name}. Use {' or '.join(suffixes)}.")
    if is_table and (voxel_size or orientation):
        raise InputError("Points are µm along the registered image's axes. Leave out its geometry.")
    refuse_inputs_inside(out, source)
    store = _find_registration(Path(registration).expanduser())
    spaces, alignment = read_spaces(store, ""), read_alignment(store, "")
    ways = [(spaces.sample, alignment.to_target), (spaces.target, alignment.to_sample)]
    (start, forth), (end, back) = reversed(ways) if inverse else ways
    with new_file(out) as path:
        if is_table:
            content = _move_points(source, path, start, forth)
        else:
            settings = parse_settings({"image": source} | given)
            write_image(path, _move_image(settings, labels, start, end, back), end)
            content = f"{spell_shape(end.grid.shape)} voxels"
    return TransformResult(out, content)


def _find_registration(folder: Path) -> FolderStore:
    for place in folder, folder / "registration":
        if (place / SPACES).is_file():
            return FolderStore(place)
        if (place / QUALITY).is_file():
            raise InputError(
                f"The registration in {place} failed or was stopped; {QUALITY} says why. "
                "Register again first."
            )
    raise InputError(f"{folder} holds no registration. Give the --out of `register` or `run`.")


def _move_points(source: Path, out: Path, start: Space, mapping: Mapping) -> str:
    points, table = read_points(source)
    write_points(out, mapping(points), table)
    indices = start.grid.to_index(points)
    beyond = ((indices < -1) | (indices > start.grid.shape)).any(axis=1).sum()
    doubt = f" ({beyond:,} from outside the image: check the units and --inverse)" if beyond else ""
    return f"{len(points):,} points{doubt}"


def _move_image(
    given: Settings, labels: bool, start: Space, end: Space, back: Mapping
) -> np.ndarray:
    assert given.image is not None
    source = open_image(given.image, given.channel)
    needed_um = min(end.grid.voxel_um) * np.cbrt(abs(np.linalg.det(back.affine)))
    image = read_into(start, source, needed_um, labels, given.voxel_size, given.orientation)
    return (pull_smooth_labels if labels else pull_image)(image, end.grid, back)
