"""How long the console takes to draw a large dataset's map, against a small one's. It needs Chromium on PATH."""

import shutil
import statistics
import time
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from loadtest import upload
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Checks
from loadtest.curves import in_turns
from loadtest.servers import Vicino
from loadtest.targets import Target

if TYPE_CHECKING:
    from playwright.sync_api import Browser

# The small one is just above the map's sample, so that both draw the same number of points.
_LARGE, _SMALL, _DIM, _CLASSES = 500_000, 2_000, 32, 10
_MAP_IS_DRAWN = "() => document.querySelector('.chart.map')"


def _fill(server: Vicino, name: str, count: int) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(_CLASSES, size=count)
    vectors = random.normal(size=(_CLASSES, _DIM))[labels] + random.normal(size=(count, _DIM))
    # A scan needs no long build, and the map does not use the index.
    upload.indexed(server.http, name, vectors, {"dtype": "float32", "index": {"kind": "brute"}}, label=labels.tolist())


def _seconds_to_open(browser: "Browser", url: str) -> float:
    """From an empty cache until the map is on the page."""
    with browser.new_context() as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function(_MAP_IS_DRAWN)
        return time.perf_counter() - started


def run(bench: Bench) -> Checks:
    # Playwright is optional, so only this section loads it.
    from playwright.sync_api import sync_playwright

    sizes = {"small": _SMALL, "large": bench.scaled(_LARGE, _SMALL)}
    # Each has a server of its own, so that the small dataset's page does not pay for listing the large one.
    with Vicino() as one, Vicino() as other, sync_playwright() as playwright:
        urls = []
        for server, (name, count) in zip((one, other), sizes.items(), strict=True):
            _fill(server, name, count)
            urls.append(f"{server.url}/#/explore/{name}")
        with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
            visits = in_turns({url: partial(_seconds_to_open, browser, url) for url in urls}, bench.rounds)
    small, large = map(statistics.median, visits.values())
    detail = f"median {large * 1e3:.0f} ms for {sizes['large']:,} points, {small * 1e3:.0f} ms for {_SMALL:,}"
    return Checks.of([Target.at_most("opening a large dataset", large / small, 1.25, "x a small one's time", detail)])
