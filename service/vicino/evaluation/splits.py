"""What an evaluation trains on and what it holds out: folds, leave-one-out or a test set."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from vicino.arrays import Array, Floats, Ints
from vicino.errors import InvalidError, quoted
from vicino.evaluation.samples import fingerprints, stored_fingerprints
from vicino.evaluation.scores import SCORINGS
from vicino.messages.points import Point
from vicino.messages.quality import Folds, Scoring, Task
from vicino.search.doubts import doubts_about, summed_up
from vicino.search.tasks import Questions, answer_field, answered_rows
from vicino.snapshot.snapshot import Snapshot
from vicino.sparse_rows import SparseRows
from vicino.spec import Label
from vicino.steps import Checkpoint, finish
from vicino.writes.batch import Batch

Validation = Folds | Literal["loo"]
_warning_filters = threading.Lock()


def task_and_rows(snapshot: Snapshot, task: Task | None, scoring: Scoring | None, verb: str) -> tuple[Task, Ints]:
    """As `answered_rows`, but a scoring also tells the task."""
    scored = next((each for each, scorings in SCORINGS.items() if scoring in scorings), None)
    task, rows = answered_rows(snapshot, task or scored, verb)
    if scoring not in (None, *SCORINGS[task]):
        raise InvalidError(f"scoring: got {scoring}; to {task}, expected one of {', '.join(SCORINGS[task])}")
    return task, rows


def answers_of(snapshot: Snapshot, task: Task, rows: Ints) -> list[Any]:
    attributes = snapshot.table.attributes(rows)
    return list((attributes.labels if task == "classify" else attributes.targets).tolist())


def coded_answers(task: Task, answers: list[Any]) -> tuple[list[Label], Array]:
    """The sorted labels and each answer's position among them; or no labels, and the targets."""
    if task == "regress":
        return [], np.array(answers, np.float64)
    codes = {label: code for code, label in enumerate(sorted(set(answers)))}
    return list(codes), np.array([codes[label] for label in answers], np.int32)


def questions_of(snapshot: Snapshot, task: Task, points: list[Point]) -> Questions:
    """The `test` of a request."""
    batch, field = Batch.of(points, snapshot.settings, lambda item: f"test[{item}]"), answer_field(task)
    answers = [point.get(field) for point in points]
    known = next(iter(snapshot.class_counts), None)
    for item, answer in enumerate(answers):
        if answer is None:
            raise InvalidError(f"test[{item}]: has no {field} to compare the prediction with")
        if task == "classify" and type(answer) is not type(known):
            raise InvalidError(f"test[{item}].label: got {quoted(answer)}; expected a label like {quoted(known)}")
    named = [point.get("features") for point in points]
    doubts = Counter(text for _, text in finish(doubts_about(snapshot, named, batch.raw)))
    return Questions(batch.raw, answers, summed_up(doubts, f"{len(points)} test points"), batch.sparse)


class Split(NamedTuple):
    """Positions among the trial's points."""

    train: Ints
    held: Ints


@dataclass(frozen=True)
class Trial:
    """The stored `rows`, then any test points. `truth` has the target of each, or its position among `classes`."""

    snapshot: Snapshot
    rows: Ints
    test: Questions | None
    truth: Array
    classes: list[Label]
    cv: Validation | None

    @classmethod
    def of(cls, snapshot: Snapshot, task: Task, rows: Ints, test: Questions | None, cv: Validation | None) -> "Trial":
        classes, truth = coded_answers(task, answers_of(snapshot, task, rows) + (test.answers if test else []))
        if test:
            return cls(snapshot, rows, test, truth, classes, None)
        return cls(snapshot, rows, None, truth, classes, _feasible(cv, truth, bool(classes)))

    @property
    def fewest_trained_on(self) -> int:
        count = len(self.rows)
        if isinstance(self.cv, Folds):
            return count * (self.cv.folds - 1) // self.cv.folds
        return count - (self.cv == "loo")

    def splits(self) -> Iterator[Split]:
        """Leave-one-out is one split that holds out what it trains on, each point from its own neighbours."""
        stored = np.arange(len(self.rows))
        if not isinstance(self.cv, Folds):
            return iter([Split(stored, stored if self.cv else np.arange(len(stored), len(self.truth)))])
        # Imported here, since a process that only serves has no other use for its 60 MB.
        from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

        kind = RepeatedStratifiedKFold if self.classes else RepeatedKFold
        folds = kind(n_splits=self.cv.folds, n_repeats=self.cv.repeats, random_state=self.cv.seed)
        return _quietly(folds.split, stored, self.truth)

    def raw(self, positions: Ints) -> Floats:
        """Of stored points or of test points, never both."""
        if self.test is not None and positions[0] >= len(self.rows):
            return self.test.raw[positions - len(self.rows)]
        return self.snapshot.segment_set.raw(self.rows[positions])

    def sparse(self, positions: Ints) -> SparseRows | None:
        """As `raw`."""
        if self.test is not None and self.test.sparse is not None and positions[0] >= len(self.rows):
            return self.test.sparse[positions - len(self.rows)]
        return self.snapshot.segment_set.sparse(self.rows[positions])

    def copies(self, checkpoint: Checkpoint) -> Ints:
        """A number for each point, which it shares with its exact copies."""
        prints = stored_fingerprints(self.snapshot, self.rows, checkpoint)
        if self.test is not None:
            prints = np.concatenate([prints, fingerprints(self.test.raw, self.test.sparse)])
        return np.unique(prints, return_inverse=True)[1]


def _quietly(
    split: Callable[[Ints, Array], Iterator[tuple[Ints, Ints]]], stored: Ints, truth: Array
) -> Iterator[Split]:
    """Without scikit-learn's warnings about rare classes, which the reply gives in its own words."""
    pairs = split(stored, truth)
    while True:
        # The filters belong to the whole process, so two evaluations must not change them at once.
        with _warning_filters, warnings.catch_warnings(action="ignore", category=UserWarning):
            pair = next(pairs, None)
        if pair is None:
            return
        yield Split(*pair)


def _feasible(cv: Validation | None, truth: Array, stratified: bool) -> Validation:
    if len(truth) < 2:
        raise InvalidError("cross-validation needs at least 2 points, and there is 1; give test points instead")
    # Stratified folds need one class to reach them all, and a fold of one target has no R2.
    most = int(np.bincount(truth).max()) if stratified else len(truth) // 2
    if cv is None:
        return Folds(folds=min(Folds().folds, most)) if most > 1 else "loo"
    if isinstance(cv, Folds) and cv.folds > most:
        reason = f"the largest class has only {most}" if stratified else f"each needs 2 of only {len(truth)}"
        raise InvalidError(f'cv.folds: got {cv.folds}, but {reason} points; use fewer folds, or "loo"')
    return cv
