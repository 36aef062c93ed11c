"""Small images to cut into tiles."""

import numpy as np
from scipy import ndimage

from plaquemap.core.geometry import Box
from plaquemap.core.source import ArraySource


def tissue(shape, seed=0):
    """Fine texture on slow changes of brightness, about 1,000 grey levels bright."""
    random = np.random.default_rng(seed)
    fine, slow = (ndimage.gaussian_filter(random.standard_normal(shape), s) for s in (1.0, 12.0))
    return (1000 * np.exp(0.15 * fine / fine.std() + 0.3 * slow / slow.std())).astype(np.uint16)


def sources(tiles):
    return [ArraySource(image) for image in tiles.images]


def whole(source):
    return source.read(Box.of(source.shape))


def distances(found, truth):
    difference = found - truth
    return np.linalg.norm(difference - np.median(difference, axis=0), axis=1)
