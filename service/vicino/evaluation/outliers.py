"""Scoring points by how far their neighbours are."""

import numpy as np

from vicino.arrays import Floats, row_slices
from vicino.errors import InvalidError
from vicino.evaluation.samples import at_most
from vicino.evaluation.surveys import blind_spots, neighbors_of_rows
from vicino.messages.oddities import Outlier, Outliers, OutliersRequest
from vicino.messages.queries import SearchOptions
from vicino.search.executor import nearest
from vicino.search.query_vectors import batch_of
from vicino.search.targets import target_for
from vicino.snapshot.selection import Selection
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Checkpoint, finish

# New points are ranked among a sample of the stored ones, so that their cost does not grow with the dataset.
_RANKED_AMONG = 500


def _scores_of_given(
    snapshot: Snapshot, selection: Selection, request: OutliersRequest, k: int, checkpoint: Checkpoint
) -> Floats:
    field = "features" if request.vectors is None else "vectors"
    sparse_field = "sparse" if request.texts is None else "texts"
    given = batch_of(snapshot, getattr(request, field), field, getattr(request, sparse_field), sparse_field)
    if given.sparse is not None and snapshot.settings.dim:
        raise InvalidError(
            f"{sparse_field}: the points have a dense part, which outliers go by; give vectors or features"
        )
    vectors = given.dense_first
    target, scores = target_for(snapshot, SearchOptions(exact=request.exact)), np.empty(len(vectors))
    for run in row_slices(len(vectors), k):
        scores[run] = finish(nearest(selection, vectors[run], k, target), checkpoint).distances.mean(axis=1)
    return scores


def outliers_of(snapshot: Snapshot, request: OutliersRequest, checkpoint: Checkpoint) -> Outliers:
    selection = snapshot.select(None, request.filter)
    if selection.count < 2:
        raise InvalidError(f"outliers need at least 2 points to compare with, and {selection.count} qualify")
    k, of_stored = min(request.k, selection.count - 1), not request.inputs
    given = None if of_stored else _scores_of_given(snapshot, selection, request, k, checkpoint)
    rows = at_most(snapshot.table.rows_in(selection.bits), selection.count if of_stored else _RANKED_AMONG)
    found = neighbors_of_rows(snapshot, selection, rows, k, request.exact, checkpoint)
    stored = np.concatenate([hits.distances.mean(axis=1) for _, hits in found])
    strangest = np.argsort(-stored, kind="stable")[: request.limit]
    scores = stored[strangest] if given is None else given
    ids = snapshot.table.ids.of_rows(rows[strangest]) if given is None else [None] * len(given)
    percentiles = 100 * np.sort(stored).searchsorted(scores) / len(stored)
    listed = zip(ids, scores.tolist(), percentiles.tolist(), strict=True)
    return Outliers(
        results=[Outlier(id=point_id, score=score, percentile=percentile) for point_id, score, percentile in listed],
        median=float(np.median(stored)),
        warnings=blind_spots(snapshot),
    )
