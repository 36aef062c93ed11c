"""Geometry, settings, messages and errors."""
