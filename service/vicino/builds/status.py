"""How a dataset's build is going, as the builder tells the other workers.

The record has a fixed size and is overwritten where it lies, so that a full disk can still be reported.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from vicino.builds import merge_policy
from vicino.catalog import refit
from vicino.indexes.registry import only_scans
from vicino.messages.datasets import Status
from vicino.snapshot.sharded_set import ShardedSet
from vicino.snapshot.snapshot import Snapshot
from vicino.store.disk.manifest import Cache

_FILE, _BYTES, _ERROR_CHARACTERS = "progress", 4_096, 500


class BuildState(BaseModel):
    key: str = ""
    progress: float = 0.0
    error: str | None = None


def show(cache: Cache, key: str = "", progress: float = 0.0, error: str | None = None) -> None:
    state = BuildState(key=key, progress=progress, error=error and error[:_ERROR_CHARACTERS])
    with suppress(OSError):
        cache.path.mkdir(exist_ok=True)
        with os.fdopen(os.open(cache.path / _FILE, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(state.model_dump_json().encode().ljust(_BYTES))


def shown(cache: Cache, key: str) -> BuildState:
    """A blank state unless the record is of the work that `key` names."""
    with suppress(OSError, ValidationError):
        state = BuildState.model_validate_json((cache.path / _FILE).read_bytes())
        if state.key == key:
            return state
    return BuildState()


class BuildStatus(NamedTuple):
    status: Status
    progress: float
    error: str | None = None


def _changes_no_answer(snapshot: Snapshot) -> bool:
    """Whether a scan answers in the wanted space now, and a scan is all that the build would give."""
    searched = snapshot.searched()
    scans_now = all(segment.data.index.only_scans for segment in searched.segments)
    will_scan = only_scans(snapshot.definition.index, snapshot.table.count)
    return scans_now and will_scan and searched.space.key == snapshot.wanted_space.key


def _status_of_shards(snapshot: Snapshot, sharded: ShardedSet) -> BuildStatus:
    reports = sharded.reports
    if failed := next((report.info for report in reports if report.status == "failed"), None):
        return BuildStatus("failed", 0.0, f"{failed.name}: {failed.problem}")
    ready = sum(report.status == "ready" and report.version >= snapshot.head.defined_at for report in reports)
    # More reports than shards mean that an earlier set still serves.
    if ready == len(reports) == snapshot.settings.shards and not merge_policy.build_requested(snapshot):
        return BuildStatus("ready", 1.0)
    return BuildStatus("building", round(min(ready / len(reports), 0.99), 3))


def build_status(snapshot: Snapshot, refits: bool = True) -> BuildStatus:
    refit_due = refits and refit.is_due(snapshot)
    if isinstance(snapshot.segment_set, ShardedSet) and not refit_due:
        return _status_of_shards(snapshot, snapshot.segment_set)
    if not refit_due and not any(merge_policy.MergePolicy(snapshot).due()):
        return BuildStatus("ready", 1.0)
    state = shown(snapshot.cache, merge_policy.attempt_key(snapshot))
    if state.error:
        return BuildStatus("failed", 0.0, state.error)
    if not refit_due and not merge_policy.build_requested(snapshot) and _changes_no_answer(snapshot):
        return BuildStatus("ready", 1.0)
    return BuildStatus("building", round(state.progress, 3))


def is_built(snapshot: Snapshot) -> bool:
    """Whether nothing that was requested remains to be built, or the build has failed."""
    if len(snapshot.shard_infos) > (snapshot.settings.shards or 0):
        return build_status(snapshot).status == "failed"
    return not merge_policy.build_requested(snapshot) or build_status(snapshot).status != "building"
