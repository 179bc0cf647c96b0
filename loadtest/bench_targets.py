"""Another name for `python -m loadtest.benchmark --only target-recall --strict`, with spaces between the sets."""

import argparse

from loadtest.benchmark.command import main
from loadtest.sets import NAMES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sets", nargs="+", default=NAMES)
own, others = parser.parse_known_args()
main("--only=target-recall", "--strict", f"--sets={','.join(own.sets)}", given=others)
