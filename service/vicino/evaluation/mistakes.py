"""What `diagnose` finds in a table's meaning: a leaked answer, coordinates, and a label that is spelt in two ways."""

import math
import re
from collections.abc import Iterator

import numpy as np

from vicino.arrays import Array, Bits, Floats, Ints
from vicino.errors import quoted
from vicino.evaluation.splits import answers_of, coded_answers
from vicino.features.spellings import plain_spelling
from vicino.messages.quality import Finding, Task
from vicino.search.tasks import answer_field
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings, Label

_FEWEST_FOR_LEAKS, _LISTED = 50, 10
# A petal's width explains 0.88 of the iris species and a diamond's weight 0.86 of its price, and neither is a leak. The
# total of a taxi ride explains 0.97 of its fare, and is one.
_LEAKING_SHARE_OF_LABELS, _LEAKING_SHARE_OF_TARGETS = 0.97, 0.93
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_TOLERATED_STRETCH = 1.1


def leaks_in(settings: DatasetSettings, raw: Floats, truth: Array, classifies: bool) -> dict[int, float]:
    """The features that alone all but settle the answer, each with the share of its variation that it explains.

    Once the points are sorted by a feature, what still differs between one answer and the next is what it leaves open.
    """
    weights = settings.all_weights
    if len(raw) < _FEWEST_FOR_LEAKS or np.count_nonzero(weights) < 2 or np.ptp(truth) == 0:
        return {}
    # In a file that is sorted by its answers, the order of equal values would give them away.
    shuffled = np.random.default_rng(0).permutation(len(raw))
    truth, shares = truth[shuffled], {}
    blind = 1 - np.square(np.bincount(truth) / len(truth)).sum() if classifies else 2 * truth.var()
    for column in np.flatnonzero(weights).tolist():
        steps = np.diff(truth[raw[shuffled, column].argsort(kind="stable")])
        shares[column] = float(1 - np.mean(steps != 0 if classifies else steps**2) / blind)
    least = _LEAKING_SHARE_OF_LABELS if classifies else _LEAKING_SHARE_OF_TARGETS
    return {column: share for column, share in shares.items() if share >= least}


def leaking_features(snapshot: Snapshot, sample: Ints, raw: Floats) -> Iterator[Finding]:
    settings, table = snapshot.settings, snapshot.table
    having: dict[Task, Bits] = {"classify": table.labelled, "regress": table.targeted}
    for task, bits in having.items():
        answered = np.isin(sample, table.rows_in(bits))
        classes, truth = coded_answers(task, answers_of(snapshot, task, sample[answered]))
        leaks = leaks_in(settings, raw[answered], truth, bool(classes))
        for column in sorted(leaks, key=leaks.__getitem__, reverse=True)[:_LISTED]:
            feature, field, weights = settings.name_of(column), answer_field(task), settings.all_weights
            weights[column] = 0
            yield Finding.of(
                "leaking_feature",
                f"Feature {quoted(feature)} alone explains {leaks[column]:.1%} of the variation in the {field}. If it "
                f"is known only once the {field} is, every score is too good to be true.",
                "Give it 0 in feature_weights, unless a real query will have it.",
                {"feature_weights": weights},
                feature=feature,
                share=leaks[column],
            )


def _degrees(settings: DatasetSettings, raw: Floats, words: set[str], most: float) -> dict[tuple[str, ...], int]:
    """The number features that have one of the words in their name and fit the range, by the rest of that name."""
    found = {}
    for column, feature in enumerate(settings.features or ()):
        name = [word.lower() for word in _WORDS.findall(feature.name)]
        if feature.type == "number" and words.intersection(name) and 0 < np.fmax.reduce(np.abs(raw[:, column])) <= most:
            found[tuple(word for word in name if word not in words)] = column
    return found


def coordinates(snapshot: Snapshot, raw: Floats) -> Iterator[Finding]:
    space = snapshot.searched().space
    settings, longitudes = space.settings, _degrees(space.settings, raw, _LONGITUDE, 360)
    for rest, north in _degrees(settings, raw, _LATITUDE, 90).items():
        east, weights = longitudes.get(rest), settings.all_weights
        if east is None or not weights[north] or not weights[east]:
            continue
        # What the space makes of a step to the north and of one as long to the east, from the middle of the points.
        middle = np.tile(np.nan_to_num(raw[0], nan=0.0).astype(np.float64), (2, 1))
        middle[:, [north, east]] = np.nanmedian(raw[:, [north, east]], axis=0)
        moved = middle.copy()
        moved[0, north] += 1
        moved[1, east] += 1 / max(math.cos(math.radians(middle[0, north])), 0.01)
        northward, eastward = space.transform.shares(middle, moved).sum(axis=1)
        stretch = math.sqrt(eastward / northward)
        if 1 / _TOLERATED_STRETCH <= stretch <= _TOLERATED_STRETCH:
            continue
        weights[north], weights[east] = weights[north] * stretch, weights[east] / stretch
        names = [settings.name_of(north), settings.name_of(east)]
        yield Finding.of(
            "coordinates",
            f"The features {quoted(names)} look like latitude and longitude, but a kilometre to the east counts "
            f"{stretch:.2g} times as much as one to the north.",
            "Even them out in feature_weights. That holds within a region, and not across the 180th meridian.",
            {"feature_weights": weights},
            features=names,
            stretch=stretch,
        )


def similar_labels(snapshot: Snapshot) -> Iterator[Finding]:
    sizes, by_spelling = snapshot.class_counts, dict[str, list[Label]]()
    for label in sorted(sizes, key=sizes.__getitem__, reverse=True):
        by_spelling.setdefault(plain_spelling(label) if isinstance(label, str) else str(label), []).append(label)
    if groups := [labels for labels in by_spelling.values() if len(labels) > 1]:
        yield Finding.of(
            "similar_labels",
            f"Some labels differ only by letter case or punctuation, and split their vote: {quoted(groups)}.",
            "If they mean the same, give their points the first of each group with PATCH points, or correct the file.",
            groups=groups[:_LISTED],
            count=sum(sizes[label] for labels in groups for label in labels[1:]),
        )
