"""Fitting two images of any contrast to each other, in 2D or 3D, on one grid of square voxels."""
