"""Checking that an image really holds ids."""

import numpy as np

from plaquemap.core.errors import InputError
from plaquemap.core.places import Place


def as_ids(values: np.ndarray, path: Place) -> np.ndarray:
    """The values in an unsigned type, unless that would change them or they are already spoilt."""
    low, high = values.min(), values.max()
    if low < 0 or high >= 2**32 or (values.dtype.kind == "f" and (values % 1).any()):
        raise InputError(
            f"{path} holds values that are not ids, which are whole numbers from 0 to {2**32 - 1}. "
            "Is it the label image?"
        )
    if values.dtype.kind == "f" and high > 2 ** (np.finfo(values.dtype).nmant + 1):
        raise InputError(
            f"{path} stores ids as large as {high:.0f} in {values.dtype}, which rounds them. "
            "Use the original labels, stored as integers."
        )
    return values if values.dtype in (np.uint8, np.uint16, np.uint32) else values.astype(np.uint32)
