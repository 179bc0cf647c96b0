"""The SQL store that holds the truth, and the data folder that holds what is derived from it."""
