"""What in a query is taken without an error, but is more often a slip than meant."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from vicino.arrays import Floats
from vicino.errors import nearest_name, quoted
from vicino.features.named import category_code
from vicino.features.transform import MISSING_CATEGORY
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import Feature, category_text
from vicino.steps import Steps

# Finding the nearest known value is slow, so a batch gets that hint for its first few distinct values only.
_MOST_HINTS, _COMPARISON_NANOSECONDS = 20, 20_000
_MOST_SUMMED_UP = 10


def _unseen(snapshot: Snapshot, name: str, seen: list[float], value: Any, with_hint: bool) -> str:
    warning = f"{quoted(name)}: the fit never saw {quoted(value)}, so it matches no point"
    if not with_hint:
        return warning
    codes = set(seen)
    known = [
        category_text(each) for each in snapshot.definition.categories.get(name, ()) if category_code(each) in codes
    ]
    nearest = nearest_name(category_text(value), known)
    return f"{warning}; {f'it saw {quoted(known)}' if nearest is None else f'did you mean {quoted(nearest)}?'}"


def _missing(feature: Feature, median: float | None, seen: list[float]) -> str:
    name = feature.name
    if median is not None:
        shown = f", {median:.6g}," if feature.type == "number" else ""
        return f"{quoted(name)} has no value, so the median{shown} was filled in"
    matched = "the points without one" if MISSING_CATEGORY in seen else "no point"
    return f"{quoted(name)} has no value, so it matches {matched}"


def doubts_about(snapshot: Snapshot, inputs: Sequence[Any], raw: Floats) -> Steps[list[tuple[int, str]]]:
    """A query's position and a warning, for each missing value that is filled in and each category not in the fit."""
    features, fit = snapshot.settings.features, snapshot.searched().space.fit
    if not features or fit is None:
        return []
    seen_in = dict(zip(snapshot.settings.category_columns, fit.category_codes, strict=True))
    medians = dict(zip((at for at in range(len(features)) if at not in seen_in), fit.medians or (), strict=False))
    # What a feature of weight 0 holds changes no answer.
    counts = np.array(snapshot.settings.all_weights) != 0
    doubts = [
        (item, _missing(features[column], medians.get(column), seen_in.get(column, [])))
        for item, column in np.argwhere(np.isnan(raw) & counts).tolist()
    ]
    said: dict[tuple[int, float], str] = {}
    for column, seen in seen_in.items():
        if not counts[column]:
            continue
        name, known = features[column].name, set(seen)
        for item, code in enumerate(raw[:, column].tolist()):
            if code not in known and not math.isnan(code):
                if (column, code) not in said:
                    with_hint = len(said) < _MOST_HINTS
                    yield with_hint * len(seen) * _COMPARISON_NANOSECONDS
                    said[column, code] = _unseen(snapshot, name, seen, inputs[item][name], with_hint)
                doubts.append((item, said[column, code]))
    return doubts


def summed_up(doubts: Counter[str], rows: str) -> list[str]:
    """The commonest warnings of many rows. `rows` counts those in words."""
    return [f"In {count} of the {rows}, {text}" for text, count in doubts.most_common(_MOST_SUMMED_UP)]
