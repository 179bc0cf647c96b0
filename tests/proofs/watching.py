"""Looking at a server from outside: its processes, its files and its datasets' state."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from tests import oracle
from tests.servers import eventually

# Takes minutes on a few thousand wide points, so a test can count on finding it under way.
SLOW_INDEX = {"kind": "hnsw", "m": 128, "ef_construction": 4096}
QUICK_INDEX = {"kind": "hnsw", "m": 8, "ef_construction": 40}


def _descendants(server, word):
    found = []
    for process in psutil.Process(server.process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if word in " ".join(process.cmdline()):
                found.append(process)
    return found


def build_processes(server):
    return _descendants(server, "vicino.builds.process")


def workers(server):
    return [child for child in psutil.Process(server.process.pid).children() if not has_ended(child)]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def segment_files(server):
    return sorted(server.data_dir.glob("cache/*/segment-*"))


def once(dataset, status, seconds=120):
    """The dataset's description, as soon as it has this status."""
    return eventually(lambda: (info := dataset.get())["status"] == status and info, seconds)


def segments_of(info):
    return [(segment["kind"], segment["rows"], segment["dead_rows"]) for segment in info["index_in_use"]["segments"]]


def assert_exact(dataset, points, queries, live=None, **options):
    """For a dataset without a scaler, whose ids are the rows of `points`."""
    found = oracle.ids_of(dataset.batch("neighbors", queries, k=10, exact=True, **options))
    np.testing.assert_array_equal(found, oracle.nearest(queries, points, 10, allowed=live)[0])


@contextmanager
def repeating(*steps, pause=0.0):
    """Runs each step over and over in a thread of its own, and raises on leaving whatever one of them raised."""
    stopped = threading.Event()

    def repeat(step):
        while not stopped.wait(pause):
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        loops = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stopped.set()
    for loop in loops:
        loop.result()
