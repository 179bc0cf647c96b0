"""Grouping the points that a chain of short distances joins."""

import numpy as np

from vicino.arrays import Ints, row_slices
from vicino.errors import InvalidError
from vicino.evaluation.samples import fingerprints
from vicino.evaluation.surveys import blind_spots, neighbors_of_rows
from vicino.messages.oddities import Duplicates, DuplicatesRequest
from vicino.metrics import METRICS
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import is_distance
from vicino.steps import Checkpoint

_NEIGHBORS = 16
# Rounding leaves parallel vectors about this far apart under the cosine.
_COSINE_ROUNDING = 1e-12


def _first_copies(snapshot: Snapshot, rows: Ints, checkpoint: Checkpoint) -> Ints:
    """For each row of the table, the first of `rows` with the same searched vector, or else itself."""
    searched, prints = snapshot.searched(), np.empty(len(rows), np.uint64)
    for run in row_slices(len(rows), searched.space.transform.width or snapshot.settings.values_a_point):
        checkpoint()
        sparse = searched.sparse(rows[run]) if searched.space.settings.only_terms else None
        prints[run] = fingerprints(searched.vectors(rows[run]), sparse)
    _, firsts, copies = np.unique(prints, return_index=True, return_inverse=True)
    groups = np.arange(snapshot.table.size)
    groups[rows] = rows[firsts][copies]
    return groups


def _joined(groups: Ints, pairs: list[Ints]) -> Ints:
    """Each row's group, once the groups of each pair of rows are one. Each of `pairs` is (2, some)."""
    # Imported here, since a process that only serves has no other use for it.
    from scipy.sparse import coo_array, csgraph

    ends = groups[np.hstack(pairs)]
    links = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(len(groups), len(groups)))
    return np.asarray(csgraph.connected_components(links, directed=False)[1][groups])


def _near_groups(
    snapshot: Snapshot, distinct: Selection, groups: Ints, radius: float, exact: bool, checkpoint: Checkpoint
) -> Ints:
    def search(selection: Selection, rows: Ints) -> tuple[Ints, Ints]:
        """The pairs within the radius, and the crowded rows, which may have more neighbours within it."""
        pairs, crowded = [np.empty((2, 0), np.int64)], [rows[:0]]
        for own, hits in neighbors_of_rows(snapshot, selection, rows, _NEIGHBORS, exact, checkpoint):
            within = (hits.distances <= radius) & (hits.rows >= 0)
            pairs.append(np.array([own.repeat(within.sum(axis=1)), hits.rows[within]]))
            crowded.append(own[within.sum(axis=1) == _NEIGHBORS])
        return np.hstack(pairs), np.concatenate(crowded)

    pairs, crowded = search(distinct, snapshot.table.rows_in(distinct.bits))
    groups = _joined(groups, [pairs])
    # A crowded row's own group may hide a link to another, so it is asked again without its group.
    while len(crowded):
        again = [
            search(distinct.without(np.flatnonzero(groups == group)), crowded[groups[crowded] == group])
            for group in np.unique(groups[crowded])
        ]
        groups, crowded = _joined(groups, [each for each, _ in again]), np.concatenate([each for _, each in again])
    return groups


def duplicates_of(snapshot: Snapshot, request: DuplicatesRequest, checkpoint: Checkpoint) -> Duplicates:
    space, selection = snapshot.searched().space, snapshot.select(None, request.filter)
    name = space.ranking if space.settings.only_terms else space.settings.metric
    # Equal texts are copies under any score.
    if not is_distance(name) and (request.radius or name != "bm25"):
        raise InvalidError(f"{name} is not a distance, so no radius tells what is a copy; use cosine")
    if not selection.count:
        return Duplicates(groups=[], total=0, copies=0, warnings=[])
    rows = snapshot.table.rows_in(selection.bits)
    groups = _first_copies(snapshot, rows, checkpoint)
    if radius := max(request.radius, _COSINE_ROUNDING * (name != "bm25" and METRICS[name].unit_length)):
        # Exact copies would fill each other's neighbours, so only the first of them takes part.
        later = rows[groups[rows] != rows]
        distinct = selection.without(later) if len(later) else selection
        groups = _near_groups(snapshot, distinct, groups, radius, request.exact, checkpoint)
    _, firsts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    by_group, starts = rows[groups[rows].argsort(kind="stable")], sizes.cumsum() - sizes
    total = int((sizes > 1).sum())
    listed = np.lexsort((firsts, -sizes))[: min(total, request.limit)]
    return Duplicates(
        groups=[snapshot.table.ids.of_rows(by_group[starts[at] : starts[at] + sizes[at]]) for at in listed],
        total=total,
        copies=len(rows) - len(sizes),
        warnings=blind_spots(snapshot),
    )
