"""A dataset's figures, as `/stats` and `/metrics` give them."""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from vicino.builds.status import build_status
from vicino.catalog.catalog import State
from vicino.messages.quality import OperationStats, Stats
from vicino.monitoring.counters import BUCKET_SECONDS, Refusals, RequestCounters, percentiles
from vicino.monitoring.live_recall import live_recall
from vicino.snapshot.memory import memory_bytes, stored_bytes
from vicino.snapshot.snapshot import Snapshot


def stats_of(snapshot: Snapshot, counters: RequestCounters, always_listed: list[str]) -> Stats:
    operations = {
        operation: OperationStats(
            count=total.timed + total.errors,
            errors=total.errors,
            latency_ms=percentiles(total.recent) if total.timed else None,
        )
        for operation, total in counters.totals(snapshot.cache.path).items()
        if total.timed or total.errors or operation in always_listed
    }
    disk_bytes = snapshot.cache.bytes_used() + stored_bytes(snapshot)
    return Stats(
        operations=operations,
        live_recall=live_recall(snapshot),
        memory_bytes=memory_bytes(snapshot),
        disk_bytes=disk_bytes,
    )


def _request_metrics(state: State, counters: RequestCounters) -> Iterator[Metric]:
    labels = ["dataset", "operation"]
    requests = CounterMetricFamily("vicino_requests", "Requests, failed ones included.", labels=labels)
    errors = CounterMetricFamily("vicino_request_errors", "Requests that got an error.", labels=labels)
    seconds = HistogramMetricFamily("vicino_request_seconds", "Time to answer a request that succeeded.", labels=labels)
    bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
    for name, snapshot in state.snapshots.items():
        for operation, total in counters.totals(snapshot.cache.path).items():
            if total.timed or total.errors:
                requests.add_metric([name, operation], total.timed + total.errors)
                errors.add_metric([name, operation], total.errors)
                buckets = list(zip(bounds, np.cumsum(total.buckets).tolist(), strict=True))
                seconds.add_metric([name, operation], buckets, total.seconds)
    yield from (requests, errors, seconds)


def _dataset_metrics(state: State) -> Iterator[Metric]:
    points = GaugeMetricFamily("vicino_points", "Points in the dataset.", labels=["dataset"])
    memory = GaugeMetricFamily("vicino_memory_bytes", "Size of the arrays that queries read.", labels=["dataset"])
    status = GaugeMetricFamily("vicino_status", "1 for the dataset's present status.", labels=["dataset", "status"])
    for name, snapshot in state.snapshots.items():
        points.add_metric([name], snapshot.table.count)
        memory.add_metric([name], memory_bytes(snapshot))
        present = build_status(snapshot).status
        for each in ("ready", "building", "failed"):
            status.add_metric([name, each], each == present)
    yield from (points, memory, status)


def _recall_metrics(state: State) -> Iterator[Metric]:
    def gauge(name: str, meaning: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"vicino_{name}", meaning, labels=["dataset"])

    gauges = (
        gauge("live_recall", "Recall of recent real queries, replayed against exact search."),
        gauge("live_recall_low", "The lower end of its 95% interval."),
        gauge("live_recall_high", "The upper end of its 95% interval."),
        gauge("live_recall_queries", "How many queries it comes from."),
        gauge("effort_factor", "How many times the calibrated ef it takes to hold the target."),
        gauge("target_recall", "The dataset's own target."),
        gauge("live_recall_at_target_high", "The interval's upper end for the queries that aimed at that target."),
    )
    for name, snapshot in state.snapshots.items():
        if live := live_recall(snapshot):
            at_target = live.at_target.recall_ci[1] if live.at_target else None
            values = (live.recall, *live.recall_ci, live.queries, live.effort_factor, live.target_recall, at_target)
            for family, value in zip(gauges, values, strict=True):
                if value is not None:
                    family.add_metric([name], value)
    yield from gauges


class Metrics(Collector):
    def __init__(self, state: State, counters: RequestCounters, refusals: Refusals, store_is_up: bool) -> None:
        self._state, self._counters, self._refusals, self._store_is_up = state, counters, refusals, store_is_up

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("vicino_version", "The store version that answers here.", self._state.stamp.version)
        yield GaugeMetricFamily("vicino_store_up", "1 while the store can be read.", self._store_is_up)
        refusals = CounterMetricFamily("vicino_http_errors", "Error replies on any route.", labels=["status"])
        for status, count in self._refusals.totals().items():
            refusals.add_metric([str(status)], count)
        yield refusals
        yield from _request_metrics(self._state, self._counters)
        yield from _dataset_metrics(self._state)
        yield from _recall_metrics(self._state)
