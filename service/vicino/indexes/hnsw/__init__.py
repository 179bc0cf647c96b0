"""The HNSW graph: how it is built, how a search of it is planned, and how it is searched."""
