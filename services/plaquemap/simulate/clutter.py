"""What a microscope shows besides plaques. Lengths here are in voxels."""

import numba
import numpy as np

from plaquemap.core.geometry import Shape, triple
from plaquemap.simulate.fields import log_uniform, smooth_field


def vessels(rng: np.random.Generator, shape: Shape, count: int, widest: float) -> np.ndarray:
    """Winding, branching tubes of brightness up to 1, some of them hollow."""
    canvas = np.zeros(shape, np.float32)
    for _ in range(count):
        radius = log_uniform(rng, 0.5, widest)
        path = _walk(rng, rng.uniform(0, shape), rng.standard_normal(3), max(shape), radius)
        hollow = radius > 2.5 and rng.random() < 0.3
        brightness = rng.uniform(0.4, 1)
        _draw_tube(canvas, path, radius, brightness, hollow)
        for start in path[rng.integers(len(path), size=rng.integers(3))]:
            branch = _walk(rng, start, rng.standard_normal(3), max(shape), radius)
            _draw_tube(canvas, branch[len(branch) // 2 :], 0.7 * radius, brightness, False)
    return canvas


def fibres(
    rng: np.random.Generator, shape: Shape, through: np.ndarray, length: float
) -> np.ndarray:
    """Thin threads of brightness up to 1 through the given points, more or less parallel."""
    canvas = np.zeros(shape, np.float32)
    common = rng.standard_normal(3) * rng.choice([0, 2, 8])
    for point in through:
        path = _walk(rng, point, common + rng.standard_normal(3), length, 2.0)
        _draw_tube(canvas, path, rng.uniform(0.3, 0.8), rng.uniform(0.3, 1), False)
    return canvas


def specks(rng: np.random.Generator, shape: Shape, count: int) -> np.ndarray:
    """Points well under a voxel in size, such as lipofuscin granules, with a total of up to 1."""
    canvas = np.zeros(shape, np.float32)
    points = rng.uniform(0, np.subtract(shape, 1), (count, 3))
    corner = points.astype(int)
    share = np.clip((points - corner - 0.5) * 1.5 + 0.5, 0, 1)
    brightness = rng.random(count) ** 2
    for step in np.ndindex(2, 2, 2):
        weights = np.where(step, share, 1 - share).prod(axis=1)
        np.add.at(canvas, tuple((corner + step).T), brightness * weights)
    return canvas


def stripes(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """A gain around 1: the shadows that a light sheet casts along its path."""
    scale = np.array([log_uniform(rng, 1, 8), log_uniform(rng, 1, 8), rng.uniform(60, 400)])
    field = smooth_field(rng, shape, triple(rng.permutation(scale)))
    if rng.random() < 0.4:
        field = np.clip(np.abs(field) - 1, 0, None) * rng.choice([-3, 2]).item()
    return np.exp(rng.uniform(0.02, 0.25) * field)


def _walk(
    rng: np.random.Generator, middle: np.ndarray, heading: np.ndarray, reach: float, radius: float
) -> np.ndarray:
    """A smooth path that runs `reach` voxels each way from `middle`."""
    step = max(3.0, radius)
    half = max(1, int(reach / step))
    turns = rng.normal(0, rng.uniform(0, 0.22), (2 * half + 1, 3)).cumsum(axis=0)
    headings = heading / np.linalg.norm(heading) + turns - turns[half]
    path = (step * headings / np.linalg.norm(headings, axis=1, keepdims=True)).cumsum(axis=0)
    return path - path[half] + middle


@numba.njit(cache=True, fastmath=True)
def _draw_tube(
    canvas: np.ndarray, path: np.ndarray, radius: float, brightness: float, hollow: bool
) -> None:
    size = np.array(canvas.shape)
    for index in range(len(path) - 1):
        start, along = path[index], path[index + 1] - path[index]
        low = np.maximum(np.minimum(start, start + along) - radius - 1, 0).astype(np.int64)
        high = np.minimum(np.maximum(start, start + along) + radius + 2, size).astype(np.int64)
        squared_length = (along**2).sum()
        for z in range(low[0], high[0]):
            for y in range(low[1], high[1]):
                for x in range(low[2], high[2]):
                    dz, dy, dx = z - start[0], y - start[1], x - start[2]
                    t = (dz * along[0] + dy * along[1] + dx * along[2]) / squared_length
                    if hollow and not -0.3 < t < 1.3:
                        continue
                    t = min(1.0, max(0.0, t))
                    dz, dy, dx = dz - t * along[0], dy - t * along[1], dx - t * along[2]
                    depth = radius + 0.5 - np.sqrt(dz * dz + dy * dy + dx * dx)
                    value = min(1.0, depth, 2.5 - depth if hollow else 1.0)
                    canvas[z, y, x] = max(canvas[z, y, x], brightness * value)
