"""Times graph searches for the section `release`: `python -P walker.py SET.npz...`.

It runs with another checkout on PYTHONPATH, so `loadtest` and `vicino` below are that checkout's. It must therefore use
only names that the release has too. Each line of input is a JSON request, and gets one line of JSON in reply.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

from loadtest.in_process import graph_of, search_of
from loadtest.sets import VectorSet


def main() -> None:
    searches, queries = {}, {}
    for path in map(Path, sys.argv[1:]):
        with np.load(path) as saved:
            vectors = VectorSet(path.stem, saved["points"], saved["queries"])
        searches[path.stem], queries[path.stem] = search_of(graph_of(vectors, reuse=True)), vectors.queries
    for name, k, ef in map(json.loads, sys.stdin):
        started = time.perf_counter()
        rows = searches[name](queries[name], k, ef)
        print(json.dumps([time.perf_counter() - started, rows.tolist()]), flush=True)


if __name__ == "__main__":
    main()
