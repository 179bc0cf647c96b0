"""An additive model: one curve for each feature, whose sum predicts the answer.

Its prediction becomes a column of the searched vectors. Neighbours alone cannot add up many weak features, since no
point is near in all of them at once. With this column, they need only correct the sum where features interact.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.special import expit

from vicino.arrays import Floats, Ints, row_slices
from vicino.features.projections import Hats, Knots
from vicino.features.times import CYCLE_SECONDS
from vicino.spec import Cycle, DatasetSettings
from vicino.steps import Checkpoint
from vicino.tuning.budget import Budget
from vicino.tuning.examples import FOLDS, Examples

USUAL_HATS, _MOST_HATS, _MOST_KNOTS, _MOST_CATEGORIES, _MOST_CLASSES = 500, 2_100, 40, 250, 32
_CYCLE_KNOTS: dict[Cycle, int] = {"day": 25, "week": 15, "year": 13}
_PENALTIES = (0.3, 2, 10, 50, 300, 2_000)
# Log odds vary about four times as much as probabilities, so their squares are penalised a sixteenth as much.
_LOGISTIC_PENALTY, _NEWTON_STEPS, _SETTLED = 1 / 16, 8, 1e-4
# The variance that a curve is expected to have from its bends, and from its slope, relative to a category's.
_BEND_VARIANCE, _SLOPE_VARIANCE = 4.0, 0.25


class Additive(NamedTuple):
    """`positions` is (FOLDS + 1, hats, width): fitted without each fold in turn, and last on all the examples."""

    knots: list[Knots]
    hats: Floats
    positions: Floats

    @property
    def curves(self) -> Ints:
        """The curve of each hat."""
        return np.repeat(np.arange(len(self.knots)), [len(each.values) for each in self.knots])


def hats_of(knots: list[Knots], raw: Floats) -> Floats:
    hats = Hats(knots)
    return np.vstack([hats(raw[run]).astype(np.float32) for run in row_slices(len(raw), len(hats.curves), 1 << 16)])


def number_knots(column: int, values: Floats, count: int) -> Knots:
    """Half are quantiles of the values and half of the distinct ones, which reach the tail of a mostly zero column."""
    present = values[~np.isnan(values)].astype(np.float64)
    levels = np.linspace(0, 1, max(2, count // 2 + 1))
    quantiles = [np.quantile(each, levels, method="nearest") for each in (present, np.unique(present)) if len(each)]
    return Knots(column, np.unique(np.concatenate([*quantiles, values[np.isnan(values)][:1]])))


def _all_knots(raw: Floats, settings: DatasetSettings, columns: list[int]) -> Iterator[Knots]:
    count = int(min(len(raw) ** 0.5 / 2, _MOST_KNOTS, USUAL_HATS / len(columns)))
    for column in columns:
        if settings.type_of(column) == "category":
            codes, uses = np.unique(raw[:, column], return_counts=True)
            commonest = np.argsort(-uses, kind="stable")[:_MOST_CATEGORIES]
            yield Knots(column, np.sort(codes[commonest]), is_category=True)
            continue
        yield number_knots(column, raw[:, column], count)
        if settings.type_of(column) == "datetime":
            yield from (
                Knots(column, np.linspace(0, 1, _CYCLE_KNOTS[each]), cycle=each) for each in cycles_in(raw, column)
            )


def cycles_in(raw: Floats, column: int) -> list[Cycle]:
    """The cycles that a datetime's values go through at least once, and do not always meet at the same place."""
    times = raw[~np.isnan(raw[:, column]), column]
    return [
        cycle
        for cycle, period in CYCLE_SECONDS.items()
        if len(times) and np.ptp(times) >= period and np.ptp(times % period) > 0
    ]


def _precision(knots: Knots, raw: Floats) -> Floats:
    """The inverse of the covariance that a curve's positions are expected to have: a random walk, plus a slope."""
    covariance, peaks = np.eye(len(knots.values)), knots.values[~np.isnan(knots.values)]
    if not knots.is_category and len(peaks) > 1:
        steps = np.arange(1, len(peaks) + 1) * _BEND_VARIANCE / len(peaks)
        covariance[: len(peaks), : len(peaks)] = np.minimum.outer(steps, steps)
        if not knots.cycle and (spread := np.nanstd(raw[:, knots.column], dtype=np.float64)) > 0:
            scaled = (peaks - np.median(peaks)) / spread
            covariance[: len(peaks), : len(peaks)] += _SLOPE_VARIANCE * np.outer(scaled, scaled)
    return np.linalg.inv(covariance)


def _solved(matrix: Floats, right: Floats) -> Floats:
    return np.asarray(cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False))


class _Fitter:
    """Penalised fits over the same hats. The last column of `design` is the intercept's."""

    def __init__(self, design: Floats, precision: Floats, folds: list[Ints], checkpoint: Checkpoint) -> None:
        self._precision, self._folds, self._checkpoint = precision, folds, checkpoint
        self._parts = [design[fold] for fold in folds]
        self._grams = self._weighted_grams([np.ones(len(fold)) for fold in folds])

    def _weighted_grams(self, weights: list[Floats]) -> list[Floats]:
        self._checkpoint()
        scaled = (
            part * np.sqrt(each, dtype=np.float32)[:, None] for part, each in zip(self._parts, weights, strict=True)
        )
        grams = [(part.T @ part).astype(np.float64) for part in scaled]
        # The products are rounded to float32, and this keeps the sum of any of them positive definite all the same.
        return [gram + np.diag(1e-5 * gram.diagonal()) for gram in grams]

    def least_squares(self, answers: Floats) -> Iterator[tuple[float, Floats, Floats]]:
        """For each penalty: itself, its positions, and each example's prediction by the fit without its fold."""
        answers = answers.astype(np.float32)
        rights = [part.T @ answers[fold] for part, fold in zip(self._parts, self._folds, strict=True)]
        gram, right = sum(self._grams), sum(rights)
        for penalty in _PENALTIES:
            self._checkpoint()
            whole, predicted = gram + penalty * self._precision, np.empty(answers.shape)
            fits = [_solved(whole - own, right - pull) for own, pull in zip(self._grams, rights, strict=True)]
            for part, fold, positions in zip(self._parts, self._folds, fits, strict=True):
                predicted[fold] = part @ positions.astype(np.float32)
            yield penalty, np.array([*fits, _solved(whole, np.asarray(right))]), predicted

    def logistic(self, is_positive: Floats, penalty: float) -> Floats:
        """By Newton's method. One more step, with a fold's part taken out, stands in for a fit without that fold."""
        positions, precision = np.zeros(len(self._precision)), penalty * self._precision
        for _ in range(_NEWTON_STEPS):
            chances = [expit(part @ positions.astype(np.float32)) for part in self._parts]
            curvatures = self._weighted_grams([each * (1 - each) for each in chances])
            pulls = [
                part.T @ (is_positive[fold] - each).astype(np.float32)
                for part, fold, each in zip(self._parts, self._folds, chances, strict=True)
            ]
            start, curvature, pull = positions, sum(curvatures) + precision, sum(pulls) - precision @ positions
            positions = start + _solved(curvature, pull)
            if (positions - start) @ pull < _SETTLED * len(is_positive):
                break
        fits = [start + _solved(curvature - own, pull - its) for own, its in zip(curvatures, pulls, strict=True)]
        return np.array([*fits, positions])[:, :, None]


def _class_positions(fitter: _Fitter, examples: Examples) -> Floats:
    """The log odds of the second of two classes, or a score for each of the commonest classes."""
    commonest = np.argsort(-np.bincount(examples.truth), kind="stable")[:_MOST_CLASSES]
    answers = (examples.truth[:, None] == ([1] if examples.classes == 2 else np.sort(commonest))) * 1.0
    penalty, positions, _ = min(fitter.least_squares(answers), key=lambda fit: np.square(fit[2] - answers).mean())
    return fitter.logistic(answers[:, 0], penalty * _LOGISTIC_PENALTY) if examples.classes == 2 else positions


def _target_positions(fitter: _Fitter, examples: Examples) -> Floats:
    """The target, or its logarithm where the features' effects multiply rather than add."""
    targets, fits = examples.truth[:, None], []
    for forward, back in [(np.positive, np.positive), (np.log, np.exp)][: 2 if targets.min() > 0 else 1]:
        answers = forward(targets)
        center, scale = answers.mean(), answers.std() or 1.0
        for _, positions, predicted in fitter.least_squares((answers - center) / scale):
            guesses = back(np.clip(predicted * scale + center, answers.min(), answers.max()))
            fits.append((np.abs(guesses - targets).mean(), positions))
    return min(fits, key=lambda fit: fit[0])[1]


def fit_additive(examples: Examples, settings: DatasetSettings, columns: list[int], budget: Budget) -> Additive | None:
    """None when these features have too many hats for the time."""
    if 2 * len(columns) > _MOST_HATS:
        return None
    knots = list(_all_knots(examples.raw, settings, columns))
    count = sum(len(each.values) for each in knots)
    passes = _NEWTON_STEPS if examples.classes == 2 else 1
    if count > _MOST_HATS or count**2 * (passes * len(examples.raw) / 2 + count * FOLDS * 3) > budget.products:
        return None
    hats = hats_of(knots, examples.raw)
    precision = block_diag(*(_precision(each, examples.raw) for each in knots), 1e-4)
    fitter = _Fitter(
        np.hstack([hats, np.ones((len(hats), 1), np.float32)]), precision, examples.folds, budget.checkpoint
    )
    model = Additive(
        knots, hats, (_class_positions if examples.classes else _target_positions)(fitter, examples)[:, :-1]
    )
    means, curves = hats.mean(axis=0, dtype=np.float64), model.curves
    for curve, each in enumerate(knots):
        # A missing value that no example had adds 0, which should be the curve's average. A category's is already.
        if not each.is_category and (share := means[curves == curve].sum()):
            own = model.positions[:, curves == curve]
            model.positions[:, curves == curve] = (
                own - np.einsum("h,fhw->fw", means[curves == curve] / share, own)[:, None]
            )
    return model
