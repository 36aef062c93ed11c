"""Imaging thick sections as VISoR does, in oblique stacks, and writing them as a .vsr."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorstore as ts

from plaquemap.core.geometry import Vector
from plaquemap.formats.visor import RAW_IMAGES
from plaquemap.formats.visor.metadata import SELECTED
from plaquemap.stitching.sharpening import LINEAR_VARIANCE, sharpen

_WAVELENGTHS = "488", "561", "640", "405"
_STAGE_MM = np.array([20.0, 60.0])
_EXPOSURE_MS, _OFFSET, _READ_NOISE = 4.0, 100, 25
_CHUNK, _SHARD_FRAMES = 64, 128


@dataclass(frozen=True)
class Microscope:
    pixel_um: float = 1.0
    step_um: float = 3.5
    """Between frames. If it is negative, each scan starts at the far end."""
    degrees: float = 45.0
    columns: int = 1024
    overlap: float = 0.1
    jitter_um: float = 6.0
    """The most by which the stage errs along y and x. Along z it errs half as much."""
    vignetting: float = 0.2
    """The light lost at either end of a row."""


def write_slice(
    vsr: Path,
    number: int,
    images: Sequence[np.ndarray],
    voxel_um: Vector,
    microscope: Microscope,
    seed: int,
) -> np.ndarray:
    """Add a section to a .vsr. Returns the stage's error for each stack, in µm.

    `images` are the channels' noise-free light, in photons for each of their voxels.
    """
    rng = np.random.default_rng([seed, number])
    depth_um, width_um, length_um = np.multiply(images[0].shape, voxel_um)
    angle, pixel_um = math.radians(microscope.degrees), microscope.pixel_um
    rows = math.ceil(depth_um / (pixel_um * math.sin(angle)))
    lean_um = rows * pixel_um * math.cos(angle)
    frames = math.ceil((length_um + abs(lean_um)) / abs(microscope.step_um))
    field_um = microscope.columns * pixel_um
    apart_um = field_um * (1 - microscope.overlap)
    count = max(1, math.ceil((width_um - field_um) / apart_um) + 1)
    stage_um = np.array([(0, k * apart_um, min(0.0, lean_um)) for k in range(count)])
    errors_um = rng.uniform(-1, 1, (count, 3)) * microscope.jitter_um * np.array([0.5, 1, 1])
    name = f"slice_{number}_10x"
    folder = vsr / RAW_IMAGES / f"{name}.zarr"
    array = _create(folder / "0", (count, len(images), frames, rows, microscope.columns))
    for stack, channel in np.ndindex(count, len(images)):
        origin_um = stage_um[stack] + errors_um[stack]
        scan = _scan(images[channel], voxel_um, microscope, origin_um, frames, rows, rng)
        for first in range(0, frames, _SHARD_FRAMES):
            shard = [next(scan) for _ in range(min(_SHARD_FRAMES, frames - first))]
            array[stack, channel, first : first + len(shard)].write(np.array(shard)).result()
    _write_json(folder / "zarr.json", _group(microscope, stage_um, len(images)))
    selected = vsr / RAW_IMAGES / SELECTED
    takes = json.loads(selected.read_text()) if selected.exists() else []
    _write_json(selected, [*takes, {"name": name, "channels": _WAVELENGTHS[: len(images)]}])
    _write_json(vsr / "info.json", {"animal_id": vsr.stem, "project_name": "simulated"})
    return errors_um


def before_interpolation(light: np.ndarray) -> np.ndarray:
    """A simulator interpolates between voxels, which blurs as no knife or microscope does."""
    return sharpen(light, [LINEAR_VARIANCE] * 3).clip(0)


def _scan(
    image: np.ndarray,
    voxel_um: Vector,
    microscope: Microscope,
    origin_um: np.ndarray,
    frames: int,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    angle, pixel_um = math.radians(microscope.degrees), microscope.pixel_um
    row_um = pixel_um * math.sin(angle)
    # From a frame's column and row to the y and z of the image.
    to_sheet = np.array([[pixel_um, 0, origin_um[1]], [0, row_um, origin_um[0]]])
    to_sheet /= [[voxel_um[1]], [voxel_um[0]]]
    image = before_interpolation(image)
    by_x = np.ascontiguousarray(np.pad(image, ((0, 0), (0, 0), (1, 2))).transpose(2, 0, 1))
    planes = np.arange(len(image))
    lags_um = (planes * voxel_um[0] - origin_um[0]) / math.tan(angle)
    size = microscope.columns, rows
    shading = (1 - microscope.vignetting * np.linspace(-1, 1, size[0]) ** 2).astype(np.float32)
    pixels_per_voxel = math.prod(voxel_um) / (pixel_um * row_um * abs(microscope.step_um))
    # Each frame takes another stretch of it, since drawing noise would take most of the time.
    noise = rng.standard_normal(8 * math.prod(size), np.float32) * math.sqrt(pixels_per_voxel)
    for frame in range(frames)[:: 1 if microscope.step_um > 0 else -1]:
        x = (origin_um[2] + frame * abs(microscope.step_um) - lags_um) / voxel_um[2]
        before, share = np.divmod(np.clip(x + 1, 0, len(by_x) - 2), 1)
        near, far = (by_x[before.astype(int) + k, planes] for k in (0, 1))
        sheet = near + share[:, None].astype(np.float32) * (far - near)
        light: np.ndarray = cv2.warpAffine(
            sheet, to_sheet, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        light *= shading
        start = rng.integers(len(noise) - light.size)
        light += np.sqrt(light + _READ_NOISE) * noise[start : start + light.size].reshape(rows, -1)
        light += _OFFSET + 0.5
        yield light.clip(1, 65535, out=light).astype(np.uint16)


def _create(folder: Path, shape: tuple[int, ...]) -> Any:
    piece = [1, 1, _CHUNK, _CHUNK, min(shape[4], 256)]
    shard = [1, 1, _SHARD_FRAMES, *(-(-shape[a] // piece[a]) * piece[a] for a in (3, 4))]
    blosc = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle"}
    codecs = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": blosc},
    ]
    metadata = {
        "shape": shape,
        "data_type": "uint16",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "codecs": [
            {"name": "sharding_indexed", "configuration": {"chunk_shape": piece, "codecs": codecs}}
        ],
    }
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{folder.resolve()}/"}}
    context = {"data_copy_concurrency": {"limit": 1}}
    return ts.open(spec | {"metadata": metadata, "context": context}, create=True).result()


def _group(microscope: Microscope, stage_um: np.ndarray, channels: int) -> dict[str, Any]:
    def scaled(*sizes: float) -> dict[str, Any]:
        return {"coordinateTransformations": [{"type": "scale", "scale": [1.0, 1.0, *sizes]}]}

    pixel_um = microscope.pixel_um
    axes = [{"name": "vs", "type": "visor_stack"}, {"name": "ch", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    multiscale = {"axes": axes, "datasets": [{"path": "0"} | scaled(1.0, 1.0, 1.0)]}
    multiscale |= scaled(abs(microscope.step_um), pixel_um, pixel_um)
    positions_mm = (_STAGE_MM + stage_um[:, :0:-1] / 1000).tolist()
    scan = {"exposure": _EXPOSURE_MS, "velocity": microscope.step_um / _EXPOSURE_MS}
    visor = {
        "visor_stacks": [
            {"index": k, "label": f"stack_{k + 1}", "position": position}
            for k, position in enumerate(positions_mm)
        ],
        "channels": [
            {"index": k, "wavelength": wavelength, "pixel_size": pixel_um} | scan
            for k, wavelength in enumerate(_WAVELENGTHS[:channels])
        ],
    }
    attributes = {"ome": {"version": "0.5", "multiscales": [multiscale]}, "visor": visor}
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1))
