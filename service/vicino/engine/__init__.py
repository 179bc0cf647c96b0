"""The whole service as plain Python calls, with no HTTP in it."""
