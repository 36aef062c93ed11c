"""Outlining objects as Chen 2023 does: Faster R-CNN, peak response maps and 2D Otsu."""
