"""Training the segmenters of stained sections."""
