"""Request counts and latencies. Each worker writes its own small mapped file, and any worker adds them all up."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats
from vicino.messages.quality import Latency
from vicino.store.disk.folder import DataFolder, shared_memory

QUERY_OPERATIONS = ("neighbors", "classify", "regress")
OPERATIONS = (
    *QUERY_OPERATIONS,
    *(f"{name}_batch" for name in QUERY_OPERATIONS),
    *("recommend", "recommend_batch", "upsert", "patch", "delete", "get", "import", "export"),
    *("recall", "evaluate", "diagnose"),
)
BUCKET_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_RECENT = 1_024
# An operation's numbers: its errors, its timed requests, their seconds, each bucket and one beyond, the recent times.
_ERRORS, _TIMED, _SECONDS, _BUCKETS = range(4)
_RING = _BUCKETS + len(BUCKET_SECONDS) + 1
_STRIDE = _RING + _RECENT
_OFFSETS = {operation: at * _STRIDE for at, operation in enumerate(OPERATIONS)}
_STATUSES = 600


def percentiles(seconds: Floats) -> Latency:
    p50, p95, p99 = (round(float(value) * 1e3, 4) for value in np.percentile(seconds, [50, 95, 99]))
    return Latency(p50=p50, p95=p95, p99=p99)


def own_numbers(folder: Path, kind: str, count: int) -> "memoryview[float]":
    """This process's float64 counters in the folder; private ones when the disk has no room for them."""
    try:
        folder.mkdir(exist_ok=True)
        return memoryview(shared_memory(folder / f"tally-{kind}-{os.getpid()}", 8 * count)).cast("d")
    except OSError:
        return memoryview(bytearray(8 * count)).cast("d")


def everyones_numbers(folder: Path, kind: str, count: int) -> Iterator[Floats]:
    for path in sorted(folder.glob(f"tally-{kind}-*")):
        with suppress(OSError):
            if len(content := path.read_bytes()) == 8 * count:
                yield np.frombuffer(content)


def clear_counters(folder: DataFolder) -> None:
    for path in [*folder.runtime.glob("tally-*"), *folder.caches.glob("*/tally-*")]:
        path.unlink(missing_ok=True)


class Totals(NamedTuple):
    """One operation on one dataset, over all workers. Only requests that succeeded are timed."""

    errors: int
    timed: int
    seconds: float
    buckets: Floats
    recent: Floats


class RequestCounters:
    """One dataset's requests in this process. Only the event loop records, so nothing races."""

    def __init__(self, cache: Path) -> None:
        self._numbers = own_numbers(cache, "requests", len(OPERATIONS) * _STRIDE)

    def succeeded(self, operation: str, seconds: float) -> None:
        numbers, at = self._numbers, _OFFSETS[operation]
        timed = numbers[at + _TIMED]
        numbers[at + _RING + int(timed) % _RECENT] = seconds
        numbers[at + _TIMED] = timed + 1
        numbers[at + _SECONDS] += seconds
        numbers[at + _BUCKETS + bisect_left(BUCKET_SECONDS, seconds)] += 1

    def failed(self, operation: str) -> None:
        self._numbers[_OFFSETS[operation] + _ERRORS] += 1


def totals(cache: Path) -> dict[str, Totals]:
    workers = list(everyones_numbers(cache, "requests", len(OPERATIONS) * _STRIDE))
    workers = workers or [np.zeros(len(OPERATIONS) * _STRIDE)]
    result = {}
    for operation, at in _OFFSETS.items():
        sums = np.sum([numbers[at : at + _RING] for numbers in workers], axis=0)
        recent = [numbers[at + _RING :][: min(_RECENT, int(numbers[at + _TIMED]))] for numbers in workers]
        result[operation] = Totals(
            int(sums[_ERRORS]), int(sums[_TIMED]), float(sums[_SECONDS]), sums[_BUCKETS:], np.concatenate(recent)
        )
    return result


class Refusals:
    """Error replies by status, whatever they were about."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder.runtime
        self._numbers = own_numbers(self._folder, "refusals", _STATUSES)

    def count(self, status: int) -> None:
        self._numbers[status] += 1

    def totals(self) -> dict[int, int]:
        sums = sum(everyones_numbers(self._folder, "refusals", _STATUSES), np.zeros(_STATUSES))
        return {int(status): int(sums[status]) for status in np.flatnonzero(sums)}
