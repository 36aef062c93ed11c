"""From 3D brain microscopy to plaque tables per atlas region."""
