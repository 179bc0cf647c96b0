"""Compiled loops over flat arrays: the only Numba code. Callers check shapes; nothing here does."""
