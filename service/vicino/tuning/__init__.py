"""Learning the distance from a dataset's labels or targets."""
