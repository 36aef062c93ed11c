"""From a study file to its results: the way into and out of the statistics."""
