"""`vicino.neighbors.KNeighborsClassifier` beside scikit-learn's, both at their defaults and on every core."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from sklearn.neighbors import KNeighborsClassifier as TheirClassifier

from loadtest.benchmark.bench import Bench
from loadtest.benchmark.labelled import Labelled
from loadtest.benchmark.results import Result, Table
from loadtest.curves import in_turns
from loadtest.recipes import fashion_images
from loadtest.targets import Target, figure, spread
from vicino.arrays import Array
from vicino.neighbors import KNeighborsClassifier

_OURS, _THEIRS = "Vicino", "scikit-learn"
_TEST_SHARE, _FEWEST_ROWS = 0.2, 100
# A quick call is repeated for this share of `--seconds`. The other library's threads spin for a moment after its turn,
# and a long turn makes that negligible.
_TURN_SHARE = 0.25
# scikit-learn computes distances through a matrix product, so those this close count as equal.
_TIE = 1e-6

Timings = dict[str, list[float]]
"""Each library's milliseconds for a call, one figure a round."""


class Comparison(BaseModel):
    """`differing` counts the predictions that are not scikit-learn's, and `untied` those that no tie explains."""

    name: str
    whole: Timings
    one_row: Timings
    differing: int
    untied: int

    def works(self) -> list[tuple[str, Timings, float]]:
        """Each with the least ratio that is wanted."""
        return [("`fit` and `predict`", self.whole, 1), ("one row's `predict`", self.one_row, 5)]


class Estimators(Result):
    comparisons: list[Comparison]

    def targets(self) -> Iterator[Target]:
        for each in self.comparisons:
            for work, timings, floor in each.works():
                ours, theirs = median(timings[_OURS]), median(timings[_THEIRS])
                detail = f"{figure(ours)} against {figure(theirs)} ms"
                yield Target.at_least(f"{work}, {each.name}", theirs / ours, floor, f"x {_THEIRS}'s speed", detail)
            detail = f"{each.differing - each.untied} more differ where the k-th neighbour is tied"
            yield Target.at_most(f"predictions that differ, {each.name}", each.untied, 0, detail=detail)

    def tables(self) -> Iterator[Table]:
        rows: list[list[str | float]] = [
            [each.name, work, spread(timings[_OURS]), spread(timings[_THEIRS])]
            for each in self.comparisons
            for work, timings, _ in each.works()
        ]
        yield Table("The range of the rounds: milliseconds", ["set", "work", _OURS, _THEIRS], rows)


def _split(table: Labelled) -> tuple[Labelled, Labelled]:
    """The rows to fit on, and the last fifth to predict."""
    at = round((1 - _TEST_SHARE) * len(table.labels))
    return table.rows(slice(at)), table.rows(slice(at, None))


def _fashion(part: Literal["train", "t10k"]) -> Labelled:
    # scikit-learn's quickest search takes only floats.
    images, labels = fashion_images(part)
    return Labelled("fashion", images.astype(np.float32), labels)


def _splits(bench: Bench) -> Iterator[tuple[Labelled, Labelled]]:
    yield _split(Labelled.digits())
    if bench.table:
        yield _split(Labelled.read(bench.table, bench.label_column))
    else:
        bench.notes.append("Letter was skipped: name its CSV file with --table")
    if "fashion" in bench.set_names:
        yield _fashion("train"), _fashion("t10k")


def _timings(bench: Bench, calls: Mapping[str, Callable[[], object]]) -> Timings:
    def milliseconds(call: Callable[[], object]) -> float:
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < _TURN_SHARE * bench.seconds or not count:
            call()
            count += 1
        return 1e3 * seconds / count

    return in_turns({name: partial(milliseconds, call) for name, call in calls.items()}, bench.rounds)


def untied_rows(fitted: TheirClassifier, rows: Array) -> int:
    """How many of the rows have only one possible set of k neighbours, since the next point is farther."""
    if not len(rows):
        return 0
    distances, _ = fitted.kneighbors(rows, fitted.n_neighbors + 1)
    return int(np.sum(distances[:, -1] > distances[:, -2] * (1 + _TIE)))


def _compare(bench: Bench, train: Labelled, test: Labelled) -> Comparison:
    def fit_and_predict(classifier: Any) -> Array:
        return np.asarray(classifier().fit(train.vectors, train.labels).predict(test.vectors))

    def predict_next(model: Any, rows: Iterator[Array]) -> None:
        model.predict(next(rows))

    classifiers = {_OURS: KNeighborsClassifier, _THEIRS: TheirClassifier}
    models = {name: classifier().fit(train.vectors, train.labels) for name, classifier in classifiers.items()}
    # These first calls also load both libraries' code, which no round should pay for.
    differing = models[_OURS].predict(test.vectors) != models[_THEIRS].predict(test.vectors)
    single_rows = {name: partial(predict_next, model, cycle(test.vectors[:, None])) for name, model in models.items()}
    return Comparison(
        name=f"{train.name} ({len(train.labels):,} and {len(test.labels):,} rows)",
        whole=_timings(bench, {name: partial(fit_and_predict, each) for name, each in classifiers.items()}),
        one_row=_timings(bench, single_rows),
        differing=int(differing.sum()),
        untied=untied_rows(models[_THEIRS], test.vectors[differing]),
    )


def run(bench: Bench) -> Estimators:
    def scaled(part: Labelled) -> Labelled:
        return part.rows(slice(bench.scaled(len(part.labels), _FEWEST_ROWS)))

    return Estimators(comparisons=[_compare(bench, scaled(train), scaled(test)) for train, test in _splits(bench)])
