"""The thread that replays sampled queries against exact search, within its share of a core."""

import logging
import threading
import time
from dataclasses import dataclass
from functools import partial

from vicino.catalog.agenda import Agenda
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
    query, target = (
        QueryVectors.from_raw(snapshot, sample.raw, sample.sparse).vectors,
        asked_target(snapshot, sample.options),
    )
    truth = finish(nearest(selection, query, sample.k, EXACT, own_rows)).distances

    def recall_at(factor: int) -> float:
        raised = target._replace(drift=Drift(factor)) if factor > 1 else target
        return float(recalls_of(finish(nearest(selection, query, sample.k, raised, own_rows)).distances, truth)[0])

    at_target = target != EXACT and target == SearchTarget(None, target_of(snapshot))
    replayed = Replayed(effort.key, effort.era if at_target else -1, sample.k, recall_at(effort.factor))
    if at_target and effort.factor > 1:
        return replayed._replace(at_half_effort=recall_at(effort.factor // 2))
    return replayed


@dataclass
class _Watched:
    """A dataset that an approximate index serves. `effort` is dropped whenever there is a new replay to steer by."""

    name: str
    live: LiveQueries
    ledger: Ledger | None = None
    effort: EffortFactor | None = None


class Replayer:
    def __init__(self, catalog: Catalog, share: float) -> None:
        self._catalog, self._share = catalog, share
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self._agenda = Agenda[_Watched](catalog)
        # The uids of the datasets that have changed or been queried since their last turn.
        self._active: set[str] = set()
        self._paid_seconds = self._waited_seconds = 0.0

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
            self._watch_changed_datasets()
            for uid in self._active.copy():
                self._active.discard(uid)
                if watched := self._agenda.notes.get(uid):
                    try:
                        self._serve(uid, watched)
                    except Exception as error:
                        if str(error) != last_problem:
                            _log.warning("live recall of %s is held up: %s", watched.name, error)
                        last_problem = str(error)
                        self._active.add(uid)
            self._rest()

    def _rest(self) -> None:
        """Sleep off all the CPU time that this thread has used since it last did."""
        spent = time.thread_time() + self._waited_seconds - self._paid_seconds
        self._paid_seconds += spent
        self._stopped.wait(min(spent * (1 / self._share - 1), threading.TIMEOUT_MAX))

    def _watch_changed_datasets(self) -> None:
        """One that is no longer approximate is forgotten, and its queries are no longer sampled."""
        notes = self._agenda.notes
        for snapshot in self._agenda.due():
            uid, live = snapshot.head.uid, snapshot.live_queries
            if not snapshot.segment_set.is_approximate:
                if notes.pop(uid, None):
                    live.reset()
            elif uid not in notes or notes[uid].live is not live:
                notes[uid], live.on_sample = _Watched(snapshot.head.name, live), partial(self._active.add, uid)
            self._active.add(uid)
            self._agenda.settle(snapshot)

    def _step(self, uid: str, watched: _Watched, sample: SampledQuery | None) -> None:
        """Replay one sample, or without one take up the shared effort. No snapshot outlives the call."""
        snapshot = self._catalog.state.snapshots.get(watched.name)
        if snapshot is None or snapshot.head.uid != uid:
            return
        effort = effort_of(snapshot)
        if sample is None:
            if effort != watched.effort or effort.factor > 1:
                effort, recall = steer(snapshot, self._catalog.folder)
                watched.effort = effort
                watched.live.drift = Drift(effort.factor, recall) if effort.factor > 1 else None
        elif replayed := self._timed_replay(snapshot, sample, effort):
            watched.ledger, watched.effort = watched.ledger or Ledger(snapshot.cache.path), None
            watched.ledger.add(replayed)

    def _timed_replay(self, snapshot: Snapshot, sample: SampledQuery, effort: EffortFactor) -> Replayed | None:
        """Exact search of vectors on disk keeps that busy, so the wait for it is slept off like CPU time."""
        idle_before = time.perf_counter() - time.thread_time()
        replayed = _replay(snapshot, sample, effort)
        if snapshot.segment_set.may_wait:
            self._waited_seconds += max(0.0, time.perf_counter() - time.thread_time() - idle_before)
        return replayed

    def _serve(self, uid: str, watched: _Watched) -> None:
        live = watched.live
        live.room = 0
        while live.pending and not self._stopped.is_set():
            self._step(uid, watched, live.pending.popleft())
            self._rest()
        live.room = _SAMPLES_A_ROUND
        self._step(uid, watched, None)
