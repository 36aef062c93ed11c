"""Blurring and interpolating 2D and 3D float32 arrays with OpenCV, which has both only for 2D."""

import cv2
import numpy as np

_AS_IT_IS = np.ones(1, np.float32)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    kernel = cv2.getGaussianKernel(2 * round(2.5 * sigma) + 1, sigma, cv2.CV_32F)

    def filtered(plane: np.ndarray, along_rows: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(plane, -1, along_rows, kernel, borderType=cv2.BORDER_REPLICATE)

    if image.ndim == 2:
        return filtered(image, kernel)
    planes = np.stack([filtered(plane, kernel).ravel() for plane in image])
    return filtered(planes, _AS_IT_IS).reshape(image.shape)


def halve(image: np.ndarray) -> np.ndarray:
    """Voxel i of the result lies at voxel 2i."""
    return np.ascontiguousarray(blur(image, 0.9)[(slice(None, None, 2),) * image.ndim])


def lattice(shape: tuple[int, ...]) -> np.ndarray:
    return np.indices(shape, np.float32)


def interpolate(channels: np.ndarray, at: np.ndarray) -> np.ndarray:
    """(c, ...) channels at (axes, ...) indices: linear, and constant beyond the edge.

    A volume is read as one tall picture, so it may have at most 32,766 rows in all.
    """
    *_, rows, columns = channels.shape
    y, x = (axis.reshape(-1, at.shape[-1]) for axis in at[-2:].astype(np.float32, copy=False))

    def read(y: np.ndarray) -> np.ndarray:
        pictures = channels.reshape(len(channels), -1, columns)
        edge = cv2.BORDER_REPLICATE
        return np.stack([cv2.remap(p, x, y, cv2.INTER_LINEAR, borderMode=edge) for p in pictures])

    if len(at) == 2:
        return read(y)
    z = at[0].reshape(y.shape).astype(np.float32).clip(0, channels.shape[1] - 1.001)
    below = np.floor(z)
    y = y.clip(0, rows - 1) + below * rows
    lower = read(y)
    lower += (read(y + rows) - lower) * (z - below)
    return lower.reshape(len(channels), *at.shape[1:])


def transformed(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(axes, ...) points through a homogeneous matrix."""
    affine = affine.astype(points.dtype)
    flat = affine[:-1, :-1] @ points.reshape(len(points), -1) + affine[:-1, -1:]
    return flat.reshape(points.shape)
