"""Datasets in memory: immutable views that follow the store, and the writes and builds that change them."""
