"""Exact batches on a GPU: matrix products shortlist the rows under a proven bound, and the CPU rescores them."""
