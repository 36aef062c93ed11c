"""Training the detector of Chen 2023 from boxes."""

from plaquemap.training.chen2023.fit import learn

__all__ = ["learn"]
