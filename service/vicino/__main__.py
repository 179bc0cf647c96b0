"""`python -m vicino`."""

from vicino.cli import main

main()
