"""Running a plan on one index: on one thread, on several or on a GPU, with a scan behind any answer that is short."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from vicino import limits
from vicino.arrays import Bools, Floats, Ints, row_slices
from vicino.errors import InvalidError
from vicino.indexes.base import NO_ROWS, SCAN, Allowed, Demand, Found, Index, Plan
from vicino.indexes.device.choice import device_for
from vicino.indexes.device.scanner import DeviceScanner
from vicino.settings import usable_cores
from vicino.steps import Steps

# Starting a thread takes about a tenth of this, so less work does not get one.
_NANOSECONDS_A_THREAD = 1_000_000
# A long batch goes in steps of about this much for each thread, so that it can stop soon after its caller leaves.
_NANOSECONDS_A_STEP = 200_000_000
# A scan reads each row once for all the queries of a call, so calls with fewer would read the rows too often.
_FEWEST_QUERIES_A_STEP = 16


class Hits(NamedTuple):
    """Rows and distances, each (queries, up to k), padded with row -1 at an infinite distance.

    `scanned` marks the queries for which an approximate plan found too few, and which a scan answered instead.
    """

    rows: Ints
    distances: Floats
    plan: Plan
    scanned: Bools | None = None


def _joined(parts: list[Found]) -> Found:
    rows, distances = zip(*parts, strict=True)
    return parts[0] if len(parts) == 1 else (np.concatenate(rows), np.concatenate(distances))


def on_threads(search: Callable[[Floats], Found], queries: Floats, threads: int) -> Found:
    """The kernels release the GIL. The threads end with the call, so none is ever left to be lost in a fork."""
    first, *others = np.array_split(queries, max(1, min(threads, len(queries))))
    if not others:
        return search(first)
    with ThreadPoolExecutor(len(others), "batch") as helpers:
        pending = [helpers.submit(search, run) for run in others]
        return _joined([search(first), *(result.result() for result in pending)])


def in_steps(search: Callable[[Floats], Found], queries: Floats, each: float, threads: int | None) -> Steps[Found]:
    """`each` is the cost of one query."""
    worthwhile = min(len(queries), int(each * len(queries) / _NANOSECONDS_A_THREAD))
    # Counting the cores reads files, which can take longer than one query does.
    threads = min(threads or usable_cores(), worthwhile) if worthwhile > 1 else 1
    parts = []
    for run in row_slices(len(queries), 1, threads * max(_FEWEST_QUERIES_A_STEP, int(_NANOSECONDS_A_STEP / each))):
        yield each * (run.stop - run.start)
        parts.append(on_threads(search, queries[run], threads))
    return _joined(parts)


def scan_on_device(
    device: DeviceScanner, index: Index, queries: Floats, k: int, allowed: Allowed | None, threads: int | None
) -> Steps[Found]:
    """What `index.scan` gives. The CPU scans for the queries whose answers the device could not prove."""
    parts = []
    for run in device.runs(index, len(queries), k):
        # However quick the step may be, it can wait for the device, which the event loop must never do.
        yield _NANOSECONDS_A_STEP
        parts.append(device.scan(index, queries[run], k, allowed))
    rows, distances = _joined(parts)
    if (left := rows[:, 0] < 0).any():
        each = index.scan_plan(Demand(k, len(index.vectors if allowed is None else allowed.rows))).nanoseconds
        scan = partial(index.scan, k=k, allowed=allowed)
        rows[left], distances[left] = yield from in_steps(scan, queries[left], each, threads)
    return rows, distances


def _check_products(queries: Floats) -> None:
    """A distance between tiny vectors can be scaled into range, but their product is too small for a float64."""
    largest = np.abs(queries).max(axis=1)
    if (tiny := (largest > 0) & (largest < limits.MIN_DOT_MAGNITUDE)).any():
        raise InvalidError(
            f"a query's largest value is {largest[tiny][0]:.3g}; under dot it must be 0 or at least "
            f"{limits.MIN_DOT_MAGNITUDE:g}, or its products would round to 0; scale the vectors up"
        )


def search_index(
    index: Index,
    queries: Floats,
    demand: Demand,
    allowed: Allowed | None = None,
    hidden: Ints = NO_ROWS,
    threads: int | None = None,
) -> Steps[Hits]:
    """Plan, and then search once. Every query gets `demand.k` rows, which must not be more than are allowed.

    With `hidden` (see `Index.search`) there is room for one more, since a kind may return the hidden row itself.
    """
    if not index.metric.is_distance:
        _check_products(queries)
    plan, k = index.plan(demand), min(demand.k + 1, demand.allowed) if len(hidden) else demand.k
    search: Callable[[Floats], Found]
    if plan.strategy == SCAN:
        search = partial(index.scan, k=k, allowed=allowed)
    else:
        search = partial(index.search, k=k, allowed=allowed, plan=plan, hidden=hidden)
    cost = plan.nanoseconds * len(queries)
    if plan.strategy == SCAN and (device := device_for(index, len(queries), k, demand.allowed)):
        rows, distances = yield from scan_on_device(device, index, queries, k, allowed, threads)
    elif cost < 2 * _NANOSECONDS_A_THREAD or len(hidden):
        yield cost
        rows, distances = search(queries)
    else:
        rows, distances = yield from in_steps(search, queries, plan.nanoseconds, threads)
    last = demand.k - 1
    if plan.exact or (rows[0, last] if len(rows) == 1 else rows[:, last].min()) >= 0:
        return Hits(rows, distances, plan)
    short, scan = rows[:, last] < 0, partial(index.scan, k=k, allowed=allowed)
    rows[short], distances[short] = yield from in_steps(
        scan, queries[short], index.scan_plan(demand).nanoseconds, threads
    )
    return Hits(rows, distances, plan, short)
