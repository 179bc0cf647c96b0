"""A load generator for a running server, and the benchmarks behind docs/benchmarks.md."""
