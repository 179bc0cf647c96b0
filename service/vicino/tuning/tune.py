"""`tune`: learn a distance on most of the points, and judge it on the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vicino.arrays import Bools, Floats, Ints
from vicino.catalog import refit
from vicino.errors import InvalidError, quoted
from vicino.evaluation.mistakes import leaks_in
from vicino.evaluation.samples import at_most
from vicino.evaluation.scores import SCORINGS, Scorer
from vicino.evaluation.splits import answers_of, coded_answers, task_and_rows
from vicino.features.named import one_hot_width
from vicino.features.space import Space
from vicino.indexes.threads import single_threaded_blas
from vicino.messages.tuning import HeldOutScore, TuneRequest, Tuning
from vicino.metrics import METRICS
from vicino.search.held_out import is_held_out
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.steps import Checkpoint
from vicino.tuning.additive import USUAL_HATS
from vicino.tuning.blocks import Blocks
from vicino.tuning.budget import Budget
from vicino.tuning.choice import AS_GOOD, KS, Choice, choose, point_losses, score_of
from vicino.tuning.examples import Examples, Nearest
from vicino.tuning.weights import learn_weights

_FEWEST_TO_LEARN_FROM, _FEWEST_HELD_OUT, _MOST_CLASSES = 20, 5, 1_000
# Unnamed vectors that are wider than this are pixels or embeddings, whose proportions a scaler would spoil.
_WIDEST_TABLE = 32
# A feature is on trial for dropping when it has less than this part of an even share of the distance.
_NEGLIGIBLE = 0.1
_IMPORTANCE_PAIRS, _IMPORTANCE_VALUES = 2_000, 2_000_000
_STANDARD_ERRORS_OF_NOISE = 2
_CHOOSING_SEED, _CHECKED_FOR_LEAKS = 100, 5_000


def _space(snapshot: Snapshot, settings: DatasetSettings) -> Space:
    """The space that the dataset would have under these settings."""
    stored = refit.redefined(snapshot, settings).fit
    return Space(settings=settings, fit=stored or snapshot.fit_now(settings))


def _importances(space: Space, raw: Floats) -> Floats:
    """Each feature's share of the squared distance between random points."""
    count = max(100, min(_IMPORTANCE_PAIRS, _IMPORTANCE_VALUES // len(space.transform.sources)))
    first, second = np.random.default_rng(0).integers(len(raw), size=(2, count))
    shares = space.transform.shares(raw[first], raw[second]).sum(axis=0)
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def _usable(settings: DatasetSettings) -> Bools:
    return np.array(settings.all_weights) > 0


def _varies(raw: Floats) -> Bools:
    filled = np.where(np.isnan(raw), np.inf, raw)
    return np.asarray((filled != filled[0]).any(axis=0))


def _choices(snapshot: Snapshot, examples: Examples, scorer: Scorer, budget: Budget) -> Iterator[Choice]:
    """The spaces on trial, from the simplest on: the present one, a learnt one with fewer features, and with all."""
    present, anchors = snapshot.settings, examples.anchors(budget.anchors, _CHOOSING_SEED)
    joined, usable = np.concatenate(anchors), _usable(present) & _varies(examples.raw)
    # Projections that an earlier tuning fitted to these very points would look better here than they are.
    if not present.projections or not usable.any():
        space = snapshot.wanted_space
        nearest = Nearest.of(space.transform(examples.raw), space.metric, joined, KS[-1], budget.checkpoint)
        yield choose(examples, joined, nearest, scorer, {}, space.metric.is_distance)
    if not usable.any():
        return

    is_table = present.features is not None or len(usable) <= _WIDEST_TABLE
    scaler = "standard" if is_table else present.scaler
    plain = {"metric": "euclidean", "p": None, "scaler": scaler, "pca": None}
    own = _space(snapshot, present.changed(**plain, feature_weights=None, projections=None))
    blocks = Blocks(examples, own.settings, own.transform, usable, budget)
    weights = learn_weights(examples, blocks, scorer.scoring != "mae", budget)

    def changes_for(kept: Bools) -> dict[str, Any]:
        return plain | blocks.settings(weights, kept, snapshot.definition.categories)

    importances = _importances(Space(settings=present.changed(**changes_for(usable)), fit=own.fit), examples.raw)
    weighty = usable & (importances >= _NEGLIGIBLE / usable.sum())
    for kept in [weighty, usable] if weighty.sum() < usable.sum() and not budget.was_cut_short else [usable]:
        vectors = (blocks.weighted(blocks.columns(fold, kept), weights) for fold in range(len(anchors)))
        by_fold = [
            Nearest.of(each, METRICS["euclidean"], queries, KS[-1], budget.checkpoint)
            for each, queries in zip(vectors, anchors, strict=True)
        ]
        yield choose(examples, joined, Nearest.joined(by_fold), scorer, changes_for(kept), may_weight=True)


def _forecast(space: Space, examples: Examples, held: Ints, checkpoint: Checkpoint) -> Floats:
    """Each held-out point's prediction from all the other points, as a query by its id would get it."""
    defaults = space.settings.defaults
    nearest = Nearest.of(space.transform(examples.raw), space.metric, held, defaults.k, checkpoint)
    return examples.forecast(nearest, defaults)


def _is_clearly_lower(losses: Floats, others: Floats) -> bool:
    gains = others - losses
    return bool(gains.mean() > _STANDARD_ERRORS_OF_NOISE * gains.std(ddof=1) / np.sqrt(len(gains)))


def _by_name(settings: DatasetSettings, changes: dict[str, Any]) -> dict[str, Any]:
    if settings.features and changes.get("feature_weights"):
        names = [feature.name for feature in settings.features]
        return changes | {"feature_weights": dict(zip(names, changes["feature_weights"], strict=True))}
    return changes


def _warnings(snapshot: Snapshot, sampled: int, available: int, budget: Budget) -> Iterator[str]:
    settings = snapshot.settings
    if sampled < available:
        yield f"A sample of {sampled} of the {available} points took part, so all of them will probably score better."
    if budget.was_cut_short:
        yield "The time ran out before the learning ended; more seconds may give a better result."
    if off := [settings.name_of(column) for column in np.flatnonzero(~_usable(settings)).tolist()]:
        yield f"The features {quoted(off)} have the weight 0, and stayed off. Give them any other to have them tried."


@single_threaded_blas
def tune(snapshot: Snapshot, request: TuneRequest, checkpoint: Checkpoint) -> Tuning:
    budget, settings = Budget(request.seconds, checkpoint), snapshot.settings
    if settings.dim == 0:
        raise InvalidError(
            f"tune weighs dense features, and the points have only {settings.sparse_field}; use evaluate"
        )
    task, available = task_and_rows(snapshot, request.task, request.scoring, "tune")
    dim = settings.dim or 0
    hats = max(2 * dim, min(USUAL_HATS, 20 * dim))
    rows = at_most(available, budget.points(dim + one_hot_width(snapshot.definition.categories) + hats // 2))
    classes, truth = coded_answers(task, answers_of(snapshot, task, rows))
    if len(classes) == 1 or len(classes) > _MOST_CLASSES:
        raise InvalidError(f"tune takes 2 to {_MOST_CLASSES} different labels, and there are {len(classes)}")
    is_held = is_held_out(snapshot, rows)
    if is_held.sum() < _FEWEST_HELD_OUT or (~is_held).sum() < _FEWEST_TO_LEARN_FROM:
        raise InvalidError(
            f"tune needs {_FEWEST_TO_LEARN_FROM} points to learn from and {_FEWEST_HELD_OUT} to hold out, and has "
            f"{(~is_held).sum()} and {is_held.sum()}; add points, or choose k with evaluate"
        )
    examples = Examples(snapshot.segment_set.raw(rows), truth, len(classes))
    learnt_from = examples.only(np.flatnonzero(~is_held))
    scorer = Scorer(request.scoring or SCORINGS[task][0], len(classes))

    choices = list(_choices(snapshot, learnt_from, scorer, budget))
    least = min(choice.loss for choice in choices)
    changes = next(each.changes for each in choices if each.loss <= least + AS_GOOD * abs(least)) | {"tuned": True}
    space = _space(snapshot, settings.changed(**changes))

    held = at_most(np.flatnonzero(is_held), budget.points_to_score())
    present = Space(settings=settings, fit=snapshot.wanted_space.fit)
    forecasts = [_forecast(each, examples, held, checkpoint) for each in (present, space)]
    # Held-out points vote for each other, so a baseline that never saw them would be beaten whenever their mix of
    # answers happens to differ from the rest.
    forecasts.append(examples.blind_forecast(len(held)))
    before, after, baseline = (score_of(scorer, truth[held], forecast) for forecast in forecasts)
    old_losses, new_losses, blind_losses = (point_losses(scorer, truth[held], forecast) for forecast in forecasts)

    warnings = list(_warnings(snapshot, len(rows), len(available), budget))
    if "feature_weights" not in changes:
        warnings.append(
            "No learnt distance beat the present one, so only k and the weighting were chosen. The importances are "
            "those of the present distance, and do not tell which features predict."
        )
    checked = examples.only(at_most(np.arange(len(rows)), _CHECKED_FOR_LEAKS))
    if leaks := leaks_in(settings, checked.raw, checked.truth, bool(classes)):
        warnings.append(
            f"The answer all but follows from {' and from '.join(quoted(settings.name_of(at)) for at in leaks)[:500]}. "
            "If a real query will not have that, import without it or give it 0 in feature_weights, and tune again."
        )
    # Equal scores are common on a small table, and then the sharper forecast is the better one.
    is_better = (scorer.sign * after, -new_losses.mean()) > (scorer.sign * before, -old_losses.mean())
    if not _is_clearly_lower(new_losses, blind_losses):
        is_better = False
        warnings.append("Nothing was found that is clearly better than the baseline, which ignores the features.")
    elif not is_better:
        warnings.append("The learnt settings are no better than the present ones on the held-out points.")
    elif not _is_clearly_lower(new_losses, old_losses):
        warnings.append(f"The gain is within the noise of {len(held)} held-out points.")
    importances, old = _importances(space, examples.raw), settings.model_dump()
    return Tuning(
        task=task,
        scoring=scorer.scoring,
        before=HeldOutScore(score=before, **dict(settings.defaults)),
        after=HeldOutScore(score=after, **dict(space.settings.defaults)),
        baseline=baseline,
        better=is_better,
        importances={
            str(settings.name_of(at)): importances[at] for at in np.argsort(-importances, kind="stable").tolist()
        },
        settings=_by_name(settings, changes),
        undo=_by_name(settings, {name: old.get(name) for name in changes}),
        points=len(rows),
        held_out=len(held),
        seconds=round(budget.elapsed, 3),
        warnings=warnings,
    )
