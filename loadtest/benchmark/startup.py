"""How long this checkout takes to start, beside another: `vicino --help`, and a server with no datasets until ready.

The two take turns. A first turn, which is not counted, compiles the kernels and the bytecode, and makes the store.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from loadtest.benchmark.bench import Bench
from loadtest.benchmark.checkout import THIS_CHECKOUT
from loadtest.benchmark.results import Checks
from loadtest.servers import Vicino
from loadtest.targets import Target, spread

_CEILING = 0.5


def _help_seconds(server: Vicino) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "vicino", "--help"], env=server.env, check=True, capture_output=True)
    return time.perf_counter() - started


def _start_seconds(server: Vicino) -> float:
    server.stop()
    return server.start()


def _compare(work: str, ours: Callable[[], float], theirs: Callable[[], float], rounds: int, name: str) -> Target:
    seconds: dict[Callable[[], float], list[float]] = {ours: [], theirs: []}
    for number in range(rounds + 1):
        for trial in (ours, theirs) if number % 2 else (theirs, ours):
            seconds[trial].append(trial())
    our_seconds, their_seconds = seconds[ours][1:], seconds[theirs][1:]
    ratio = statistics.median(each / other for each, other in zip(our_seconds, their_seconds, strict=True))
    detail = f"{spread(our_seconds)} s against {spread(their_seconds)} s"
    return Target.at_most(work, ratio, _CEILING, f"x the time of {name}", detail)


def run(bench: Bench) -> Checks:
    baseline, name = bench.start_comparing("startup")
    works = {"vicino --help": _help_seconds, "a warm start until ready, with no datasets": _start_seconds}
    with tempfile.TemporaryDirectory(prefix="vicino-bench-") as scratch:
        ours, theirs = THIS_CHECKOUT.server(Path(scratch, "ours")), baseline.server(Path(scratch, "theirs"))
        for server in (ours, theirs):
            # An installed package has its bytecode, so both are to keep theirs.
            server.env.pop("PYTHONDONTWRITEBYTECODE", None)
        with ours, theirs:
            return Checks.of(
                _compare(work, partial(trial, ours), partial(trial, theirs), bench.rounds, name)
                for work, trial in works.items()
            )
