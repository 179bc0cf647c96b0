"""A dataset in memory at one version: its rows, their attributes, and the segments that hold their vectors."""
