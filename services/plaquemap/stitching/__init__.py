"""Putting tiles and sections back together."""
