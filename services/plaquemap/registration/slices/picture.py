"""A 2D image with its tissue, and its place in a plane. Points are (y, x) in µm."""

from dataclasses import dataclass

import numpy as np

from plaquemap.registration.greedy.kernels import blur, interpolate, lattice, transformed

_MARGIN = 0.12


@dataclass(frozen=True)
class Plane:
    """Pixel i has its centre at `origin_um + i * pixel_um`."""

    shape: tuple[int, ...]
    pixel_um: tuple[float, float]
    origin_um: tuple[float, float] = (0.0, 0.0)

    @property
    def to_um(self) -> np.ndarray:
        """(3, 3), from indices."""
        return np.vstack([np.c_[np.diag(self.pixel_um), self.origin_um], [0, 0, 1]])

    @property
    def points_um(self) -> np.ndarray:
        """(2, y, x)"""
        return transformed(self.to_um, lattice(self.shape))

    def to_index(self, points_um: np.ndarray) -> np.ndarray:
        """Of (2, ...) points."""
        return transformed(np.linalg.inv(self.to_um), points_um)

    @classmethod
    def around(cls, points_um: np.ndarray, pixel_um: float, margin_um: float = 0) -> Plane:
        """The square pixels that cover (2, n) points."""
        rows, columns = np.ceil((np.ptp(points_um, axis=1) + 2 * margin_um) / pixel_um) + 1
        top, left = (points_um.min(axis=1) - margin_um).tolist()
        return cls((int(rows), int(columns)), (pixel_um, pixel_um), (top, left))


@dataclass(frozen=True)
class Picture:
    image: np.ndarray
    """Grey (y, x) or colour (y, x, 3), in any range."""
    mask: np.ndarray
    pixel_um: tuple[float, float]
    origin_um: tuple[float, float] = (0.0, 0.0)
    unseen: np.ndarray | None = None
    """Once prepared: beyond the frame, where that cuts through tissue."""

    @property
    def plane(self) -> Plane:
        return Plane(self.mask.shape, self.pixel_um, self.origin_um)

    @property
    def tissue_um(self) -> np.ndarray:
        """(2, n)"""
        return transformed(self.plane.to_um, np.array(np.nonzero(self.mask), float))

    def seen_at(self, points_um: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A prepared picture's `image`, `mask` and `unseen` at (2, y, x) points."""
        assert self.unseen is not None
        channels = np.stack([self.image, self.mask, self.unseen], dtype=np.float32)
        image, mask, unseen = interpolate(channels, self.plane.to_index(points_um))
        return image, mask, unseen

    def prepared(self, size: int) -> Picture:
        """Grey, with at most `size` square pixels along the tissue."""
        tissue = self.tissue_um
        length = float(np.ptp(tissue, axis=1).max()) + min(self.pixel_um)
        pixel = max(length / size, min(*self.pixel_um, length / 48))
        plane = Plane.around(tissue, pixel, _MARGIN * length)
        grey = self.image.astype(np.float32)
        grey = grey @ np.full(3, 1 / 3, np.float32) if grey.ndim == 3 else grey
        channels = [grey, self.mask.astype(np.float32)]
        if (excess := pixel / max(self.pixel_um)) > 1.2:
            channels = [blur(channel, 0.45 * excess) for channel in channels]
        at = self.plane.to_index(plane.points_um)
        image, mask = interpolate(np.stack(channels), at)
        within = ((at > -0.5) & (at < np.reshape(grey.shape, (2, 1, 1)) - 0.5)).all(axis=0)
        mask = mask > 0.5
        return Picture(image, mask & within, plane.pixel_um, plane.origin_um, mask & ~within)
