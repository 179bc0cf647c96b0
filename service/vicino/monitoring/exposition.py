"""Every dataset's figures in Prometheus's text format.

The lines are written here because prometheus_client validates and escapes each label of each sample, which was most
of a scrape's time. No label needs that: they are operations, statuses and dataset names, which have a fixed alphabet.
"""

from itertools import accumulate

from vicino.builds.status import build_status
from vicino.catalog.state import State
from vicino.monitoring.counters import BUCKET_SECONDS, Refusals, RequestCounters, Totals
from vicino.monitoring.live_recall import live_recall
from vicino.snapshot.memory import memory_bytes
from vicino.snapshot.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=1.0.0; charset=utf-8"
_BOUNDS = [*map(str, BUCKET_SECONDS), "+Inf"]
_FAMILIES = {
    "version": ("gauge", "The store version that answers here."),
    "store_up": ("gauge", "1 while the store can be read."),
    "http_errors_total": ("counter", "Error replies on any route."),
    "requests_total": ("counter", "Requests, failed ones included."),
    "request_errors_total": ("counter", "Requests that got an error."),
    "request_seconds": ("histogram", "Time to answer a request that succeeded."),
    "points": ("gauge", "Points in the dataset."),
    "memory_bytes": ("gauge", "Size of the arrays that queries read."),
    "status": ("gauge", "1 for the dataset's present status."),
    "shard_up": ("gauge", "1 while the shard can answer."),
    "shard_points": ("gauge", "Points that the shard holds."),
    "shard_memory_bytes": ("gauge", "Size of the arrays that the shard's node holds for it."),
    "live_recall": ("gauge", "Recall of recent real queries, replayed against exact search."),
    "live_recall_low": ("gauge", "The lower end of its 95% interval."),
    "live_recall_high": ("gauge", "The upper end of its 95% interval."),
    "live_recall_queries": ("gauge", "How many queries it comes from."),
    "effort_factor": ("gauge", "How many times the calibrated ef it takes to hold the target."),
    "target_recall": ("gauge", "The dataset's own target."),
    "live_recall_at_target_high": ("gauge", "The interval's upper end for the queries that aimed at that target."),
}


class _Page:
    """Samples may come in any order, and are grouped by family as the format demands."""

    def __init__(self) -> None:
        self._lines = {
            family: [f"# HELP vicino_{family} {meaning}\n# TYPE vicino_{family} {kind}\n"]
            for family, (kind, meaning) in _FAMILIES.items()
        }

    def add(self, family: str, labels: str, value: float | None, suffix: str = "") -> None:
        if value is not None:
            self._lines[family].append(f"vicino_{family}{suffix}{labels} {float(value)}\n")

    def text(self) -> bytes:
        return "".join(map("".join, self._lines.values())).encode()


def _add_requests(page: _Page, name: str, operation: str, total: Totals) -> None:
    labels = f'{{dataset="{name}",operation="{operation}"}}'
    page.add("requests_total", labels, total.timed + total.errors)
    page.add("request_errors_total", labels, total.errors)
    counts = list(accumulate(total.buckets))
    for bound, count in zip(_BOUNDS, counts, strict=True):
        page.add("request_seconds", f'{{dataset="{name}",le="{bound}",operation="{operation}"}}', count, "_bucket")
    page.add("request_seconds", labels, counts[-1], "_count")
    page.add("request_seconds", labels, total.seconds, "_sum")


def _add_dataset(page: _Page, name: str, snapshot: Snapshot) -> None:
    labels, present = f'{{dataset="{name}"}}', build_status(snapshot).status
    page.add("points", labels, snapshot.table.count)
    page.add("memory_bytes", labels, memory_bytes(snapshot))
    for status in ("ready", "building", "failed"):
        page.add("status", f'{{dataset="{name}",status="{status}"}}', status == present)
    for shard in snapshot.shard_infos:
        of_shard = f'{{dataset="{name}",of="{shard.of}",shard="{shard.shard}"}}'
        page.add("shard_up", of_shard, shard.state == "serving")
        page.add("shard_points", of_shard, shard.points)
        page.add("shard_memory_bytes", of_shard, shard.memory_bytes)
    if live := live_recall(snapshot):
        page.add("live_recall", labels, live.recall)
        page.add("live_recall_low", labels, live.recall_ci[0])
        page.add("live_recall_high", labels, live.recall_ci[1])
        page.add("live_recall_queries", labels, live.queries)
        page.add("effort_factor", labels, live.effort_factor)
        page.add("target_recall", labels, live.target_recall)
        page.add("live_recall_at_target_high", labels, live.at_target.recall_ci[1] if live.at_target else None)


def metrics_text(state: State, counters: RequestCounters, refusals: Refusals, store_is_up: bool) -> bytes:
    page = _Page()
    page.add("version", "", state.stamp.version)
    page.add("store_up", "", store_is_up)
    for status, count in refusals.totals().items():
        page.add("http_errors_total", f'{{status="{status}"}}', count)
    for name, snapshot in state.snapshots.items():
        _add_dataset(page, name, snapshot)
        for operation, total in counters.totals(snapshot.cache.path).items():
            _add_requests(page, name, operation, total)
    return page.text()
