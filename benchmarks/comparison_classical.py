"""The two baselines without a network, both fitted to masks. Each returns a function from a
normalised image to its mask. Their scales follow `side`, the median box in voxels.
"""

import itertools

import numpy as np
from scipy import ndimage
from skimage import feature, segmentation
from sklearn.ensemble import RandomForestClassifier

_SAMPLES = 3000
"""Of each kind, from each block."""


def fit_forest(images, masks, side, seed):
    """In ilastik's manner: smoothing, Laplacian and gradient at four scales."""
    rng = np.random.default_rng(seed)
    rows, classes = [], []
    for image, mask in zip(images, masks, strict=True):
        # A person paints the objects, their surroundings and some plain background.
        around = ndimage.maximum_filter(mask, 5) | (image > np.percentile(image, 99))
        kinds = (np.flatnonzero(kind) for kind in (mask, around & ~mask, ~around))
        chosen = np.concatenate([rng.permutation(kind)[:_SAMPLES] for kind in kinds])
        rows.append(_features(image, side)[chosen])
        classes.append(mask.flat[chosen])
    forest = RandomForestClassifier(30, min_samples_leaf=5, random_state=seed)
    forest.fit(np.concatenate(rows), np.concatenate(classes))

    def odds(image):
        return forest.predict_proba(_features(image, side))[:, 1].reshape(image.shape)

    tried = _fullest(images, masks, 3)
    _, threshold = _best_threshold([(odds(i), m) for i, m in tried], np.arange(0.3, 1, 0.05))
    return lambda image: odds(image) > threshold


def fit_spot_filter(images, masks, side, seed):
    """The Allen Cell Segmenter's recipe for spots: a 2D Gaussian and a 2D Laplacian."""

    def spots(image, share, linear):
        sigma, values = share * side[1:].mean(), np.sinh(image) if linear else image
        return -(sigma**2) * ndimage.gaussian_laplace(values, sigma, axes=(1, 2))

    tried = _fullest(images, masks, 6)
    thresholds = np.geomspace(0.1, 50, 40)
    (_, threshold), choice = max(
        (_best_threshold([(spots(i, *choice), m) for i, m in tried], thresholds), choice)
        for choice in itertools.product((0.2, 0.3, 0.45), (False, True))
    )
    return lambda image: _watershed(spots(image, *choice) > threshold, side)


def _watershed(mask, side):
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, 1 / side), side / 6)
    peaks = feature.peak_local_max(
        depth * mask, footprint=np.ones(side.astype(int) | 1), exclude_border=False
    )
    markers = np.zeros(mask.shape, bool)
    markers[tuple(peaks.T)] = True
    return segmentation.watershed(-depth, ndimage.label(markers)[0], mask=mask, connectivity=3)


def _features(image, side):
    filters = ndimage.gaussian_filter, ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude
    sigmas = (np.maximum(share * side, 0.5) for share in (0.06, 0.15, 0.3, 0.6))
    maps = (apply(image, sigma) for sigma, apply in itertools.product(sigmas, filters))
    return np.stack([image, *maps], axis=-1).reshape(image.size, -1)


def _fullest(images, masks, count):
    return sorted(zip(images, masks, strict=True), key=lambda pair: -pair[1].sum())[:count]


def _best_threshold(pairs, thresholds):
    """The highest pooled Dice of (values, mask) pairs, and the threshold that gives it."""
    values, mask = (np.concatenate(part, axis=None) for part in zip(*pairs, strict=True))
    inside = values[mask]
    return max((2 * (inside > t).sum() / ((values > t).sum() + len(inside)), t) for t in thresholds)
