"""The columns that a tuning may search by, in blocks that get one weight each.

Each feature's own columns are a block. So is each projection on trial: the additive model, a skewed number's rank, a
category's effect on the answer, and each cycle of a datetime.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicino.arrays import Bools, Floats, Ints
from vicino.features.named import Categories, category_code
from vicino.features.projections import Knots
from vicino.features.transform import Transform
from vicino.spec import DatasetSettings
from vicino.tuning.additive import Additive, cycles_in, fit_additive, hats_of, number_knots
from vicino.tuning.budget import Budget
from vicino.tuning.examples import FOLDS, Examples

# Beyond this many features, as in an embedding, no one of them means much, so they all share one weight.
_MOST_WEIGHTED_FEATURES = 200
_MOST_SMALL_PROJECTIONS, _MOST_SMALL_WIDTH = 80, 200
_SKEWED, _RANK_KNOTS, _CIRCLE_KNOTS, _MANY_VALUES = 1.0, 20, 25, 6
# At the start, the additive model has this weight, and all the other blocks together as much again.
_FIRST_WEIGHT = 2.0
_DIGITS = 6


class _Trial(NamedTuple):
    """A projection. `positions` is (FOLDS + 1, hats, width), as an `Additive`'s."""

    name: str
    knots: list[Knots]
    hats: Floats
    positions: Floats

    def with_unit_variance(self) -> "_Trial":
        spread = np.sqrt((self.hats @ self.positions[-1].astype(np.float32)).var(axis=0, dtype=np.float64).sum())
        # A fit that found nothing leaves only rounding, which must not be blown up.
        return self._replace(positions=self.positions / spread if spread > 1e-5 else 0 * self.positions)

    def kept_positions(self, fold: int, kept: Bools) -> Floats:
        hat_columns = np.repeat([each.column for each in self.knots], [len(each.values) for each in self.knots])
        return np.asarray(self.positions[fold] * kept[hat_columns, None])


def _fixed(name: str, knots: Knots, raw: Floats, positions: Floats) -> _Trial:
    """A projection that owes nothing to the answers, and so is the same for every fold."""
    return _Trial(name, [knots], hats_of([knots], raw), np.broadcast_to(positions, (FOLDS + 1, *positions.shape)))


def _is_skewed(values: Floats) -> bool:
    centered = values[~np.isnan(values)].astype(np.float64)
    if len(np.unique(centered)) < 3:
        return False
    centered -= centered.mean()
    return bool(
        abs(np.mean((centered / np.abs(centered).max()) ** 3))
        > _SKEWED * np.var(centered / np.abs(centered).max()) ** 1.5
    )


def _small_trials(
    raw: Floats, settings: DatasetSettings, columns: list[int], model: Additive | None
) -> Iterator[_Trial]:
    for column in columns:
        kind, name = settings.type_of(column), settings.name_of(column)
        if kind == "category":
            curve = next((at for at, each in enumerate(model.knots) if each.column == column), None) if model else None
            if model and curve is not None and len(model.knots[curve].values) >= _MANY_VALUES:
                own = model.curves == curve
                yield _Trial(f"effect of {name}", [model.knots[curve]], model.hats[:, own], model.positions[:, own])
            continue
        present = raw[~np.isnan(raw[:, column]), column]
        if _is_skewed(present) or (kind == "datetime" and len(present)):
            knots = number_knots(column, present, _RANK_KNOTS)
            ranks = np.arange(len(knots.values)) - np.searchsorted(knots.values, np.median(present))
            yield _fixed(f"rank of {name}", knots, raw, ranks[:, None] * 1.0)
        for cycle in cycles_in(raw, column) if kind == "datetime" else ():
            phases = np.linspace(0, 1, _CIRCLE_KNOTS)
            circle = np.column_stack([np.cos(2 * np.pi * phases), np.sin(2 * np.pi * phases)]).round(12)
            yield _fixed(f"time of {cycle} of {name}", Knots(column, phases, cycle=cycle), raw, circle)


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.{_DIGITS}g}") for value in values.tolist()]


class Blocks:
    """`owners` has the block of each column, and `first_weights` the weight that each block starts from."""

    def __init__(
        self, examples: Examples, settings: DatasetSettings, transform: Transform, usable: Bools, budget: Budget
    ) -> None:
        """`transform` gives the features' own columns under `settings`. Only `usable` features take part."""
        self._settings, self.usable, columns = settings, usable, np.flatnonzero(usable).tolist()
        self._sources = transform.sources[usable[transform.sources]]
        own = transform(examples.raw)[:, usable[transform.sources]]
        shares_weight = len(columns) > _MOST_WEIGHTED_FEATURES
        self._feature_blocks = np.zeros(len(usable), np.int64) if shares_weight else np.cumsum(usable) - 1
        # Without a scaler the features keep their proportions, and only their common size is taken out.
        variance = float(own.var(axis=0, dtype=np.float64).sum())
        self._own_scale = (1 if shares_weight else len(columns)) / variance if variance > 1e-20 else 1.0
        self._own = ((own - own.mean(axis=0)) * np.sqrt(self._own_scale)).astype(np.float32)

        model = fit_additive(examples, settings, columns, budget)
        self._trials: list[_Trial] = []
        width = 0
        for trial in () if shares_weight else _small_trials(examples.raw, settings, columns, model):
            if (
                len(self._trials) < _MOST_SMALL_PROJECTIONS
                and (width := width + trial.positions.shape[2]) <= _MOST_SMALL_WIDTH
            ):
                self._trials.append(trial.with_unit_variance())
        if model:
            self._trials.append(_Trial("additive model", *model).with_unit_variance())

        self._first_trial = int(self._feature_blocks.max()) + 1
        count = self._first_trial + len(self._trials)
        widths = [trial.positions.shape[2] for trial in self._trials]
        self.owners: Ints = np.append(
            self._feature_blocks[self._sources], np.arange(self._first_trial, count).repeat(widths)
        )
        self.first_weights = np.full(count, _FIRST_WEIGHT / count)
        if model:
            self.first_weights[-1] = _FIRST_WEIGHT

    def columns(self, fold: int, kept: Bools) -> Floats:
        """Every example's columns, unweighted, with projections that were fitted without this fold."""
        projected = (trial.hats @ trial.kept_positions(fold, kept).astype(np.float32) for trial in self._trials)
        return np.hstack([self._own * kept[self._sources], *projected])

    def weighted(self, columns: Floats, weights: Floats) -> Floats:
        return np.asarray(columns * np.sqrt(weights[self.owners], dtype=np.float32))

    def settings(self, weights: Floats, kept: Bools, categories: Categories) -> dict[str, Any]:
        """`feature_weights` and `projections` for the space that these weights make of the kept features."""
        projections = []
        for trial, weight in zip(self._trials, weights[self._first_trial :], strict=True):
            ends = np.cumsum([len(each.values) for each in trial.knots])
            by_curve = zip(trial.knots, np.split(trial.positions[-1] * np.sqrt(weight), ends[:-1]), strict=True)
            curves = [self._curve(knots, positions, categories) for knots, positions in by_curve if kept[knots.column]]
            if curves and trial.positions[-1].any():
                projections.append({"name": trial.name[:200], "curves": curves})
        own = _rounded(weights[self._feature_blocks] * self._own_scale * kept)
        return {"feature_weights": own, "projections": projections or None}

    def _curve(self, knots: Knots, positions: Floats, categories: Categories) -> dict[str, Any]:
        name = self._settings.name_of(knots.column)
        values: list[Any] = [None if np.isnan(value) else value for value in knots.values.tolist()]
        if knots.is_category:
            by_code = {category_code(value): value for value in categories[str(name)]}
            values = [value if value is None else by_code[value] for value in values]
        cycle = {"cycle": knots.cycle} if knots.cycle else {}
        return {"feature": name, **cycle, "values": values, "positions": list(map(_rounded, positions))}
