"""Showing a result in Neuroglancer."""
