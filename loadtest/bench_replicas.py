"""Another name for `python -m loadtest.benchmark --only replicas`."""

from loadtest.benchmark.command import main

main("--only=replicas")
