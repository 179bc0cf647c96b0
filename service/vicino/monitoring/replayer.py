"""The thread that replays sampled queries against exact search, within its share of a core."""

import logging
import threading
import time

from vicino.catalog.catalog import Catalog
from vicino.indexes.base import EXACT, Drift, SearchTarget
from vicino.monitoring.live_recall import EffortFactor, Ledger, Replayed, effort_of, steer, target_of
from vicino.monitoring.recall import recalls_of
from vicino.search.executor import nearest
from vicino.search.neighbors import selection_for
from vicino.search.query_vectors import QueryVectors
from vicino.search.targets import asked_target
from vicino.snapshot.live_queries import LiveQueries, SampledQuery
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import finish

_log = logging.getLogger(__name__)

_ROUND_SECONDS, _SAMPLES_A_ROUND = 0.1, 32


def _replay(snapshot: Snapshot, sample: SampledQuery, effort: EffortFactor) -> Replayed | None:
    """A search is deterministic, so it is run again, not kept. None when nothing is left to compare."""
    selection = selection_for(snapshot, sample.need, sample.options)
    own_rows = None if sample.own_id is None else snapshot.table.find([sample.own_id])
    if selection.count <= (own_rows is not None):
        return None
    query, target = QueryVectors.from_raw(snapshot, sample.raw).vectors, asked_target(snapshot, sample.options)
    truth = finish(nearest(selection, query, sample.k, EXACT, own_rows)).distances

    def recall_at(factor: int) -> float:
        raised = target._replace(drift=Drift(factor)) if factor > 1 else target
        return float(recalls_of(finish(nearest(selection, query, sample.k, raised, own_rows)).distances, truth)[0])

    at_target = target != EXACT and target == SearchTarget(None, target_of(snapshot))
    replayed = Replayed(effort.key, effort.era if at_target else -1, sample.k, recall_at(effort.factor))
    if at_target and effort.factor > 1:
        return replayed._replace(at_half_effort=recall_at(effort.factor // 2))
    return replayed


class Replayer:
    def __init__(self, catalog: Catalog, share: float) -> None:
        self._catalog, self._share = catalog, share
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self._watched: dict[str, tuple[str, LiveQueries]] = {}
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
            for uid, (name, live) in self._approximate_datasets().items():
                try:
                    self._serve(uid, name, live)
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

    def _approximate_datasets(self) -> dict[str, tuple[str, LiveQueries]]:
        """By uid. A dataset that is no longer among them is forgotten, and its queries are no longer sampled."""
        watched = {
            snapshot.head.uid: (name, snapshot.live_queries)
            for name, snapshot in self._catalog.state.snapshots.items()
            if snapshot.segment_set.is_approximate
        }
        for uid in self._watched.keys() - watched:
            self._watched[uid][1].reset()
            self._ledgers.pop(uid, None)
            self._efforts.pop(uid, None)
        self._watched = watched
        return watched

    def _step(self, uid: str, name: str, sample: SampledQuery | None) -> None:
        """Replay one sample, or without one take up the shared effort. No snapshot outlives the call."""
        snapshot = self._catalog.state.snapshots.get(name)
        if snapshot is None or snapshot.head.uid != uid:
            return
        effort = effort_of(snapshot)
        if sample is None:
            if effort != self._efforts.get(uid) or effort.factor > 1:
                effort, recall = steer(snapshot, self._catalog.folder)
                self._efforts[uid] = effort
                snapshot.live_queries.drift = Drift(effort.factor, recall) if effort.factor > 1 else None
        elif replayed := _replay(snapshot, sample, effort):
            if uid not in self._ledgers:
                self._ledgers[uid] = Ledger(snapshot.cache.path)
            self._ledgers[uid].add(replayed)
            self._efforts.pop(uid, None)

    def _serve(self, uid: str, name: str, live: LiveQueries) -> None:
        live.room = 0
        while live.pending and not self._stopped.is_set():
            self._step(uid, name, live.pending.popleft())
            self._rest()
        live.room = _SAMPLES_A_ROUND
        self._step(uid, name, None)
