"""Registering one section or photograph to another."""

from plaquemap.registration.slices.fit import SliceFit, register_slices
from plaquemap.registration.slices.picture import Picture
from plaquemap.registration.slices.warp import Warp, pull

__all__ = ["Picture", "SliceFit", "Warp", "pull", "register_slices"]
