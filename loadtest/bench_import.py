"""Another name for `python -m loadtest.benchmark --only import --strict`."""

from loadtest.benchmark.command import main

main("--only=import", "--strict")
