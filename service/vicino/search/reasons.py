"""Which features make a neighbour near."""

import numpy as np

from vicino.arrays import Floats
from vicino.snapshot.points import Rendered, check_returned_values
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps

_USUAL_POINTS, _MOST_REASONS, _ROW_NANOSECONDS = 200, 5, 5


def _largest(snapshot: Snapshot, figures: Floats) -> dict[str, float]:
    columns = np.argsort(-figures, kind="stable")[:_MOST_REASONS].tolist()
    return {str(snapshot.settings.name_of(column)): float(figures[column]) for column in columns if figures[column] > 0}


def add_reasons(snapshot: Snapshot, query: Floats, neighbors: list[Rendered]) -> Steps[None]:
    """Give each neighbour of one raw row its `reasons` and `differences`.

    A small difference in a feature is no reason if every point has one as small, or if the feature hardly counts. So a
    feature's part of the distance to the neighbour is set against its part of the distance to a usual point.
    """
    if not neighbors:
        return
    check_returned_values(snapshot, len(neighbors))
    table, transform = snapshot.table, snapshot.searched().space.transform
    yield table.count * _ROW_NANOSECONDS + (len(neighbors) + _USUAL_POINTS) * transform.shares_nanoseconds
    usual_rows = np.sort(np.random.default_rng(0).choice(table.rows_in(table.live), _USUAL_POINTS))
    raw = snapshot.segment_set.raw(np.append(usual_rows, table.find([each["id"] for each in neighbors])))
    usual, own = np.split(transform.shares(np.broadcast_to(query, raw.shape), raw), [_USUAL_POINTS])
    usual = usual.mean(axis=0)
    for neighbor, parts in zip(neighbors, own, strict=True):
        neighbor["reasons"] = _largest(snapshot, (usual - parts) / (usual.sum() or 1))
        neighbor["differences"] = _largest(snapshot, parts / (parts.sum() or 1))
