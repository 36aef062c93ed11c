"""Planting plaques of known outline. Lengths here are in voxels."""

from dataclasses import dataclass

import numpy as np

from plaquemap.core.geometry import Box, Shape, triple
from plaquemap.simulate.fields import random_rotation, smooth_field

KINDS = ("compact", "dense-core", "diffuse", "soft")
_NEAREST_APPROACH = 0.8


@dataclass(frozen=True)
class Plaque:
    centre: np.ndarray
    radius: float
    brightness: float
    """Of the body above the background. A dense core is brighter."""
    kind: str


@dataclass(frozen=True)
class Planted:
    signal: np.ndarray
    labels: np.ndarray
    """n inside plaque n, from 1. A soft plaque ends where it falls to half its peak."""
    cores: np.ndarray
    """The inner half of each plaque, which does not touch its neighbour's."""


def scatter(
    rng: np.random.Generator, allowed: np.ndarray, radii: np.ndarray, touching: float
) -> tuple[np.ndarray, np.ndarray]:
    """Centres in `allowed`, and radii, of those that fit. A share `touching` lean on another."""
    centres, kept, count = np.empty((len(radii), 3)), np.empty(len(radii)), 0
    for radius in np.sort(radii)[::-1]:
        for _ in range(12):
            centre = rng.uniform(-0.49, np.subtract(allowed.shape, 0.51))
            if count and rng.random() < touching:
                other = rng.integers(count)
                reach = (kept[other] + radius) * rng.uniform(_NEAREST_APPROACH, 1.2)
                centre = centres[other] + random_rotation(rng)[0] * (reach + 0.5) * rng.choice(
                    [-1, 1]
                )
            voxel = np.rint(centre).astype(int)
            if (voxel < 0).any() or (voxel >= allowed.shape).any() or not allowed[tuple(voxel)]:
                continue
            distances = np.linalg.norm(centres[:count] - centre, axis=1)
            sizes = kept[:count]
            apart = np.maximum(_NEAREST_APPROACH * (sizes + radius), np.maximum(sizes, radius))
            if (distances > apart + 0.5).all():
                centres[count], kept[count], count = centre, radius, count + 1
                break
    return centres[:count], kept[:count]


def plant(rng: np.random.Generator, shape: Shape, plaques: list[Plaque]) -> Planted:
    planted = Planted(np.zeros(shape, np.float32), np.zeros(shape, np.int32), np.zeros(shape, bool))
    nearest = np.ones(shape, np.float32)
    grain = smooth_field(rng, shape, rng.uniform(1, 4))
    additive = rng.random() < 0.4
    for label, plaque in enumerate(plaques, 1):
        reach = plaque.radius * (2.6 if plaque.kind == "soft" else 1.9) + 2
        corners = (triple(int(c) for c in plaque.centre + step) for step in (-reach, reach + 1))
        box = Box(*corners).clipped(Box.of(shape))
        distance = _scaled_distance(rng, plaque, box)
        light = plaque.brightness * _profile(rng, plaque, distance, grain[box.slices])
        signal = planted.signal[box.slices]
        signal[...] = signal + light if additive else np.maximum(signal, light)
        inside = distance < nearest[box.slices]
        nearest[box.slices][inside] = distance[inside]
        planted.labels[box.slices][inside] = label
        planted.cores[box.slices] |= distance < max(0.5, 0.9 / plaque.radius)
    return planted


def _scaled_distance(rng: np.random.Generator, plaque: Plaque, box: Box) -> np.ndarray:
    """0 at the centre and 1 on the outline, which is a lumpy ellipsoid."""
    stretch = np.exp(rng.normal(0, rng.choice([0.03, 0.15, 0.25]), 3).clip(-0.4, 0.4))
    axes = random_rotation(rng) / (plaque.radius * stretch / stretch.prod() ** (1 / 3))[:, None]
    z, y, x = (
        (grid - c).astype(np.float32)
        for grid, c in zip(np.ogrid[box.slices], plaque.centre, strict=True)
    )
    local = [a * z + b * y + c * x for a, b, c in axes.tolist()]
    distance = np.sqrt(local[0] ** 2 + local[1] ** 2 + local[2] ** 2)
    lumpiness = float(rng.choice([0.0, 0.05, 0.1]))
    if lumpiness:
        waves = rng.normal(0, rng.uniform(1.2, 3) / plaque.radius, (4, 3)).tolist()
        bumps = sum(np.sin(a * z + b * y + c * x + rng.uniform(0, 7)) for a, b, c in waves)
        distance *= np.exp(lumpiness * bumps)
    return distance


def _profile(
    rng: np.random.Generator, plaque: Plaque, distance: np.ndarray, grain: np.ndarray
) -> np.ndarray:
    if plaque.kind == "soft":
        fade = np.clip(5 * (2.2 - distance), 0, 1)
        return 1.5 * np.exp2(-(distance ** rng.choice([2.0, 2.0, 3.0]).item())) * fade
    edge = 0.5 / plaque.radius + rng.uniform(0, 0.25) * rng.integers(2).item()
    body = np.clip(0.5 + (1 - distance) / (2 * min(edge, 0.45)), 0, 1)
    if plaque.kind == "diffuse":
        return body * np.exp(rng.uniform(0.15, 0.55) * grain)
    body *= np.exp(rng.uniform(0, 0.2) * grain)
    if plaque.kind == "dense-core":
        core = np.exp2(-((distance / rng.uniform(0.25, 0.55)) ** rng.uniform(2, 6)))
        return body * (1 + rng.uniform(0.7, 4) * core)
    return body * (1 + rng.uniform(0, 0.6) * np.clip(1 - distance**2, 0, 1))
