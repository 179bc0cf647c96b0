"""The thread that replays sampled queries against exact search, within its share of a core."""

import logging
import threading
import time

from vicino.catalog.catalog import Catalog
from vicino.indexes.planner import EXACT, SearchTarget
from vicino.monitoring.live_recall import EffortFactor, Ledger, Replayed, effort_of, steer, target_of
from vicino.monitoring.recall import queries_from, recalls_of
from vicino.search.executor import asked_aim, drifted, nearest
from vicino.search.neighbors import selection_for
from vicino.search.sampler import WATCHES, QuerySampler, Sample
from vicino.snapshot.budget import UNLIMITED
from vicino.snapshot.snapshot import Snapshot

_log = logging.getLogger(__name__)

_ROUND_SECONDS, _SAMPLES_A_ROUND = 0.1, 32


def _replay(snapshot: Snapshot, sample: Sample, effort: EffortFactor) -> Replayed | None:
    """A search is deterministic, so it is run again, not kept. None when nothing is left to compare."""
    selection = selection_for(snapshot, sample.need, sample.options, UNLIMITED)
    own_rows = None if sample.own_id is None else snapshot.table.find([sample.own_id])
    if selection.count <= (own_rows is not None):
        return None
    query, aim = queries_from(snapshot, sample.raw).vectors, asked_aim(snapshot, sample.options)
    truth = nearest(selection, query, sample.k, EXACT, own_rows=own_rows).distances

    def recall_at(factor: int) -> float:
        found = nearest(selection, query, sample.k, drifted(aim, factor), own_rows=own_rows)
        return float(recalls_of(found.distances, truth)[0])

    at_target = aim != EXACT and aim == SearchTarget(None, target_of(snapshot))
    replayed = Replayed(effort.key, effort.era if at_target else -1, sample.k, recall_at(effort.factor))
    if at_target and effort.factor > 1:
        return replayed._replace(at_half_effort=recall_at(effort.factor // 2))
    return replayed


class Replayer:
    def __init__(self, catalog: Catalog, share: float) -> None:
        self._catalog, self._share = catalog, share
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self._ledgers: dict[str, Ledger] = {}
        # Dropped whenever there is a new replay to steer by.
        self._efforts: dict[str, EffortFactor] = {}
        self._paid_seconds = 0.0

    def start(self) -> None:
        if self._share:
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        last_problem = None
        while not self._stopped.wait(_ROUND_SECONDS):
            for uid, name in self._watch_graphs().items():
                try:
                    self._serve(uid, name)
                except Exception as error:
                    if str(error) != last_problem:
                        _log.warning("live recall of %s is held up: %s", name, error)
                    last_problem = str(error)
            self._rest()

    def _rest(self) -> None:
        """Sleep off all the CPU time that this thread has used since it last did."""
        spent = time.thread_time() - self._paid_seconds
        self._paid_seconds += spent
        self._stopped.wait(min(spent * (1 / self._share - 1), threading.TIMEOUT_MAX))

    def _watch_graphs(self) -> dict[str, str]:
        names = {
            snapshot.head.uid: name
            for name, snapshot in self._catalog.state.snapshots.items()
            if any(segment.data.index.kind == "hnsw" for segment in snapshot.segment_set.segments)
        }
        for uid in WATCHES.keys() - names:
            del WATCHES[uid]
            self._ledgers.pop(uid, None)
            self._efforts.pop(uid, None)
        for uid in names.keys() - WATCHES.keys():
            WATCHES[uid] = QuerySampler()
        return names

    def _step(self, uid: str, name: str, sample: Sample | None) -> None:
        """Replay one sample, or without one take up the shared effort. No snapshot outlives the call."""
        snapshot, watch = self._catalog.state.snapshots.get(name), WATCHES[uid]
        if snapshot is None or snapshot.head.uid != uid:
            return
        effort = effort_of(snapshot)
        if sample is None:
            if effort != self._efforts.get(uid) or effort.factor > 1:
                self._efforts[uid], watch.recall = steer(snapshot, self._catalog.folder)
                watch.factor = self._efforts[uid].factor
        elif replayed := _replay(snapshot, sample, effort):
            if uid not in self._ledgers:
                self._ledgers[uid] = Ledger(snapshot.cache.path)
            self._ledgers[uid].add(replayed)
            self._efforts.pop(uid, None)

    def _serve(self, uid: str, name: str) -> None:
        watch = WATCHES[uid]
        watch.room = 0
        while watch.pending and not self._stopped.is_set():
            self._step(uid, name, watch.pending.popleft())
            self._rest()
        watch.room = _SAMPLES_A_ROUND
        self._step(uid, name, None)
