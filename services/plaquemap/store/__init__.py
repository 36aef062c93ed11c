"""Where a run keeps its objects."""
