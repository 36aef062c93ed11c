"""From intensities to separate objects."""
