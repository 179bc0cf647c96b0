"""How a dataset is being served: request counts, latency and recall."""
