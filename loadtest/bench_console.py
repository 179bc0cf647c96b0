"""Another name for `python -m loadtest.benchmark --only console`."""

from loadtest.benchmark.command import main

main("--only=console")
