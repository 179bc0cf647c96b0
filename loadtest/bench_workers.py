"""Another name for `python -m loadtest.benchmark --only workers`."""

from loadtest.benchmark.command import main

main("--only=workers")
