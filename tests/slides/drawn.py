"""Simple sections whose tissue and deposits are known exactly."""

import cv2
import numpy as np
from PIL import Image

PIXEL_UM = 5.0
GLASS, TISSUE, BROWN = (243, 243, 245), (212, 204, 218), (120, 75, 40)


def section(seed, discs=12, shape=(300, 400), radius=6):
    """An oval on glass, with brown discs that do not touch. Returns RGB, tissue and centres."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    tissue = np.hypot(y, x) < 0.9
    places = np.argwhere((np.hypot(y, x) < 0.75)[::32, ::32]) * 32
    centres = places[rng.choice(len(places), discs, replace=False)] + rng.integers(
        -7, 8, (discs, 2)
    )
    rgb = np.where(tissue[..., None], TISSUE, GLASS).astype(np.uint8)
    for row, column in centres.tolist():
        cv2.circle(rgb, (column, row), radius, BROWN, -1)
    noise = cv2.blur(rng.normal(0, 3, shape), (3, 3))[..., None] * (0.5 + 3 * tissue[..., None])
    return (rgb + noise).round().astype(np.uint8), tissue, centres


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path
