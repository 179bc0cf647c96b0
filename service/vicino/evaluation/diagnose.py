"""What in a dataset makes nearest neighbours mislead, each with its figure and a remedy."""

import math
from collections.abc import Iterator

import numpy as np

from vicino.arrays import Array, Floats, Ints, row_slices
from vicino.errors import quoted
from vicino.evaluation.mistakes import coordinates, leaking_features, similar_labels
from vicino.evaluation.samples import at_most, stored_fingerprints
from vicino.features.transform import MISSING_CATEGORY
from vicino.indexes.auto import seconds_per_query
from vicino.indexes.flat import FlatIndex
from vicino.kernels.distances import in_geometry, pairwise
from vicino.messages.quality import Diagnosis, Finding
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Checkpoint

_SAMPLE_ROWS, _SAMPLE_VALUES = 5_000, 4_000_000
_FEWEST_FOR_SPREADS, _FEWEST_FOR_CONTRAST = 10, 50
# Features dominate when each spreads five times as far as the others, which is 25 times the variance.
_DOMINANT_SHARE, _DOMINANT_RATIO, _FEW_FEATURES = 0.8, 25, 3
_DROWNED_SHARE = 0.2
_LOW_CONTRAST, _CONTRAST_QUERIES, _DIMENSION_NEIGHBORS = 0.35, 100, 20
_DUPLICATE_SHARE = 0.01
_IMBALANCE = 5
_TREE_SLOWDOWN, _NEGLIGIBLE_SECONDS, _TIMINGS = 1.5, 50e-6, 3
_LISTED = 10


def _count_dominant(spreads: Floats) -> int:
    """How many of the features drown the others out, or 0. `spreads` are their variances, falling, and above 0."""
    # Any number of features can stand above a gap. A gap near the end is only a few nearly constant ones, such as the
    # pixels in an image's corner.
    gaps = np.flatnonzero(spreads[:-1] >= _DOMINANT_RATIO * spreads[1:]) + 1
    if len(gaps) and gaps[0] <= (1 - _DROWNED_SHARE) * len(spreads):
        return int(gaps[0])
    few = int((spreads.cumsum() < _DOMINANT_SHARE * spreads.sum()).sum()) + 1
    if few > _FEW_FEATURES or few >= len(spreads):
        return 0
    return few if spreads[few - 1] >= _DOMINANT_RATIO * np.median(spreads[few:]) else 0


def _dominant_features(snapshot: Snapshot, raw: Floats) -> Iterator[Finding]:
    space = snapshot.searched().space
    settings, values = space.settings, space.transform.expand(raw)
    # Measured from the first row, so that rounding leaves a constant feature no variance at all.
    variances = np.bincount(space.transform.sources, (values - values[0]).var(axis=0), raw.shape[1])
    # A category has no scale to be wrong, so one that varies at all counts as much as its weight says.
    is_category = np.isin(np.arange(len(variances)), settings.category_columns)
    spreads = np.where(is_category & (variances > 0), settings.all_weights, variances)
    order = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]
    if not (count := _count_dominant(spreads[order])):
        return
    if settings.scaler != "standard":
        remedy = "Set scaler to standard, so that every feature counts alike."
        change: dict[str, object] = {"scaler": "standard"}
    elif settings.feature_weights:
        remedy, change = "Even out feature_weights, unless this is what you meant.", {"feature_weights": None}
    else:
        remedy, change = "The scaler was fitted on other points; set refit to auto, and build.", {"refit": "auto"}
    for at in order[: min(count, _LISTED)].tolist():
        feature, share = settings.name_of(at), float(variances[at] / variances.sum())
        message = f"Feature {quoted(feature)} makes {share:.1%} of the squared distance between points."
        yield Finding.of("dominant_feature", message, remedy, change, feature=feature, share=share)


def _constant_features(snapshot: Snapshot, rows: Ints, raw: Floats, checkpoint: Checkpoint) -> Iterator[Finding]:
    settings, weights = snapshot.settings, np.array(snapshot.settings.all_weights)
    is_category = np.isin(np.arange(len(weights)), settings.category_columns)

    def extremes(values: Floats) -> Floats:
        # A missing number becomes the median, but a missing category is one more category.
        values = np.where(is_category & np.isnan(values), MISSING_CATEGORY, values) if is_category.any() else values
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])

    # The sample clears most datasets, and the rest are read until every suspect is seen to vary.
    seen = extremes(raw)
    for run in row_slices(len(rows), len(weights)):
        checkpoint()
        if not (~(seen[0] < seen[1]) & (weights > 0)).any():
            return
        seen = extremes(np.vstack([seen, extremes(snapshot.segment_set.raw(rows[run]))]))
    columns = np.flatnonzero(~(seen[0] < seen[1]) & (weights > 0))
    if len(columns):
        names = [settings.name_of(column) for column in columns.tolist()]
        weights[columns] = 0
        yield Finding.of(
            "constant_feature",
            f"{len(names)} of the {len(weights)} features never vary: {quoted(names)}. They tell no points apart, "
            "and a query that differs there is moved away from all of them.",
            "Give them 0 in feature_weights.",
            {"feature_weights": weights.tolist()},
            features=names,
        )


def _low_contrast(snapshot: Snapshot, sample: Ints, checkpoint: Checkpoint) -> Iterator[Finding]:
    segment_set = snapshot.searched()
    points = in_geometry(segment_set.space.metric, segment_set.vectors(sample))
    norm = segment_set.space.metric.norm_metric
    contrasts, log_ratios = [], []
    for query in at_most(np.arange(len(points)), _CONTRAST_QUERIES):
        checkpoint()
        distances = np.sort(pairwise(norm, points[query, None], points)[0])
        distances = distances[distances > 0]
        if len(distances) >= _DIMENSION_NEIGHBORS:
            contrasts.append(distances[-1] / distances[0] - 1)
            log_ratios.append(
                np.log(distances[_DIMENSION_NEIGHBORS - 1] / distances[: _DIMENSION_NEIGHBORS - 1]).mean()
            )
    if not contrasts or (contrast := float(np.median(contrasts))) >= _LOW_CONTRAST:
        return
    # Levina and Bickel's estimate, from how fast the distance grows with a neighbour's rank.
    width = points.shape[1]
    dimension = round(1 / max(float(np.mean(log_ratios)), 1 / width), 1)
    components = max(1, min(50, math.ceil(dimension), width // 2))
    yield Finding.of(
        "low_contrast",
        f"A point's farthest neighbour is only {contrast:.0%} farther than its nearest, so being near says little. "
        f"The points fill about {dimension:.0f} of their {width} dimensions.",
        f"Set pca, to {components} for a start, or give the uninformative features 0 in feature_weights.",
        {"pca": components},
        contrast=contrast,
        intrinsic_dimension=dimension,
    )


def _duplicates(snapshot: Snapshot, rows: Ints, prints: Array) -> Iterator[Finding]:
    _, groups, sizes = np.unique(prints, return_inverse=True, return_counts=True)
    count = len(rows) - len(sizes)
    if count > _DUPLICATE_SHARE * len(rows):
        yield Finding.of(
            "duplicates",
            f"{count} points ({count / len(rows):.1%}) repeat an earlier one exactly, and the largest group has "
            f"{sizes.max()}. Copies crowd other neighbours out of an answer, and flatter an evaluation.",
            "Delete the copies with points/delete, or raise defaults.k above the size of the groups.",
            count=count,
            share=count / len(rows),
            largest_group=int(sizes.max()),
            ids=snapshot.table.ids.of_rows(rows[groups == sizes.argmax()][:_LISTED]),
        )


def _conflicting_labels(snapshot: Snapshot, rows: Ints, prints: Array) -> Iterator[Finding]:
    order = prints.argsort(kind="stable")
    labels = snapshot.table.log.labels.values[snapshot.table.log.records_of(rows[order])]
    labelled = np.not_equal(labels, np.array(None))
    rows, prints, labels = rows[order][labelled], prints[order][labelled], labels[labelled]
    torn = np.unique(prints[1:][(prints[1:] == prints[:-1]) & (labels[1:] != labels[:-1])])
    if len(torn):
        rows = rows[np.isin(prints, torn)]
        yield Finding.of(
            "conflicting_labels",
            f"{len(rows)} points, in {len(torn)} groups, have the same features as another but not its label. "
            "No classifier can get them all right.",
            "Correct the labels with PATCH points, or let more neighbours settle it: a larger defaults.k with "
            "defaults.weights uniform.",
            count=len(rows),
            groups=len(torn),
            ids=snapshot.table.ids.of_rows(rows[:_LISTED]),
        )


def _imbalance(snapshot: Snapshot) -> Iterator[Finding]:
    sizes = snapshot.class_counts
    if not sizes:
        return
    rarest, commonest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if (ratio := sizes[commonest] / sizes[rarest]) >= _IMBALANCE:
        yield Finding.of(
            "imbalance",
            f"The class {quoted(commonest)} has {ratio:.1f} times the points of {quoted(rarest)} "
            f"({sizes[commonest]} and {sizes[rarest]}), and outvotes it more as k grows.",
            "Classify with class_weight balanced, or a positive_label and a threshold; choose defaults.k by "
            "evaluating with the scoring balanced_accuracy.",
            ratio=ratio,
            rarest=rarest,
            commonest=commonest,
        )


def _slow_tree(snapshot: Snapshot, checkpoint: Checkpoint) -> Iterator[Finding]:
    segments = snapshot.searched().built
    tree = segments[0].data.index if segments else None
    if tree is None or tree.only_scans or tree.is_approximate:
        return
    scan, tree_seconds, scan_seconds = FlatIndex(tree.source), math.inf, math.inf
    for _ in range(_TIMINGS):
        checkpoint()
        tree_seconds = min(tree_seconds, seconds_per_query(tree))
        scan_seconds = min(scan_seconds, seconds_per_query(scan))
        if tree_seconds < max(_TREE_SLOWDOWN * scan_seconds, _NEGLIGIBLE_SECONDS):
            return
    yield Finding.of(
        "tree_too_slow",
        f"The {tree.kind} takes {tree_seconds / scan_seconds:.1f} times as long as a scan, since in "
        f"{tree.vectors.shape[1]} dimensions it rules out few points.",
        "Set index to auto, which measures its choice, or to brute.",
        {"index": {"kind": "auto"}},
        tree_ms=round(tree_seconds * 1e3, 4),
        scan_ms=round(scan_seconds * 1e3, 4),
    )


def diagnose(snapshot: Snapshot, checkpoint: Checkpoint) -> Diagnosis:
    rows = snapshot.table.rows_in(snapshot.table.live)
    if not len(rows):
        return Diagnosis(findings=[], points=0, sampled=0)
    width = snapshot.settings.values_a_point + sum(map(len, snapshot.definition.categories.values()))
    sample = at_most(rows, min(_SAMPLE_ROWS, _SAMPLE_VALUES // width))
    findings: list[Finding] = []
    space = snapshot.searched().space
    if len(rows) >= _FEWEST_FOR_SPREADS and snapshot.settings.dim:
        raw = snapshot.segment_set.raw(sample)
        findings += leaking_features(snapshot, sample, raw)
        # Weights that were learnt are uneven on purpose.
        if space.metric.takes_scaling and not space.settings.tuned:
            findings += [*_dominant_features(snapshot, raw), *coordinates(snapshot, raw)]
        if not space.metric.on_sphere:
            findings += _constant_features(snapshot, rows, raw, checkpoint)
    if len(rows) >= _FEWEST_FOR_CONTRAST and snapshot.settings.dim and space.metric.takes_scaling:
        findings += _low_contrast(snapshot, sample, checkpoint)
    # A sample would meet too few pairs of copies, so these read every point.
    prints = stored_fingerprints(snapshot, rows, checkpoint)
    findings += [*_duplicates(snapshot, rows, prints), *_conflicting_labels(snapshot, rows, prints)]
    findings += [*similar_labels(snapshot), *_imbalance(snapshot), *_slow_tree(snapshot, checkpoint)]
    return Diagnosis(findings=findings, points=len(rows), sampled=len(sample))
