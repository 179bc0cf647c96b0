"""Choosing k, weights, metric and scaler by how well they predict points that they were not fitted on."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from vicino.arrays import Array, Bools, Floats
from vicino.errors import InvalidError, quoted
from vicino.evaluation.grid import RESAMPLES, Grid, affordable_points, metric_changes
from vicino.evaluation.predictor import Predictor
from vicino.evaluation.samples import at_most
from vicino.evaluation.scores import SCORINGS, PerClass, Scorer
from vicino.evaluation.splits import Trial, questions_of, task_and_rows
from vicino.messages.datasets import ChangeDataset
from vicino.messages.predictions import EvaluateFileOptions
from vicino.messages.quality import (
    Best,
    ClassFigures,
    Confusion,
    EvaluateRequest,
    Evaluation,
    Folds,
    Scored,
    Task,
)
from vicino.messages.validation import parse_value
from vicino.metrics import METRICS
from vicino.search.tasks import Questions
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings, Defaults, category_text
from vicino.steps import Checkpoint

_MAX_CONFUSION_CLASSES = 200
_STANDARD_ERRORS_OF_NOISE = 2


class _Outcome(NamedTuple):
    """One split. `predicted` has a row for each combination, and last the baseline's. The scorer takes `scored`."""

    truth: Array
    predicted: Array
    scored: Array
    with_copy_in_training: int


def _scorer(task: Task, trial: Trial, request: EvaluateRequest) -> Scorer:
    scorer, positive = Scorer(request.scoring or SCORINGS[task][0], len(trial.classes)), request.positive_label
    if positive is None:
        return scorer
    if scorer.scoring != "f1":
        raise InvalidError(f"positive_label: only the scoring f1 takes one, and the scoring is {scorer.scoring}")
    if positive not in trial.classes or type(positive) is not type(trial.classes[0]):
        raise InvalidError(f"positive_label: got {quoted(positive)}; expected one of {quoted(trial.classes)}")
    return scorer._replace(positive=trial.classes.index(positive))


def _outcomes(trial: Trial, grid: Grid, scorer: Scorer, checkpoint: Checkpoint) -> Iterator[_Outcome]:
    predictor, copies = Predictor(trial, grid, scorer.takes_probabilities, checkpoint), trial.copies(checkpoint)
    for split in trial.splits():
        trained_copies = np.bincount(copies[split.train], minlength=len(copies))[copies[split.held]]
        scored = np.concatenate([predictor.predict(split), predictor.trivial(split)[None]])
        # Rounding must not settle a tie, which goes to the lowest class.
        predicted = scored.round(12).argmax(axis=2) if scorer.takes_probabilities else scored
        yield _Outcome(trial.truth[split.held], predicted, scored, int((trained_copies > (trial.cv == "loo")).sum()))


def _scores(
    trial: Trial, outcomes: list[_Outcome], scorer: Scorer, checkpoint: Checkpoint
) -> tuple[Floats, Floats, float]:
    """Each row's score; its scores on several samples; and what turns their spread into a standard error."""

    def score_all(truth: Array, predicted: Array) -> list[float]:
        checkpoint()
        return [scorer(truth, row) for row in predicted]

    if isinstance(trial.cv, Folds):
        samples = np.array([score_all(truth, predicted) for truth, _, predicted, _ in outcomes]).T
        # Folds share most of their training points, for which Nadeau and Bengio add the second term.
        return samples.mean(axis=1), samples, math.sqrt(1 / len(outcomes) + 1 / (trial.cv.folds - 1))
    (truth, _, predicted, _), random = outcomes[0], np.random.default_rng(0)
    picks = (random.integers(len(truth), size=len(truth)) for _ in range(RESAMPLES))
    samples = np.array([score_all(truth[pick], predicted[:, pick]) for pick in picks]).T
    return np.array(score_all(truth, predicted)), samples, 1.0


def _detailed(best: Scored, trial: Trial, truth: Array, predicted: Array) -> Best:
    if not trial.classes:
        return Best(**dict(best), **{name: Scorer(name)(truth, predicted) for name in SCORINGS["regress"]})
    count, confusion = len(trial.classes), None
    if count <= _MAX_CONFUSION_CLASSES:
        matrix = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
        confusion = Confusion(labels=trial.classes, matrix=matrix.tolist())
    figures = zip(trial.classes, *(each.tolist() for each in PerClass.of(truth, predicted, count)), strict=True)
    per_class = [
        ClassFigures(label=label, precision=precision, recall=recall, f1=f1, support=support)
        for label, precision, recall, f1, support, _ in figures
    ]
    return Best(**dict(best), per_class=per_class, confusion=confusion)


def _trial_warnings(trial: Trial, grid: Grid, available: int, outcomes: list[_Outcome]) -> Iterator[str]:
    if len(trial.rows) < available:
        yield (
            f"A sample of {len(trial.rows)} of the {available} points took part. All of them would probably score "
            "better, perhaps at a larger k."
        )
    if copied := sum(outcome.with_copy_in_training for outcome in outcomes):
        yield (
            f"{copied} of the {sum(len(outcome.truth) for outcome in outcomes)} held-out points had an exact duplicate "
            "among the training points. That flatters small k and distance weights, unless real queries repeat too."
        )
    if trial.cv == "loo" and any(trial.snapshot.settings.changed(scaler=each).needs_fit for each in grid.scalers):
        yield (
            "Leave-one-out fits the transform once, on all the points, so each point has a small part in its own "
            "scaling. Folds fit it on their training points alone."
        )
    if trial.cv and trial.snapshot.settings.tuned:
        yield (
            "The settings were tuned on most of these points, which flatters this score. Tune's own score and a test "
            "file are honest."
        )
    if isinstance(trial.cv, Folds) and trial.classes:
        sizes = np.bincount(trial.truth)
        if sizes.min() < trial.cv.folds:
            yield (
                f"The class {quoted(trial.classes[sizes.argmin()])} has only {sizes.min()} points, so some of the "
                f"{trial.cv.folds} folds lack it."
            )


def _unknown_labels(trial: Trial) -> Iterator[str]:
    if trial.test is not None and trial.classes:
        stored, tested = np.unique(trial.truth[: len(trial.rows)]), trial.truth[len(trial.rows) :]
        if len(unknown := tested[~np.isin(tested, stored)]):
            yield (
                f"{len(unknown)} of the {len(tested)} test points have a label that no training point has, so they "
                f"cannot be right: {quoted([trial.classes[code] for code in np.unique(unknown)])}. "
                f"The training points have {quoted([trial.classes[code] for code in stored])}."
            )


def _noise_warnings(within_noise: Bools) -> Iterator[str]:
    if rivals := int(within_noise[:-1].sum()) - 1:
        yield f"The best is within noise of {rivals} of the {len(within_noise) - 2} other combinations."
    if within_noise[-1]:
        yield "The best is not clearly better than the baseline, which ignores the features."


def evaluate(
    snapshot: Snapshot, request: EvaluateRequest, checkpoint: Checkpoint, test: Questions | None = None
) -> Evaluation:
    """`test` stands in for the request's own test points."""
    grid = Grid.of(request, snapshot.settings)
    for scaler, metric in product(grid.scalers, grid.metrics):
        snapshot.check_stored_coordinates(grid.settings_for(snapshot.settings, scaler, metric))
    task, rows = task_and_rows(snapshot, request.task, request.scoring, "evaluate")
    test = questions_of(snapshot, task, request.test) if request.test else test
    classes = len(snapshot.class_counts) if task == "classify" else 1
    count = affordable_points(snapshot, grid, request, classes, len(rows), len(test.raw) if test else 0)
    seed = request.cv.seed if isinstance(request.cv, Folds) else 0
    trial = Trial.of(snapshot, task, at_most(rows, count, seed), test, request.cv)
    grid, scorer = grid.for_training_on(trial.fewest_trained_on, request), _scorer(task, trial, request)
    if request.apply:
        for metric in grid.metrics:
            # Refused now, so that no work is lost to a winner that the dataset's index cannot take.
            grid.settings_for(snapshot.settings, grid.scalers[0], metric).changed(
                index=snapshot.settings.index.model_dump()
            )

    outcomes = list(_outcomes(trial, grid, scorer, checkpoint))
    scores, samples, to_standard_error = _scores(trial, outcomes, scorer, checkpoint)
    at = int((scorer.sign * scores[:-1]).argmax())
    noise = _STANDARD_ERRORS_OF_NOISE * to_standard_error * (samples - samples[at]).std(axis=1, ddof=1)
    within_noise = scorer.sign * (scores[at] - scores) <= noise
    results = [
        Scored(**combination._asdict(), score=scores[row], std=samples[row].std(), within_noise=within_noise[row])
        for row, combination in enumerate(grid.combinations())
    ]
    truth = np.concatenate([outcome.truth for outcome in outcomes])
    return Evaluation(
        task=task,
        scoring=scorer.scoring,
        cv=trial.cv,
        points=count,
        results=results,
        best=_detailed(results[at], trial, truth, np.concatenate([outcome.predicted[at] for outcome in outcomes])),
        baseline=scores[-1],
        warnings=[
            *_unknown_labels(trial),
            *(test.warnings if test else ()),
            *_trial_warnings(trial, grid, len(rows), outcomes),
            *_noise_warnings(within_noise),
        ],
    )


def request_of(options: EvaluateFileOptions, snapshot: Snapshot) -> EvaluateRequest:
    """Only the dataset's own k is scored by default, since the best of several would flatter the score of the file."""
    given = options.model_dump(include=set(EvaluateRequest.model_fields), exclude_defaults=True)
    if options.positive_label is not None:
        by_text = {category_text(label): label for label in snapshot.class_counts}
        given["positive_label"] = by_text.get(options.positive_label, options.positive_label)
    request: EvaluateRequest = parse_value(EvaluateRequest, {"k": [snapshot.settings.defaults.k]} | given)
    return request


def settings_of(best: Best, p: float | None, settings: DatasetSettings) -> ChangeDataset:
    return ChangeDataset(
        **metric_changes(settings, best.metric, p if METRICS[best.metric].takes_exponent else None),
        scaler=best.scaler,
        defaults=Defaults(k=best.k, weights=best.weights),
    )
