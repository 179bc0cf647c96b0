"""A dataset's figures, as `/stats` gives them."""

from vicino.messages.quality import OperationStats, Stats
from vicino.monitoring.counters import RequestCounters
from vicino.monitoring.live_recall import live_recall
from vicino.snapshot.memory import memory_bytes, stored_bytes
from vicino.snapshot.snapshot import Snapshot


def stats_of(snapshot: Snapshot, counters: RequestCounters, always_listed: list[str]) -> Stats:
    totals, latencies = counters.totals(snapshot.cache.path), counters.latencies(snapshot.cache.path)
    operations = {operation: OperationStats(count=0, errors=0, latency_ms=None) for operation in always_listed}
    for operation, total in totals.items():
        operations[operation] = OperationStats(
            count=total.timed + total.errors, errors=total.errors, latency_ms=latencies.get(operation)
        )
    return Stats(
        operations=operations,
        live_recall=live_recall(snapshot),
        memory_bytes=memory_bytes(snapshot),
        disk_bytes=snapshot.cache.bytes_used() + stored_bytes(snapshot),
        shards=snapshot.shard_infos or None,
    )
