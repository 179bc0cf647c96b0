"""Another name for `python -m loadtest.benchmark --only limits --strict`."""

from loadtest.benchmark.command import main

main("--only=limits", "--strict")
