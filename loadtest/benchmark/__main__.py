"""`python -m loadtest.benchmark`."""

from loadtest.benchmark.command import main

main()
