"""Request counts and latencies. Each worker writes its own small mapped file, and any worker adds them all up."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vicino.arrays import Floats
from vicino.catalog.catalog import Catalog
from vicino.messages.quality import Latency
from vicino.store.disk.folder import DataFolder
from vicino.store.disk.signals import shared_memory

BUCKET_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_RECENT = 1_024
# An operation's sums: its errors, its timed requests, their seconds, each bucket and one beyond.
_ERRORS, _TIMED, _SECONDS, _BUCKETS = range(4)
_SUMS = _BUCKETS + len(BUCKET_SECONDS) + 1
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
    """The first `count` numbers of each process. It avoids pathlib, which slows a scrape of many datasets."""
    prefix, names = f"tally-{kind}-", []
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208
    for name in sorted(name for name in names if name.startswith(prefix)):
        with suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            if len(content := file.read(8 * count)) == 8 * count:
                yield np.frombuffer(content)


def clear_counters(folder: DataFolder) -> None:
    for path in [*folder.runtime.glob("tally-*"), *folder.caches.glob("*/tally-*")]:
        path.unlink(missing_ok=True)


class Totals(NamedTuple):
    """One operation on one dataset, over all workers. Only requests that succeeded are timed."""

    errors: int
    timed: int
    seconds: float
    buckets: list[float]


class RequestCounters:
    """Each dataset's requests under each of the `names`. Only one thread at a time may record.

    A file holds every counter's sums and then every counter's recent times, so that a scrape reads only its start.
    """

    def __init__(self, catalog: Catalog, names: Sequence[str]) -> None:
        self._catalog, self._names = catalog, names
        self._all_sums, self._size = len(names) * _SUMS, len(names) * (_SUMS + _RECENT)
        self._offsets = {name: (at * _SUMS, self._all_sums + at * _RECENT) for at, name in enumerate(names)}
        self._own: dict[str, memoryview[float]] = {}

    def record(self, dataset: str, counter: str, seconds: float | None) -> None:
        """Count a request on a dataset that exists. `seconds` is None for one that failed."""
        snapshot = self._catalog.state.get(dataset)
        if snapshot is None:
            return
        numbers, (at, ring) = self._own.get(snapshot.head.uid), self._offsets[counter]
        if numbers is None:
            living = {other.head.uid for other in self._catalog.state.snapshots.values()}
            self._own = {uid: kept for uid, kept in self._own.items() if uid in living}
            numbers = self._own[snapshot.head.uid] = own_numbers(snapshot.cache.path, "requests", self._size)
        if seconds is None:
            numbers[at + _ERRORS] += 1
            return
        timed = numbers[at + _TIMED]
        numbers[ring + int(timed) % _RECENT] = seconds
        numbers[at + _TIMED] = timed + 1
        numbers[at + _SECONDS] += seconds
        numbers[at + _BUCKETS + bisect_left(BUCKET_SECONDS, seconds)] += 1

    def totals(self, cache: Path) -> dict[str, Totals]:
        """Of the counters that have had a request, for the dataset with this cache folder."""
        sums = sum(everyones_numbers(cache, "requests", self._all_sums), np.zeros(self._all_sums)).reshape(-1, _SUMS)
        used = (sums[:, _ERRORS] + sums[:, _TIMED]).nonzero()[0]
        return {
            self._names[at]: Totals(int(row[_ERRORS]), int(row[_TIMED]), row[_SECONDS], row[_BUCKETS:])
            for at, row in zip(used.tolist(), sums[used].tolist(), strict=True)
        }

    def latencies(self, cache: Path) -> dict[str, Latency]:
        """Of each worker's most recent requests that succeeded, for the counters that have had one."""
        workers, result = list(everyones_numbers(cache, "requests", self._size)), {}
        for counter, (at, ring) in self._offsets.items():
            recent = [numbers[ring:][: min(_RECENT, int(numbers[at + _TIMED]))] for numbers in workers]
            if any(map(len, recent)):
                result[counter] = percentiles(np.concatenate(recent))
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
