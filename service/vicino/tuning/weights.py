"""Learning one weight for each block, so that a point's neighbours predict its answer.

This is neighbourhood components analysis with a diagonal matrix: each anchor is predicted by its neighbours under
`gaussian` weights, which makes the loss smooth. A round finds the anchors' candidates under the present weights, and
then descends on those pairs alone, so its cost does not grow with the square of the points.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from vicino.arrays import Floats, row_slices
from vicino.metrics import METRICS
from vicino.tuning.blocks import Blocks
from vicino.tuning.budget import Budget
from vicino.tuning.examples import Examples, Nearest

_ROUNDS, _STEPS, _CANDIDATES = 3, 12, 48
# Candidates hold only near the weights that found them, so a round may move a weight's logarithm no farther than this.
_REACH = 2.5
# The pull of each weight's logarithm back to its start, beside a loss of about 1 an anchor. It matters on small tables.
_PULL = 2.0
# These keep one mislabelled point from deciding the weights, and round off the absolute error's corner.
_LEAST_PROBABILITY, _CORNER = 0.02, 0.1


class _Pairs(NamedTuple):
    """`gaps` is (anchors x candidates, blocks) of squared distances, and `answers` (anchors, candidates).

    An answer is 1 where the candidate has the anchor's label, or the error of taking its target for the anchor's.
    """

    gaps: Floats
    answers: Floats


def _pairs(examples: Examples, blocks: Blocks, weights: Floats, seed: int, budget: Budget) -> _Pairs:
    gaps, answers, truth = [], [], examples.truth
    membership = (blocks.owners[:, None] == np.arange(len(weights))).astype(np.float32)
    for fold, anchors in enumerate(examples.anchors(budget.anchors, seed)):
        columns = blocks.columns(fold, blocks.usable)
        vectors = blocks.weighted(columns, weights)
        rows = Nearest.of(vectors, METRICS["euclidean"], anchors, _CANDIDATES, budget.checkpoint).rows
        for run in row_slices(len(anchors), rows.shape[1] * columns.shape[1]):
            squares = np.square(columns[rows[run]] - columns[anchors[run], None])
            gaps.append(squares.reshape(-1, columns.shape[1]) @ membership)
        answers.append(truth[rows] == truth[anchors, None] if examples.classes else truth[rows] - truth[anchors, None])
    joined = np.vstack(answers)
    if not examples.classes:
        joined = joined / (np.abs(joined.mean(axis=1)).mean() or 1.0)
    return _Pairs(np.vstack(gaps), joined.astype(np.float32))


def _losses(guesses: Floats, classifies: bool, squared: bool) -> tuple[Floats, Floats]:
    """Each anchor's loss and its slope, from the probability of its own label or the error of its predicted target."""
    if classifies:
        return -2 * np.log(guesses + _LEAST_PROBABILITY), -2 / (guesses + _LEAST_PROBABILITY)
    if squared:
        return np.square(guesses) / 2, guesses
    lengths = np.hypot(guesses, _CORNER)
    return lengths, guesses / lengths


def learn_weights(examples: Examples, blocks: Blocks, squared: bool, budget: Budget) -> Floats:
    """`squared` asks for a low squared error of the targets, and not a low absolute one."""
    logs = first = np.log(blocks.first_weights)

    def objective(trial: Floats, pairs: _Pairs) -> tuple[float, Floats]:
        weights, anchors = np.exp(trial), len(pairs.answers)
        squares = (pairs.gaps @ weights.astype(np.float32)).reshape(pairs.answers.shape)
        # Smaller shares would be denormal numbers, which are slow and change nothing.
        shares = np.exp(np.maximum(squares.min(axis=1, keepdims=True) - squares, -40))
        shares /= shares.sum(axis=1, keepdims=True)
        guesses = (shares * pairs.answers).sum(axis=1)
        losses, slopes = _losses(guesses, bool(examples.classes), squared)
        by_pair = slopes[:, None] * shares * (guesses[:, None] - pairs.answers)
        loss = losses.sum(dtype=np.float64) + _PULL / 2 * np.square(trial - first).sum()
        return float(loss) / anchors, (weights * (by_pair.ravel() @ pairs.gaps) + _PULL * (trial - first)) / anchors

    def stop_when_late(_: Any) -> None:
        if budget.learning_must_end():
            raise StopIteration

    for seed in range(_ROUNDS):
        if budget.learning_must_end():
            break
        logs = minimize(
            objective,
            logs,
            (_pairs(examples, blocks, np.exp(logs), seed, budget),),
            method="L-BFGS-B",
            jac=True,
            bounds=np.column_stack([logs - _REACH, logs + _REACH]),
            callback=stop_when_late,
            options={"maxiter": _STEPS},
        ).x
    return np.asarray(np.exp(logs))
