"""From a .vsr folder to an acquisition whose files and geometry have been checked."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plaquemap.core.acquisition import Acquisition, Section, Slant, Tile, TileFile
from plaquemap.core.errors import InputError
from plaquemap.core.geometry import Shape, Vector, triple
from plaquemap.core.places import Place, parse_place
from plaquemap.core.setting_types import MAX_VOXEL_UM, MIN_VOXEL_UM
from plaquemap.formats.images.reader import spell_shape
from plaquemap.formats.visor import RAW_IMAGES
from plaquemap.formats.visor.metadata import SELECTED, Laser, Stack, Take, read_take, selected_takes
from plaquemap.formats.visor.stack import Frames
from plaquemap.formats.visor.transforms import (
    IN_SLICE,
    IN_STACK,
    StoredTransforms,
    at_angle,
    read_affine,
    scanned,
)
from plaquemap.stitching.deskew import corner_um, upright_shape
from plaquemap.store.inputs import InputPath, reach

USUAL_ANGLE = 45.0
BY_TRANSFORM = "VISoR, deskewed by its stored transforms"


def read_vsr(
    place: Place,
    voxel_um: Vector | None = None,
    angle: float | None = None,
    wanted: Callable[[int], bool] | None = None,
) -> Acquisition:
    """`voxel_um` replaces the steps between frames, rows and columns that the files state.

    `angle` replaces stored transforms. `wanted` says by its number whether to read a slice.
    """
    vsr = reach(place)
    slices = {
        number: _by_wavelength([read_take(*take) for take in takes.items()])
        for number, takes in selected_takes(vsr).items()
        if wanted is None or wanted(number)
    }
    slices = {number: channels for number, channels in slices.items() if channels}
    if not slices:
        raise InputError(f"{vsr} has no slices in {RAW_IMAGES}. Check the path and {SELECTED}.")
    wavelengths = _shared_wavelengths(vsr, slices)
    geometry = _Geometry(StoredTransforms(vsr), voxel_um, angle)
    sections = [
        Section(number=number, tiles=geometry.tiles([channels[name] for name in wavelengths]))
        for number, channels in slices.items()
    ]
    first = sections[0].tiles[0].files[0]
    assert first.slant
    return Acquisition(
        path=parse_place(vsr),
        layout=geometry.description,
        sections=tuple(sections),
        channels=wavelengths,
        dtype=Frames(reach(first.path), first.channel, 0).dtype.name,
        voxel_um=first.slant.voxel_um,
    )


def _by_wavelength(takes: list[Take]) -> dict[str, tuple[Take, Laser]]:
    channels: dict[str, tuple[Take, Laser]] = {}
    for take in takes:
        for laser in take.lasers:
            if laser.wavelength in channels:
                raise InputError(
                    f"Both {channels[laser.wavelength][0].name} and {take.name} hold channel "
                    f"{laser.wavelength:.40} of one slice. Choose one in {SELECTED}."
                )
            channels[laser.wavelength] = take, laser
    return channels


def _shared_wavelengths(
    vsr: InputPath, slices: dict[int, dict[str, tuple[Take, Laser]]]
) -> tuple[str, ...]:
    """In the first slice's order."""
    wavelengths = tuple(dict.fromkeys(name for channels in slices.values() for name in channels))
    for number, channels in slices.items():
        if lacking := [name for name in wavelengths if name not in channels]:
            raise InputError(
                f"Slice {number} of {vsr} lacks channel {lacking[0]:.40}, which others have. In "
                f"{SELECTED}, select the same channels for every slice."
            )
    return wavelengths


@dataclass(frozen=True)
class _Placed:
    file: TileFile
    shape: Shape
    corner_px: Vector


class _Geometry:
    def __init__(self, stored: StoredTransforms, voxel_um: Vector | None, angle: float | None):
        self._stored, self._voxel_um, self._angle = stored, voxel_um, angle
        self._first: Slant | None = None
        self.description = f"VISoR, deskewed at {angle or USUAL_ANGLE:g}°"

    def tiles(self, channels: list[tuple[Take, Laser]]) -> tuple[Tile, ...]:
        """Channels share the first one's positions."""
        take = channels[0][0]
        placed = [[self._place(t, stack, laser) for stack in t.stacks] for t, laser in channels]
        for (other, _), stacks in zip(channels, placed, strict=True):
            _refuse_twins(other)
            if [stack.shape for stack in stacks] != [stack.shape for stack in placed[0]]:
                raise InputError(
                    f"{other.name} has {len(stacks)} stacks of {spell_shape(stacks[0].shape)} "
                    f"voxels, but {take.name} has {len(placed[0])} of "
                    f"{spell_shape(placed[0][0].shape)}. In {SELECTED}, select takes of one field."
                )
        return tuple(
            Tile(
                name=f"{take.name}/{stack.label}",
                shape=each[0].shape,
                stage_px=each[0].corner_px,
                files=tuple(channel.file for channel in each),
            )
            for stack, *each in zip(take.stacks, *placed, strict=True)
        )

    def _place(self, take: Take, stack: Stack, laser: Laser) -> _Placed:
        if not (take.array / "zarr.json").is_file():
            raise InputError(f"{take.array / 'zarr.json'} is missing. Copy it again.")
        frames = _checked_frames(take, stack, laser)
        slant, first_um = self._slant(take, stack, laser, frames.shape[0])
        self._first = self._first or slant
        if not np.allclose(slant.voxel_um, self._first.voxel_um, rtol=0.05):
            raise InputError(
                f"{take.name} was imaged at another voxel size than the first slice. In "
                f"{SELECTED}, select takes of one magnification and speed."
            )
        file = TileFile(
            path=parse_place(take.array),
            channel=laser.index,
            part=stack.index,
            fingerprint=frames.fingerprint(),
            slant=slant,
        )
        corner = (first_um + corner_um(frames.shape, slant)) / self._first.voxel_um
        shape = upright_shape(frames.shape, slant, abs(slant.x_per_frame))
        return _Placed(file, shape, triple(corner.tolist()))

    def _slant(
        self, take: Take, stack: Stack, laser: Laser, frames: int
    ) -> tuple[Slant, np.ndarray]:
        """Also where the stack's first pixel lies in the slice."""
        scale_um = self._voxel_um or _stated_scale(take, laser)
        stage_um = 1000 * np.array([0, *stack.position[::-1]])
        placed = self._stored.places_in_slice(take.name, [each.index for each in take.stacks])
        key, backwards = (take.name, stack.index, laser.index), (laser.velocity or 1) < 0
        upright = None if placed else self._stored.nearest(IN_STACK, *key)
        stored = upright or self._stored.nearest(IN_SLICE, *key)
        if self._angle or not stored:
            slant, first_um = at_angle(self._angle or USUAL_ANGLE, scale_um, frames, backwards)
            return slant, first_um + stage_um
        self.description = BY_TRANSFORM
        slant, first_um = read_affine(stored, frames, take.scale_um, self._voxel_um)
        if not (placed or upright):  # Only its angle holds for stacks that it does not place.
            slant, first_um = scanned(slant, frames, backwards)
        return slant, first_um if placed else first_um + stage_um


def _checked_frames(take: Take, stack: Stack, laser: Laser) -> Frames:
    try:
        frames = Frames(take.array, laser.index, stack.index)
        frames.verify()
    except InputError as error:
        about = f"{take.name}/{stack.label:.80}, channel {laser.wavelength:.40}"
        raise InputError(f"{about}: {error}") from error
    if frames.stacks != len(take.stacks):
        raise InputError(
            f"{take.array} holds {frames.stacks} stacks, but {len(take.stacks)} have a position. "
            "Restore the take's zarr.json."
        )
    return frames


def _stated_scale(take: Take, laser: Laser) -> Vector:
    scale_um = triple(map(abs, take.scale_um))
    step_um = abs((laser.exposure or 0) * (laser.velocity or 0))
    plausible = all(MIN_VOXEL_UM <= size <= MAX_VOXEL_UM for size in scale_um)
    if not plausible or (step_um and abs(step_um / scale_um[0] - 1) > 0.02):
        raise InputError(
            f"{take.name} states steps of {spell_shape(scale_um)} µm, and its exposure and "
            f"velocity put frames {step_um:g} µm apart. Give the steps between frames, rows and "
            "columns with --voxel-size."
        )
    return scale_um


def _refuse_twins(take: Take) -> None:
    for field in "index", "label", "position":
        value, count = Counter(getattr(stack, field) for stack in take.stacks).most_common(1)[0]
        if count > 1:
            twins = " and ".join(s.label for s in take.stacks if getattr(s, field) == value)
            raise InputError(
                f"In {take.name}, {twins:.200} are duplicates: they have one {field}. Correct the "
                "take's zarr.json."
            )
