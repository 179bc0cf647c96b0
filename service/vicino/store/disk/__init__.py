"""The data folder's other files: locks, manifests and segments. All of them can be made again."""
