"""Asking the index about many of its own points."""

from collections.abc import Iterator

from vicino.arrays import Ints, row_slices
from vicino.errors import quoted
from vicino.indexes.runner import Hits
from vicino.messages.queries import SearchOptions
from vicino.search.executor import nearest
from vicino.search.query_vectors import QueryVectors
from vicino.search.targets import target_for
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Checkpoint, finish

_VALUES_A_RUN = 1 << 18


def neighbors_of_rows(
    snapshot: Snapshot, selection: Selection, rows: Ints, k: int, exact: bool, checkpoint: Checkpoint
) -> Iterator[tuple[Ints, Hits]]:
    """Runs of the rows, each with the k nearest other selected points. A row of -1 fills up where there are fewer."""
    searched, target = snapshot.searched(), target_for(snapshot, SearchOptions(exact=exact))
    for run in row_slices(
        len(rows), k + (searched.space.transform.width or snapshot.settings.values_a_point), _VALUES_A_RUN
    ):
        vectors = QueryVectors.stored(snapshot, rows[run]).dense_first
        yield rows[run], finish(nearest(selection, vectors, k, target, rows[run]), checkpoint)


def blind_spots(snapshot: Snapshot) -> list[str]:
    """A warning where the distance overlooks what a person who reads the rows would see."""
    settings = snapshot.searched().space.settings
    off = [settings.name_of(column) for column, weight in enumerate(settings.feature_weights or ()) if not weight]
    warnings = [f"The features {quoted(off)} have the weight 0, so differences in them do not count."] if off else []
    if settings.tuned:
        warnings.append("The distance was tuned, so a difference counts by how much it bears on the prediction.")
    return warnings
