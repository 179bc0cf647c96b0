"""Vicino and its peers, in turns on the same cores. docs/loadtest.md gives the method of each section."""
