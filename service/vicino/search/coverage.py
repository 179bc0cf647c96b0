"""Label sets and intervals that hold the true answer as often as was asked, by split conformal prediction.

Stored points are predicted from the other points, and each true answer is given a strangeness. A new point's answer is
no more likely than theirs to be among the strangest, so a quantile of them bounds which answers are worth listing.
"""

import math
from typing import NamedTuple

import numpy as np
import orjson
import xxhash

from vicino.arrays import Array, Floats, Ints, row_slices
from vicino.errors import InvalidError
from vicino.messages.queries import RegressOptions
from vicino.search.executor import nearest, search_leave_one_out
from vicino.search.held_out import is_held_out
from vicino.search.neighbors import Neighborhoods, score_of, selection_for, voters_of
from vicino.search.query_vectors import QueryVectors, vectors_nanoseconds
from vicino.search.targets import asked_target, target_for
from vicino.search.tasks import AnswerField
from vicino.search.votes import Voters, even_bounds
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps

# With this many points, the coverage that is reached has a standard deviation of at most 0.008.
_MOST_POINTS = 4_000
# A few voters say little of the labels that they lack or of the targets' spread, so at least this many are looked at.
_LEAST_DEPTH = 32
_RENEWED_AFTER_SHARE, _KEPT_CALIBRATIONS = 0.02, 16
# Of the mean error. It keeps neighbours that all agree from giving an interval with no width.
_LEAST_SPREAD = 0.1
# Four figures of this many bits make up a label's strangeness, in one integer.
_BITS = 15
_VALUES_A_RUN, _VALUE_NANOSECONDS, _ROW_NANOSECONDS = 1 << 16, 100, 300


class _Surroundings(NamedTuple):
    """Some queries' neighbours. `distances` and `answers` are (queries, depth), and `voters` weighs the first `k`."""

    queries: QueryVectors
    distances: Floats
    answers: Array
    voters: Voters
    k: int


class _Calibration(NamedTuple):
    """`strangeness` is sorted. `basis` and `counts` tell when it is out of date."""

    strangeness: Array
    least_spread: float
    basis: tuple[object, ...]
    counts: Ints

    def bound(self, coverage: float) -> Array:
        rank = max(1, math.ceil(round((len(self.strangeness) + 1) * coverage, 9)))
        if rank > len(self.strangeness):
            needed = max(1, math.ceil(round(coverage / (1 - coverage), 9)))
            raise InvalidError(
                f"coverage: {coverage} needs {needed} held-out points to "
                f"calibrate on, and there are {len(self.strangeness)}; ask for less, or add points"
            )
        return np.asarray(self.strangeness[rank - 1])


def _answers(snapshot: Snapshot, field: AnswerField, rows: Ints) -> Array:
    """Targets, or positions among the sorted labels."""
    log = snapshot.table.log
    if field == "target":
        return np.asarray(log.targets.values[log.records_of(rows.ravel())].reshape(rows.shape))
    code_of = {label: code for code, label in enumerate(snapshot.class_counts)}
    return np.reshape([code_of[label] for label in log.labels.values[log.records_of(rows.ravel())]], rows.shape)


def _depth(snapshot: Snapshot, options: RegressOptions) -> int:
    return max(options.k or snapshot.settings.defaults.k, _LEAST_DEPTH)


def _runs(snapshot: Snapshot, field: AnswerField, count: int, options: RegressOptions) -> list[slice]:
    classes = len(snapshot.class_counts) if field == "label" else 0
    return row_slices(count, _depth(snapshot, options) + classes, _VALUES_A_RUN)


def _surroundings(
    snapshot: Snapshot, field: AnswerField, queries: QueryVectors, options: RegressOptions
) -> Steps[_Surroundings]:
    selection, target = selection_for(snapshot, field, options), target_for(snapshot, options)
    if selection.count < 2:
        raise InvalidError(f"coverage: needs points with a {field} to calibrate on, and {selection.count} qualify")
    depth = min(_depth(snapshot, options), selection.count - 1)
    searched = queries.searched(options.fusion)
    if queries.own_rows is None:
        hits = yield from nearest(selection, searched, depth, target)
    else:
        hits = yield from search_leave_one_out(selection, searched, depth, target, queries.own_rows)
    yield hits.rows.size * _VALUE_NANOSECONDS
    k = min(options.k or snapshot.settings.defaults.k, depth)
    bounds, score = even_bounds(len(hits.rows), k), score_of(snapshot, searched)
    first = Neighborhoods(hits.rows[:, :k].ravel(), hits.distances[:, :k].ravel(), bounds, [], score)
    answers = _answers(snapshot, field, hits.rows)
    return _Surroundings(queries, hits.distances, answers, voters_of(snapshot, first, options), k)


def _label_strangeness(around: _Surroundings, classes: int) -> Ints:
    """(queries, classes). The smaller a label's share of the vote, the stranger it is.

    Shares tie often, and a bound that falls on a tie would cover too much. So a tie is settled by the label's share of
    all the neighbours that were looked at, then by how much farther its nearest point is than any other label's, and
    last by a hash of the query.
    """
    shares = around.voters.probabilities(around.answers[:, : around.k].ravel(), classes)
    evenly = Voters.weighted(around.distances.ravel(), even_bounds(*around.distances.shape), "uniform")
    wider_shares = evenly.probabilities(around.answers.ravel(), classes)
    # One further column, so that even a lone label has a rival. What was not found is as far as the last that was.
    own = around.distances[:, -1:].repeat(classes + 1, axis=1)
    np.minimum.at(own, (np.arange(len(own))[:, None], around.answers), around.distances)
    best, second = np.partition(own, 1, axis=1)[:, :2].T[:, :, None]
    own, rival = own[:, :-1], np.where(own[:, :-1] == best, second, best)
    margins = (1 + (own - rival) / np.maximum(np.abs(own) + np.abs(rival), np.finfo(np.float64).tiny)) / 2
    strangeness = np.zeros(shares.shape, np.int64)
    for part in (1 - shares, 1 - wider_shares, margins):
        strangeness = (strangeness | np.rint(part * (2**_BITS - 1)).astype(np.int64)) << _BITS
    hashes = np.array([xxhash.xxh3_64_intdigest(row.tobytes()) for row in around.queries.raw], np.uint64)
    if around.queries.sparse is not None:
        hashes += around.queries.sparse.fingerprints()
    return np.asarray(strangeness | (hashes % 2**_BITS).astype(np.int64)[:, None])


def _values_and_spreads(around: _Surroundings) -> tuple[Floats, Floats]:
    values = around.voters.means(around.answers[:, : around.k].ravel())[0][0]
    return values, np.abs(around.answers - values[:, None]).mean(axis=1)


def _calibration_rows(snapshot: Snapshot, field: AnswerField, options: RegressOptions) -> Ints:
    rows = snapshot.table.rows_in(snapshot.select(field, options.filter).bits)
    # A tuned space suits the points that it was learnt from better than it will suit new ones.
    if snapshot.settings.tuned:
        rows = rows[is_held_out(snapshot, rows)]
    return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _MOST_POINTS), replace=False))


def _measure(
    snapshot: Snapshot, field: AnswerField, like: QueryVectors, options: RegressOptions
) -> Steps[tuple[Array, float]]:
    """The sorted strangeness of the true answers of stored points, and the least spread."""
    yield snapshot.table.count * _ROW_NANOSECONDS
    rows = _calibration_rows(snapshot, field, options)
    parts: list[Array] = [np.empty(0, np.int64)]
    spreads: list[Floats] = []
    for run in _runs(snapshot, field, len(rows), options):
        yield vectors_nanoseconds(snapshot, len(rows[run]))
        stored = QueryVectors.stored(snapshot, rows[run]).with_parts_of(like)
        around = yield from _surroundings(snapshot, field, stored, options)
        truth = _answers(snapshot, field, rows[run])
        if field == "label":
            parts.append(_label_strangeness(around, len(snapshot.class_counts))[np.arange(len(truth)), truth])
        else:
            values, spread = _values_and_spreads(around)
            parts.append(np.abs(values - truth))
            spreads.append(spread)
    measured = np.concatenate(parts)
    if field == "label" or not measured.any():
        return np.sort(measured), 0.0
    least_spread = _LEAST_SPREAD * float(measured.mean())
    return np.sort(measured / (np.concatenate(spreads) + least_spread)), least_spread


def _calibration(
    snapshot: Snapshot, field: AnswerField, like: QueryVectors, options: RegressOptions
) -> Steps[_Calibration]:
    """One is kept for each way of asking, until the settings change or writes have touched enough of the points."""
    if options.radius is not None:
        raise InvalidError("coverage: goes with k, and not with a radius")
    if field == "label":
        yield snapshot.class_counts_nanoseconds
    table, kept = snapshot.table, snapshot.coverage_calibrations
    ranking = type(like.searched(options.fusion)), options.fusion
    key = (field, ranking, options.k, options.weights, orjson.dumps(options.filter), asked_target(snapshot, options))
    basis = (snapshot.settings, snapshot.fit_policy.writes_move_space or snapshot.searched().space.key)
    # An insert or an upsert raises the last seq, a delete lowers the count, and a patch lengthens the log.
    counts = np.array([table.seqs.values[-1:].sum(), table.count, len(table.log)])
    known: _Calibration | None = kept.get(key)
    tolerated = _RENEWED_AFTER_SHARE * snapshot.select(field, options.filter).count
    if known is None or known.basis != basis or np.abs(counts - known.counts).max() > tolerated:
        measured = yield from _measure(snapshot, field, like, options.model_copy(update={"exclude": None}))
        known = _Calibration(*measured, basis, counts)
        if len(kept) >= _KEPT_CALIBRATIONS:
            kept.clear()
        kept[key] = known
    return known


def add_label_sets(
    snapshot: Snapshot, queries: QueryVectors, options: RegressOptions, coverage: float, answers: list[Rendered]
) -> Steps[None]:
    """Put `labels` into each answer, the least strange first."""
    bound, classes = (
        (yield from _calibration(snapshot, "label", queries, options)).bound(coverage),
        list(snapshot.class_counts),
    )
    for run in _runs(snapshot, "label", len(answers), options):
        around = yield from _surroundings(snapshot, "label", queries.some(run), options)
        strangeness = _label_strangeness(around, len(classes))
        orders, sizes = strangeness.argsort(axis=1, kind="stable"), (strangeness <= bound).sum(axis=1)
        for answer, order, size in zip(answers[run], orders, sizes, strict=True):
            answer["labels"] = [classes[code] for code in order[:size]]


def add_intervals(
    snapshot: Snapshot, queries: QueryVectors, options: RegressOptions, coverage: float, answers: list[Rendered]
) -> Steps[None]:
    """Put `interval` into each answer. It is wide where the neighbours disagree."""
    calibration = yield from _calibration(snapshot, "target", queries, options)
    bound = calibration.bound(coverage)
    for run in _runs(snapshot, "target", len(answers), options):
        _, spreads = _values_and_spreads((yield from _surroundings(snapshot, "target", queries.some(run), options)))
        for answer, reach in zip(answers[run], (bound * (spreads + calibration.least_spread)).tolist(), strict=True):
            answer["interval"] = [answer["value"] - reach, answer["value"] + reach]
