"""How long the console takes to draw a large dataset's map, against a small one's. It needs Chromium on PATH."""

import argparse
import shutil
import statistics
import time

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from loadtest import upload
from loadtest.servers import Vicino
from loadtest.targets import Target, show

# The small one is just above the map's sample, so that both draw the same number of points.
_LARGE, _SMALL, _DIM, _CLASSES = 500_000, 2_000, 32, 10
_VISITS = 7
_MAP_IS_DRAWN = "() => document.querySelector('.chart.map')"


def _fill(server: Vicino, name: str, count: int) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(_CLASSES, size=count)
    vectors = random.normal(size=(_CLASSES, _DIM))[labels] + random.normal(size=(count, _DIM))
    # A scan needs no long build, and the map does not use the index.
    upload.create(server.http, name, dtype="float32", index={"kind": "brute"})
    upload.upload(server.http, name, vectors, label=labels.tolist())
    upload.build(server.http, name)


def _seconds_to_open(browser: Browser, url: str) -> float:
    """From an empty cache until the map is on the page."""
    with browser.new_context() as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function(_MAP_IS_DRAWN)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the large dataset to use")
    sizes = {"small": _SMALL, "large": max(_SMALL, int(_LARGE * parser.parse_args().scale))}
    # A server each, so that the small dataset's page does not pay for listing the large one.
    with Vicino() as one, Vicino() as other, sync_playwright() as playwright:
        urls = []
        for server, (name, count) in zip((one, other), sizes.items(), strict=True):
            _fill(server, name, count)
            urls.append(f"{server.url}/#/explore/{name}")
        with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
            visits = [[_seconds_to_open(browser, url) for url in urls] for _ in range(_VISITS)]
    small, large = map(statistics.median, zip(*visits, strict=True))
    detail = f"median {large * 1e3:.0f} ms for {sizes['large']:,} points, {small * 1e3:.0f} ms for {_SMALL:,}"
    show([Target.at_most("opening a large dataset", large / small, 1.25, "x a small one's time", detail)])


if __name__ == "__main__":
    main()
