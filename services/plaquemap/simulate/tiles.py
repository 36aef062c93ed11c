"""Cutting an image into tiles, as a microscope with an imperfect stage and lens would."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import tifffile
from scipy import ndimage

from plaquemap.core.geometry import Vector
from plaquemap.core.sharding import to_dtype

Layout = Literal["fiji", "numbered", "tree"]


@dataclass(frozen=True)
class Tiles:
    images: list[np.ndarray]
    """Row by row from the top left, each (z, y, x) or (z, y, x, channel)."""
    stage: np.ndarray
    """Where each was meant to lie in the uncut image."""
    truth: np.ndarray


def cut_tiles(
    volume: np.ndarray,
    grid: tuple[int, int],
    overlap: float = 0.15,
    jitter: float | Vector = 3.0,
    vignetting: float = 0.3,
    noise: float = 0.05,
    seed: int = 0,
    dark: float = 0.0,
    whole_voxels: bool = False,
) -> Tiles:
    """Cut a (z, y, x) or (z, y, x, channel) image into rows and columns of tiles.

    `jitter` is the most that the stage errs, in voxels. `vignetting` is the light lost in the
    corners. `noise` is a share of the image's median, and `dark` is the camera's offset.
    """
    random = np.random.default_rng(seed)
    most = np.broadcast_to(jitter, 3) * (np.array(volume.shape[:3]) > 1)
    margin = np.ceil(most).astype(int)
    room = volume.shape[:3] - 2 * margin
    counts = np.array([1, *grid])
    shape = (room / (1 + (counts - 1) * (1 - overlap))).astype(int)
    step = (shape * (1 - overlap)).astype(int)
    stage = margin + np.array(list(itertools.product(*map(range, counts)))) * step
    truth = stage + random.uniform(-most, most, stage.shape)
    if whole_voxels:
        truth = np.rint(truth)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[1:]), indexing="ij")
    shading = (1 - vignetting * (y * y + x * x) / 2).astype(np.float32)
    shading = shading.reshape(shading.shape + (1,) * (volume.ndim - 3))
    deviation = noise * float(np.median(volume[:, ::4, ::4]))
    images = []
    for position in truth:
        image = _crop(volume, position, shape) * shading + dark
        image += deviation * random.standard_normal(image.shape, np.float32)
        images.append(to_dtype(image, volume.dtype))
    return Tiles(images, stage.astype(float), truth)


def _crop(volume: np.ndarray, position: np.ndarray, shape: np.ndarray) -> np.ndarray:
    start = np.floor(position).astype(int)
    image = volume[tuple(map(slice, start, start + shape + 1, strict=True))].astype(np.float32)
    for axis, share in enumerate(position - start):
        if share:  # Cubic convolution: linear interpolation would blur each tile differently.
            far = np.abs(np.arange(-2, 3) - share)
            near = 1.5 * far**3 - 2.5 * far**2 + 1
            taps = np.where(far < 1, near, -0.5 * (far - 1) * (far - 2) ** 2 * (far < 2))
            image = ndimage.correlate1d(image, taps, axis, mode="nearest")
    return image[tuple(map(slice, shape))]


def write_tiles(
    tiles: Tiles, folder: Path, layout: Layout = "fiji", voxel_um: Vector = (1.0, 1.0, 1.0)
) -> None:
    """Write numbered TIFFs, the same with a TileConfiguration.txt, or a TeraStitcher tree."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["dim = 3"]
    for number, (image, (z, y, x)) in enumerate(zip(tiles.images, tiles.stage, strict=True)):
        if layout == "tree":
            first, second = (f"{round(10 * um):06}" for um in (x * voxel_um[2], y * voxel_um[1]))
            stack = folder / first / f"{first}_{second}"
            stack.mkdir(parents=True)
            for index, plane in enumerate(image):
                tifffile.imwrite(stack / f"{round(10 * index * voxel_um[0]):06}.tif", plane)
        else:
            _write_stack(folder / f"tile_{number:03}.tif", image)
            lines.append(f"tile_{number:03}.tif; ; ({x}, {y}, {z})")
    if layout == "fiji":
        (folder / "TileConfiguration.txt").write_text("\n".join(lines) + "\n")


def _write_stack(path: Path, image: np.ndarray) -> None:
    if image.ndim == 3:
        tifffile.imwrite(path, image, photometric="minisblack", metadata={"axes": "ZYX"})
    elif image.shape[3] == 3 and image.dtype == np.uint8:
        tifffile.imwrite(path, image, photometric="rgb", metadata={"axes": "ZYXS"})
    else:
        tifffile.imwrite(path, np.moveaxis(image, 3, 1), imagej=True, metadata={"axes": "ZCYX"})
