"""`plaquemap register`."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Grid, Vector, Volume
from plaquemap.core.settings import Settings, parse_settings
from plaquemap.formats.atlases import load_atlas
from plaquemap.formats.images import open_image
from plaquemap.formats.images.reader import Reader
from plaquemap.formats.registration_folder import OVERLAY, Space, Spaces
from plaquemap.formats.sample import describe_channel, describe_sample, load_settings
from plaquemap.formats.spaces import read_overview
from plaquemap.registration.quality import Quality
from plaquemap.segmentation.tissue import find_tissue
from plaquemap.stages.register import align_with_atlas, align_with_image
from plaquemap.store.outputs import refuse_inputs_inside
from plaquemap.store.ownership import claim_folder


@dataclass(frozen=True)
class RegisterResult:
    out: Path
    quality: Quality

    def summary(self) -> str:
        z, y, x = self.quality.scale
        return (
            f"Registered, with an agreement of {self.quality.agreement:.2f}. Tissue covers "
            f"{self.quality.target_covered:.0%} of the target, and is {z:.2f}, {y:.2f} and "
            f"{x:.2f} times its size along z, y and x.\nLook at {self.out / OVERLAY}"
        )


@dataclass(frozen=True)
class _Side:
    source: Reader
    grid: Grid
    orientation: str | None

    def read(self) -> tuple[Volume, np.ndarray, Space]:
        image, space = read_overview(self.source, self.grid, self.orientation)
        return image, find_tissue(image.data, image.grid.voxel_um), space


def register(
    image: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    atlas: str | os.PathLike[str] | None = None,
    to: str | os.PathLike[str] | None = None,
    voxel_size: Vector | None = None,
    orientation: str | None = None,
    hemisphere: str | None = None,
    channel: int | None = None,
    to_voxel_size: Vector | None = None,
    to_orientation: str | None = None,
) -> RegisterResult:
    """Align an image, or the reference channel of a sample.yaml, with an atlas or another image.

    Raises RegistrationError, and leaves a picture in `out`, if the fit is not good enough.
    """
    out = Path(out).expanduser()
    given = {"voxel_size": voxel_size, "orientation": orientation, "hemisphere": hemisphere}
    settings = load_settings(image, atlas=atlas, channel=channel, **given)
    if (atlas and to) or not (settings.atlas or to):
        raise InputError("Give either --atlas or --to, to say what to align the image with.")
    if (to and hemisphere) or (not to and (to_voxel_size or to_orientation)):
        raise InputError("--hemisphere goes with --atlas, and the --to-... options go with --to.")
    sample = _sample_side(settings)
    target = _target_side(Path(to), to_voxel_size, to_orientation, sample) if to else None
    refuse_inputs_inside(out, sample.source.path, target.source.path if target else None)
    with claim_folder(out, "register") as store:
        if target:
            overview, tissue, space = sample.read()
            other, its_tissue, its_space = target.read()
            spaces = Spaces(sample=space, target=its_space)
            quality = align_with_image(store, "", overview, tissue, other, its_tissue, spaces)
        else:
            loaded = load_atlas(str(settings.atlas))
            overview, tissue, space = sample.read()
            side, threads = settings.hemisphere, settings.workers or 1
            quality = align_with_atlas(store, "", overview, tissue, loaded, side, threads, space)
    return RegisterResult(out, quality)


def _sample_side(settings: Settings) -> _Side:
    sample = describe_sample(settings)
    channel = sample.reference or next(iter(sample.markers.values()))
    return _Side(open_image(channel.path, channel.index), channel.grid, sample.orientation)


def _target_side(
    path: Path, voxel_size: Vector | None, orientation: str | None, sample: _Side
) -> _Side:
    path = path.expanduser()
    given = parse_settings({"image": path, "voxel_size": voxel_size, "orientation": orientation})
    source = open_image(path, 0)
    if source.channels > 1:
        raise InputError(
            f"{path} has {source.channels} channels. Save the one to align with alone."
        )
    if not (given.voxel_size or source.voxel_um):
        raise InputError(
            f"{path} does not state its voxel size. Give it in µm with --to-voxel-size Z Y X."
        )
    orientation = given.orientation or source.orientation
    if (orientation is None) != (sample.orientation is None):
        unknown, flag = (sample.source.path, "") if orientation else (path, "to-")
        raise InputError(f"{unknown} does not state its orientation. Give --{flag}orientation.")
    return _Side(source, describe_channel(path, 0, given.voxel_size).grid, orientation)
