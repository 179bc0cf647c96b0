"""Another name for `python -m loadtest.benchmark --only evaluate --strict --table CSV`."""

import argparse

from loadtest.benchmark.command import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", nargs="?")
parser.add_argument("--label", default="0")
own, others = parser.parse_known_args()
main("--only=evaluate", "--strict", f"--label={own.label}", *([f"--table={own.csv}"] if own.csv else []), given=others)
