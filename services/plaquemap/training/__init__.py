"""Training the detector. Needs the `train` extra."""
