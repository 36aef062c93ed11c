"""Small studies and fields for the tests of the statistics."""

import numpy as np
from scipy import ndimage

from plaquemap.statistics.cohort import Row
from plaquemap.statistics.design import make_design
from plaquemap.statistics.methods import Options


def rows_of(groups, animals=None, **columns):
    return [
        Row(f"s{i}", group, animals and animals[i], {k: v[i] for k, v in columns.items()})
        for i, group in enumerate(groups)
    ]


def contrast_of(groups, animals=None, test=None, **columns):
    options = Options(test=test, covariates=tuple(name for name in columns if name != test))
    return make_design(rows_of(groups, animals, **columns), options).contrasts[0]


def smooth_noise(rng, shape, animals):
    """(voxels, animals), of unit variance."""
    fields = ndimage.gaussian_filter(
        rng.standard_normal((*shape, animals)), (1, 1, 1, 0), mode="wrap"
    )
    return (fields / fields.std()).reshape(-1, animals).astype(np.float32)
