"""Live recall as all workers share it: each one's recent replays, and the effort that they call for together."""

import logging
import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from pydantic import BaseModel, ValidationError

from vicino.arrays import Floats
from vicino.messages.quality import LiveRecall, SampledRecall
from vicino.monitoring.counters import everyones_numbers, own_numbers
from vicino.monitoring.recall import interval
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.folder import DataFolder, replace_file

_log = logging.getLogger(__name__)

_WINDOW = 400
_QUERIES_TO_RAISE, _QUERIES_TO_EASE = 30, 100
_EFFORT_FILE = "tally-effort"


class Replayed(NamedTuple):
    """`era` is -1 for a query with an effort of its own. `at_half_effort` is NaN unless the effort was raised."""

    key: int
    era: int
    k: int
    recall: float
    at_half_effort: float = math.nan


_KEY, _ERA, _K, _RECALL, _AT_HALF_EFFORT, _TIME = range(6)
_WIDTH = _TIME + 1


class EffortFactor(BaseModel):
    """How many times the calibrated ef a dataset's target takes. Each change starts a new `era`."""

    key: int
    era: int = 0
    factor: int = 1


def target_of(snapshot: Snapshot) -> float | None:
    return snapshot.settings.index.default_target()[1]


def effort_of(snapshot: Snapshot) -> EffortFactor:
    """The shared factor. Its key is a hash of the settings, so that a change of those forgets what was seen before."""
    key = xxhash.xxh32_intdigest(snapshot.settings.model_dump_json(exclude={"defaults", "features"}).encode())
    try:
        effort = EffortFactor.model_validate_json((snapshot.cache.path / _EFFORT_FILE).read_bytes())
    except (OSError, ValidationError):
        return EffortFactor(key=key)
    return effort if effort.key == key else EffortFactor(key=key)


class Ledger:
    """This process's last replays on one dataset."""

    def __init__(self, cache: Path) -> None:
        self._rows = np.asarray(own_numbers(cache, "replays", _WINDOW * _WIDTH)).reshape(_WINDOW, _WIDTH)

    def add(self, replayed: Replayed) -> None:
        self._rows[self._rows[:, _TIME].argmin()] = (*replayed, time.time())


def _replays(snapshot: Snapshot) -> list[Floats]:
    return list(everyones_numbers(snapshot.cache.path, "replays", _WINDOW * _WIDTH))


def _recent(ledgers: list[Floats], effort: EffortFactor) -> Floats:
    rows: Floats = np.concatenate([np.empty(0), *ledgers]).reshape(-1, _WIDTH)
    rows = rows[(rows[:, _KEY] == effort.key) & (rows[:, _TIME] > 0)]
    newest: Floats = rows[rows[:, _TIME].argsort(kind="stable")[-_WINDOW:]]
    return newest


def _summary(rows: Floats) -> SampledRecall:
    recalls = rows[:, _RECALL]
    return SampledRecall(
        recall=float(recalls.mean()), recall_ci=interval(recalls, int(rows[:, _K].min())), queries=len(rows)
    )


def live_recall(snapshot: Snapshot) -> LiveRecall | None:
    if not (ledgers := _replays(snapshot)):
        return None
    effort = effort_of(snapshot)
    rows = _recent(ledgers, effort)
    if not len(rows):
        return None
    aimed = rows[rows[:, _ERA] == effort.era]
    return LiveRecall(
        **dict(_summary(rows)),
        target_recall=target_of(snapshot),
        at_target=_summary(aimed) if len(aimed) else None,
        effort_factor=effort.factor,
    )


def steer(snapshot: Snapshot, folder: DataFolder) -> tuple[EffortFactor, float | None]:
    """The effort from now on, and the recall seen at it.

    It doubles once the whole interval is under the target, and halves once half of it is seen to reach the target.
    """
    with folder.lock("effort"):
        effort, target, name = effort_of(snapshot), target_of(snapshot), snapshot.head.name
        rows = _recent(_replays(snapshot), effort)
        rows = rows[rows[:, _ERA] == effort.era]
        if target is None or len(rows) < _QUERIES_TO_RAISE:
            return effort, None
        seen, at_half = _summary(rows), float(rows[:, _AT_HALF_EFFORT].mean())
        if seen.recall_ci[1] < target:
            factor = effort.factor * 2
            message = "%s: live recall is %.3f, under the target of %g; raising the effort to %d times the calibrated"
            _log.warning(message, name, seen.recall, target, factor)
        elif len(rows) >= _QUERIES_TO_EASE and at_half >= target:
            factor = effort.factor // 2
            message = "%s: half the effort reaches a recall of %.3f; easing it to %d times the calibrated"
            _log.info(message, name, at_half, factor)
        else:
            return effort, round(seen.recall, 4)
        effort = EffortFactor(key=effort.key, era=effort.era + 1, factor=factor)
        replace_file(snapshot.cache.path / _EFFORT_FILE, effort.model_dump_json().encode(), durable=False)
        return effort, None
