"""How hard a request's search tries: as it asks, or as its dataset's settings and live recall say."""

from vicino.indexes.base import EXACT, Drift, SearchTarget
from vicino.messages.queries import SearchOptions
from vicino.snapshot.snapshot import Snapshot


def asked_target(snapshot: Snapshot, options: SearchOptions) -> SearchTarget:
    """The request's own effort, or else the dataset's."""
    if options.exact or snapshot.only_scans:
        return EXACT
    if (effort := options.effort or options.ef_search) or options.target_recall:
        return SearchTarget(effort, options.target_recall)
    return SearchTarget(*snapshot.settings.index.default_target())


def target_for(snapshot: Snapshot, options: SearchOptions) -> SearchTarget:
    """The asked target, with more effort while live recall shows that the calibration falls short."""
    target, drift = asked_target(snapshot, options), snapshot.live_queries.drift
    if drift is None or target == EXACT:
        return target
    # The recall that was seen is that of queries at the dataset's own target, and says nothing of others.
    is_default = target == SearchTarget(*snapshot.settings.index.default_target())
    return target._replace(drift=drift if is_default else Drift(drift.factor))
