"""What the shipped model learns from: simulated deposits over real or made-up tissue."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from plaquemap.core.labelled_section import LabelledSection
from plaquemap.segmentation.stains.absorbance import absorbance, transmitted
from plaquemap.simulate.fields import log_uniform
from plaquemap.simulate.tau import CHROMOGENS, Pathology, Staining, stain, texture

_REDDER = 0.25
"""By how much more than its tissue a real deposit absorbs blue and green rather than red."""
_COUNTERSTAINS = np.array([[0.65, 0.7, 0.29], [0.55, 0.8, 0.2], [0.8, 0.55, 0.2], [0.58] * 3])
"""Haematoxylin, cresyl violet, thionine, and the grey of unstained tissue."""


def labelled_by_colour(image: np.ndarray) -> np.ndarray:
    """The share of each pixel of a finely scanned, lightly counterstained tile that is deposit."""
    absorbed = ndimage.gaussian_filter(absorbance(image), 1.0, axes=(0, 1))
    warmth = absorbed @ np.array([-1, 0.3, 0.7], np.float32)
    tissue = absorbed.sum(axis=2) >= np.quantile(absorbed.sum(axis=2), 0.3)
    share = expit((warmth - max(np.quantile(warmth[tissue], 0.35), -0.03) - _REDDER) / 0.025)
    # The densest cores are black, and so have no colour.
    black = absorbed.min(axis=2) > 1.5
    cores = black & ndimage.binary_fill_holes(share > 0.5)
    return np.where(cores, 1, share * (share > 0.02)).astype(np.float32)


def make_scene(
    real: Sequence[LabelledSection], pixel_um: float, side: int, rng: np.random.Generator
) -> LabelledSection:
    """`real` tiles bring their own deposits, at their own pixel size or a coarser one."""
    if pixel_um < 15 and rng.uniform() < 0.7:
        tissue, own = _real_tissue(real[int(rng.integers(len(real)))], pixel_um, side, rng)
        haze = 0.1 if own.mean() > 0.01 else 0.45
    else:
        tissue, own = _made_up_tissue(pixel_um, side, rng), np.zeros((side, side), np.float32)
        haze = 0.05
    blur_um = pixel_um * (1.2 if pixel_um < 3 else 0.6)
    # Some deposits are smooth, or the network would tell them from tinted tissue by grain alone.
    staining = Staining((0.55, 3.5), blur_um, 15, haze, (0, 0.3 * int(rng.integers(2))))
    pathology = _pathology(pixel_um, side, rng)
    if rng.uniform() < 0.16:  # A field wider than the network's view must be dense to count.
        area_mm2 = (side * pixel_um / 1000) ** 2
        pathology = Pathology(0, 0, 4 / area_mm2, (30 * pixel_um, 2 * side * pixel_um))
        staining = replace(staining, density=(1.15, 2.8))
    image, share = stain(tissue, pixel_um, rng, pathology, staining)
    share = (1 - (1 - share) * (1 - own)).astype(np.float16)
    if rng.uniform() < 0.08:
        image, share = _inked(image, share, rng)
    return LabelledSection("", "", image, pixel_um, share, np.broadcast_to(True, share.shape))


def _inked(
    image: np.ndarray, share: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Partly under a marker pen's ink, or the black of what was not scanned."""
    under = texture(rng, share.shape, log_uniform(rng, 30, 300)) > rng.uniform(-1, 0.5)
    colour = 50 * rng.uniform() ** 2 + np.array([0, *(40 * rng.uniform(size=2) ** 4)])
    ink = (colour + rng.uniform(0, 3) * rng.standard_normal(image.shape)).clip(0, 255)
    return np.where(under[..., None], ink.astype(np.uint8), image), share * ~under


def _pathology(pixel_um: float, side: int, rng: np.random.Generator) -> Pathology:
    """Tau, amyloid or nothing. What is far below a pixel is left out."""
    area_mm2 = (side * pixel_um / 1000) ** 2
    kind = rng.uniform()
    if kind < 0.2:
        return Pathology(0, 0)
    if kind < 0.8 and pixel_um < 4:
        return Pathology(plaques=40)
    smallest = max(8, pixel_um)
    sizes = smallest, max(90, 5 * smallest)
    plaques = min(300, 80 / area_mm2)
    return Pathology(0, plaques * (pixel_um < 8) * rng.uniform(), plaques, sizes)


def _real_tissue(
    tile: LabelledSection, pixel_um: float, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    wide = round(side * pixel_um / tile.pixel_um)
    y, x = (rng.integers(max(1, n - wide + 1)) for n in tile.share.shape)
    part = tile.part(slice(y, y + wide), slice(x, x + wide))
    height, width = (max(1, round(n * side / wide)) for n in part.share.shape)
    image, share = (
        np.pad(
            np.asarray(Image.fromarray(array).resize((width, height), Image.Resampling.BOX)),
            [(0, side - height), (0, side - width), (0, 0)][: array.ndim],
            "symmetric",
        )
        for array in (part.image, part.share)
    )
    absorbed = absorbance(image) * rng.uniform(0.75, 1.3)
    if share.mean() < 0.003:
        absorbed = _restained(absorbed, rng)
    return transmitted(absorbed).clip(0), share


def _restained(absorbed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As it is, with a stronger counterstain, or with none: grey, and clear or murky."""
    grey, kind = absorbed.mean(axis=2, keepdims=True), rng.uniform()
    if kind < 0.25:
        return grey * rng.uniform(0.1, 1.2) + np.full(3, rng.uniform(0, 0.6), np.float32)
    if kind < 0.45:
        return absorbed + grey * rng.uniform(0, 2) * _counterstain(rng)
    return absorbed


def _made_up_tissue(pixel_um: float, side: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth or grainy tissue of any counterstain, beside glass, with grey dirt and folds."""

    def field(low: float, high: float) -> np.ndarray:
        return texture(rng, (side, side), log_uniform(rng, low, high))

    amount = log_uniform(rng, 0.03, 1.6) * np.exp(rng.uniform(0, 0.5) * field(8, 100))
    amount *= np.exp(rng.uniform(0, 0.4) * field(1, 4))
    nuclei = field(max(1, 5 / pixel_um), max(2, 10 / pixel_um)) > rng.uniform(1.3, 3.5)
    absorbed = (amount + nuclei * rng.uniform(0, 2.5))[..., None] * _counterstain(rng)
    # Myelin, thickness and unspecific chromogen make tissue beige or pink.
    tint = rng.dirichlet([1, 0.4, 0.3]) @ CHROMOGENS
    strength = rng.uniform(0, 0.88) ** 2 * np.exp(0.15 * field(10, 100) - amount / 2)
    absorbed += np.minimum(strength, 0.8)[..., None] * tint
    absorbed *= (field(30, 200) > rng.uniform(-2.5, 0))[..., None]
    dirt = (field(2, 30) > rng.uniform(1.5, 5)) * rng.uniform(0.3, 4)
    return transmitted(absorbed + dirt[..., None] + rng.uniform(0, 0.12)).clip(0)


def _counterstain(rng: np.random.Generator) -> np.ndarray:
    return (rng.dirichlet([0.4, 0.3, 0.2, 0.6]) @ _COUNTERSTAINS).astype(np.float32)
