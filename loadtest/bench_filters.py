"""Another name for `python -m loadtest.benchmark --only selectivity`."""

from loadtest.benchmark.command import main

main("--only=selectivity")
