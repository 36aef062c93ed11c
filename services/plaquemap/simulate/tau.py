"""Threads, tangles and plaques in chromogen, laid over a picture of tissue, with their truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from plaquemap.segmentation.stains.absorbance import absorbance, transmitted
from plaquemap.simulate.fields import log_uniform

_FINER = 3
"""Deposits are drawn on a grid this much finer, so that a pixel can be partly covered."""
CHROMOGENS = np.array([[0.27, 0.57, 0.78], [0.36, 0.64, 0.68], [0.10, 0.78, 0.61]])
"""Absorbance of red, green and blue by brown DAB, a dark red-brown, and a red chromogen."""


@dataclass(frozen=True)
class Pathology:
    """Each scene draws from nothing up to these numbers per mm²."""

    threads: float = 3000
    tangles: float = 250
    plaques: float = 0
    plaque_um: tuple[float, float] = (8.0, 90.0)
    """The range of their diameters."""


@dataclass(frozen=True)
class Staining:
    """How much scenes differ."""

    density: tuple[float, float] = (0.6, 2.5)
    """A deposit's absorbance, in natural logarithms along the chromogen's colour."""
    blur_um: float = 1.5
    """The greatest deviation of the Gaussian blur."""
    hue_degrees: float = 12.0
    """How far all colours may be turned about grey, either way."""
    haze: float = 0.25
    """The most chromogen that lies evenly over the tissue, as it does in thick sections."""
    grain: tuple[float, float] = (0.1, 0.3)
    """The deviation of density within a deposit, as a share of it."""


TAU, USUAL = Pathology(), Staining()


def stain(
    tissue: np.ndarray,
    pixel_um: float,
    rng: np.random.Generator,
    pathology: Pathology = TAU,
    staining: Staining = USUAL,
) -> tuple[np.ndarray, np.ndarray]:
    """The RGB bytes of `tissue` with deposits, and the share of each pixel that those cover."""
    height, width = tissue.shape[:2]
    density = _draw(rng, (height * _FINER, width * _FINER), pixel_um / _FINER, pathology, staining)
    share = _binned((density > 0).astype(np.float32))
    colour = (rng.dirichlet([0.4] * 3) @ CHROMOGENS).astype(np.float32)
    colour /= np.linalg.norm(colour)
    # Light is averaged over a pixel, not absorbance.
    passed = np.stack([_binned(np.exp(-density * part)) for part in colour], axis=2)
    haze = rng.uniform(0, staining.haze) * (1 + 0.3 * texture(rng, (height, width), 40 / pixel_um))
    light = transmitted(absorbance(tissue) + haze[..., None] * colour) * passed
    light = ndimage.gaussian_filter(light, rng.uniform(0, staining.blur_um) / pixel_um, axes=(0, 1))
    light = light @ _hue_turn(rng.uniform(-1, 1) * math.radians(staining.hue_degrees))
    light += rng.uniform(0, 3) * rng.standard_normal(light.shape, np.float32)
    return np.rint(light).clip(0, 255).astype(np.uint8), share


def texture(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Noise of about unit variance on a plane, which changes over `scale` pixels."""
    coarse = rng.standard_normal([int(n / max(scale, 1)) + 2 for n in shape[:2]], np.float32)
    size = shape[1], shape[0]
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def _draw(
    rng: np.random.Generator,
    shape: tuple[int, int],
    step_um: float,
    pathology: Pathology,
    staining: Staining,
) -> np.ndarray:
    """The chromogen's density on the fine grid."""
    canvas = Image.new("F", shape[::-1])
    pen = ImageDraw.Draw(canvas)
    area_mm2 = math.prod(shape) * (step_um / 1000) ** 2
    usual = log_uniform(rng, *staining.density)
    for most, outlines in (
        (pathology.plaques, lambda: _plaque(rng, log_uniform(rng, *pathology.plaque_um))),
        (pathology.tangles, lambda: _tangle(rng)),
        (pathology.threads, lambda: _thread(rng)),
    ):
        for _ in range(rng.poisson(rng.uniform(0, most) * area_mm2)):
            place = complex(*(rng.uniform(size=2) * shape[::-1]))
            turn = np.exp(2j * np.pi * rng.uniform()) / step_um
            density = float(np.clip(usual * rng.lognormal(0, 0.3), *staining.density))
            for outline in outlines():
                points = place + outline * turn
                pen.polygon(np.column_stack([points.real, points.imag]).ravel().tolist(), density)
    grain = 1 + rng.uniform(*staining.grain) * texture(rng, shape, max(2 / step_um, 2))
    return np.asarray(canvas) * grain.clip(0.4, None)


def _thread(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Outlines are complex numbers, in µm. A thread is 1 to 3 µm wide, winding and beaded."""
    widths = rng.uniform(1, 3) * rng.uniform(0.75, 1.25, 12)
    yield _ribbon(rng, log_uniform(rng, 6, 60), widths, 0.35)


def _tangle(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A flame: a broad base that tapers into the apical dendrite."""
    along = np.linspace(0, 1, 16)
    flame = np.sqrt(along) * (1 - along) ** rng.uniform(0.7, 3)
    yield _ribbon(rng, rng.uniform(18, 50), flame / flame.max() * rng.uniform(7, 18) + 1, 0.1)


def _plaque(rng: np.random.Generator, diameter_um: float) -> Iterator[np.ndarray]:
    """A round or ragged body, and at times crumbs around it."""
    circle = np.exp(2j * np.pi * np.arange(24) / 24)
    raggedness = rng.uniform(0, 0.2)
    yield circle * diameter_um / 2 * (1 + raggedness * rng.standard_normal(24))
    for _ in range(int(raggedness * 50)):
        place = rng.choice(circle) * diameter_um * rng.uniform(0.45, 0.75)
        yield place + circle[::3] * diameter_um * rng.uniform(0.03, 0.1)


def _ribbon(
    rng: np.random.Generator, length_um: float, widths_um: np.ndarray, bend: float
) -> np.ndarray:
    heading = np.exp(1j * np.cumsum(rng.normal(0, bend, len(widths_um))))
    middle = np.cumsum(heading) * length_um / len(widths_um)
    across = 0.5j * heading * widths_um
    return np.concatenate([middle + across, (middle - across)[::-1]])


def _binned(fine: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(fine).reduce(_FINER))


def _hue_turn(angle: float) -> np.ndarray:
    about_grey = np.cross(np.eye(3), np.full(3, 3**-0.5))
    turn = (
        np.eye(3) + math.sin(angle) * about_grey + (1 - math.cos(angle)) * about_grey @ about_grey
    )
    return turn.astype(np.float32)
