"""Removing the shadows that run along a light sheet."""

from typing import Literal

import cv2
import numpy as np

Direction = Literal["x", "y"]

_LENGTH_PX, _WIDTH_PX = 64, 8.0
_STRONGEST = 0.7


def destripe(plane: np.ndarray, along: Direction, dark: float) -> np.ndarray:
    """Divide out what is narrow and keeps its contrast over hundreds of pixels.

    Stripes are medians along their direction, so a plaque neither shrinks nor casts a shadow.
    """
    if along == "y":
        return destripe(plane.T, "x", dark).T
    light = np.ascontiguousarray(plane, np.float32) - np.float32(dark)
    floor = 0.05 * float(np.abs(light).mean()) + 1e-6
    logs = np.log(np.maximum(light, floor))
    height, width = logs.shape
    starts = range(0, width, _LENGTH_PX)
    profile = np.column_stack(
        [np.median(logs[:, max(0, x - _LENGTH_PX) : x + 2 * _LENGTH_PX], axis=1) for x in starts]
    )
    narrow = profile - cv2.GaussianBlur(profile, (1, 0), 0, sigmaY=_WIDTH_PX)
    stripes = cv2.resize(narrow.clip(-_STRONGEST, _STRONGEST), (width, height))
    return np.where(plane == 0, 0, light * np.exp(-stripes) + np.float32(dark))
