"""The combinations that an evaluation tries, and how many points it can afford to try them on."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, get_args

from vicino.errors import InvalidError
from vicino.evaluation.scores import Scorer
from vicino.messages.quality import EvaluateRequest, Folds
from vicino.metrics import METRICS
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings, Metric, Scaler, SparseMetric, Weights

MAX_COMBINATIONS = 2_000
RESAMPLES = 100
_USUAL_KS = (1, 3, 5, 7, 11, 15, 21, 31)
_FEWEST_WORTH_SCORING = 500
# Without `sample`, the points are cut down to this much work; with it, this many times as much is allowed.
_USUAL_SECONDS, _USUAL_VALUES, _SECONDS_STRETCH, _VALUES_STRETCH = 60, 50_000_000, 20, 5


def _own_metric(settings: DatasetSettings) -> Metric:
    """BM25 is reported as `dot`, since its score is a product of the query's weights and the text's."""
    ranking = settings.ranking if settings.only_terms else None
    return "dot" if ranking == "bm25" else ranking or settings.metric


def metric_changes(settings: DatasetSettings, metric: Metric, p: float | None) -> dict[str, Any]:
    """The change of settings that has the points searched by this metric."""
    part = settings.text or settings.sparse
    if not settings.only_terms or not part or not settings.sparse_field:
        return {"metric": metric, "p": p}
    if metric == _own_metric(settings):
        return {}
    if part.ranking == "bm25" or metric not in get_args(SparseMetric):
        able = "its own score alone" if part.ranking == "bm25" else ", ".join(get_args(SparseMetric))
        raise InvalidError(f"metric: got {metric}, but this dataset's {settings.sparse_field} is searched by {able}")
    return {settings.sparse_field: part.model_dump() | {"metric": metric}}


class Combination(NamedTuple):
    scaler: Scaler
    metric: Metric
    weights: Weights
    k: int


class Grid(NamedTuple):
    scalers: list[Scaler]
    metrics: list[Metric]
    weightings: list[Weights]
    ks: list[int]
    p: float | None

    @classmethod
    def of(cls, request: EvaluateRequest, settings: DatasetSettings) -> "Grid":
        metrics = list(dict.fromkeys(request.metric or [_own_metric(settings)]))
        unweighted: list[str] = [name for name in metrics if not METRICS[name].is_distance]
        if settings.searches_terms and (settings.dim or settings.ranking == "bm25"):
            unweighted = ["a fused rank" if settings.dim else "bm25"]
        weightings = request.weights or ["uniform" if unweighted else settings.defaults.weights]
        grid = cls(
            list(dict.fromkeys(request.scaler or [settings.scaler])),
            metrics,
            list(dict.fromkeys(weightings)),
            sorted(set(request.k or [*_USUAL_KS, settings.defaults.k])),
            request.p or settings.p,
        )
        if unweighted and set(weightings) != {"uniform"}:
            raise InvalidError(
                f"weights: {unweighted[0]} is not a distance, so it cannot weight; evaluate it apart, with uniform"
            )
        with_exponent = [name for name in metrics if METRICS[name].takes_exponent]
        if with_exponent and grid.p is None:
            raise InvalidError(f"p: the {with_exponent[0]} metric needs an exponent of at least 1")
        if not with_exponent and request.p is not None:
            raise InvalidError("p: only the minkowski metric takes an exponent, and it is not among the metrics")
        if grid.size > MAX_COMBINATIONS:
            raise InvalidError(f"the grid has {grid.size} combinations; the limit is {MAX_COMBINATIONS}")
        return grid

    @property
    def size(self) -> int:
        return len(self.scalers) * len(self.metrics) * len(self.weightings) * len(self.ks)

    def settings_for(self, settings: DatasetSettings, scaler: Scaler, metric: Metric) -> DatasetSettings:
        """The dataset's settings for a scan in one of the grid's spaces. A senseless pair is refused."""
        p = self.p if METRICS[metric].takes_exponent else None
        return settings.changed(
            scaler=scaler, **metric_changes(settings, metric, p), index={"kind": "brute"}, defaults={}
        )

    def combinations(self) -> Iterator[Combination]:
        return map(Combination._make, product(self.scalers, self.metrics, self.weightings, self.ks))

    def for_training_on(self, points: int, request: EvaluateRequest) -> "Grid":
        """The grid without the default values of k that exceed the training set. One that was asked for is refused."""
        if request.k and self.ks[-1] > points:
            raise InvalidError(f"k: got {self.ks[-1]}, but there are only {points} points to train on")
        return self._replace(ks=[k for k in self.ks if k <= points])


def _load(
    snapshot: Snapshot, grid: Grid, request: EvaluateRequest, classes: int, points: int, tested: int
) -> tuple[float, float]:
    """Rough estimates: the CPU seconds that it takes to evaluate on this many points, and the values held at once."""
    settings, cv = snapshot.settings, request.cv or Folds()
    if tested or cv == "loo":
        fits, trained, scored = 1, points, tested or points
        scorings, rescored = RESAMPLES, RESAMPLES * scored
    else:
        fits, trained, scored = cv.folds * cv.repeats, points - points // cv.folds, points * cv.repeats
        scorings, rescored = fits, scored
    expanded = settings.values_a_point + sum(map(len, snapshot.definition.categories.values()))
    width, k = min(settings.pca or expanded, expanded), min(grid.ks[-1], points)
    fit = 1e6 + trained * expanded * (50 + (expanded / 4 if settings.pca else 0) + 40 * (settings.svd or 0))
    metrics = [METRICS[name] for name in grid.metrics]
    pair = sum(1 + width / 50 if metric.codes_rank else metric.pair_nanoseconds(width) for metric in metrics)
    search = trained * pair + len(grid.metrics) * k * (500 + 2 * width)
    nanoseconds = len(grid.scalers) * (fits * fit + scored * search)
    held_each = classes if Scorer(request.scoring or "accuracy").takes_probabilities else 1
    rescoring = 100 * classes if request.scoring == "roc_auc" else 5 * held_each
    nanoseconds += grid.size * (scored * 5 * classes + scorings * 30_000 + rescored * rescoring)
    return nanoseconds / 1e9, points * expanded + scored * (grid.size + 2) * held_each


def affordable_points(
    snapshot: Snapshot, grid: Grid, request: EvaluateRequest, classes: int, available: int, tested: int
) -> int:
    """How many of the stored points take part. Refuses an evaluation that is too large.

    `tested` counts the test points.
    """

    def excess(points: int) -> float:
        seconds, values = _load(snapshot, grid, request, classes, points, tested)
        return max(seconds / _USUAL_SECONDS, values / _USUAL_VALUES)

    usual = max(bisect_right(range(1, available + 1), 1.0, key=excess), _FEWEST_WORTH_SCORING)
    points = min(available, request.sample or usual)
    seconds, values = _load(snapshot, grid, request, classes, points, tested)
    most_seconds, most_values = _USUAL_SECONDS * _SECONDS_STRETCH, _USUAL_VALUES * _VALUES_STRETCH
    if seconds > most_seconds or values > most_values:
        raise InvalidError(
            f"a grid of {grid.size} on {points} points would take about {seconds:.0f} CPU seconds and hold "
            f"{values:.0f} values; the limits are {most_seconds} and {most_values}, so use a smaller grid or sample, "
            "or fewer folds or repeats"
        )
    return points
