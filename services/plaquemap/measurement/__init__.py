"""From objects to numbers."""
