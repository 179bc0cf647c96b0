"""The short codes by which a scan rules rows out never cost it an answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vicino
from tests import oracle
from tests.indexes.awkward import KINDS, awkward
from tests.proofs.forms import LONG, SEEDED
from vicino.arrays import frozen
from vicino.indexes.flat import FlatIndex
from vicino.indexes.held_out import Listed
from vicino.indexes.quantizers.bounds import NO_BOUNDS, bounds_along
from vicino.indexes.quantizers.sketch import Projection
from vicino.indexes.registry import bounded, coded, load_index, save_index
from vicino.metrics import METRICS
from vicino.store.disk.segment_file import map_segment

ROWS, QUERIES = 603, 41


def with_any_axes(points, metric, random, span, most_passing):
    """Axes that are neither orthogonal nor of one length. A byte covers `span` of a component's range."""
    source = coded(frozen(points), METRICS[metric])
    whole, steps = random.integers(-127, 128, (32, points.shape[1])).astype(float), random.uniform(0.5, 2, 32)
    codes = source.codes.rows[:, : points.shape[1]]
    step = max(np.ptp(codes @ (whole * steps[:, None]).T), 1) * span / 255
    bounds = bounds_along(Projection(codes.mean(axis=0), whole, steps), step, source.codes)
    return source._replace(bounds=bounds._replace(most_passing=most_passing))


# With few columns even random axes are tight, so that an allowance that was too small would show.
@settings(SEEDED, max_examples=3_000 if LONG else 150)
@given(
    seed=st.integers(0, 2**32),
    width=st.sampled_from([1, 2, 3, 7, 70]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    span=st.sampled_from([0.05, 1, 30]),
    most_passing=st.sampled_from([1.0, 0.3]),
    k=st.sampled_from([1, 10]),
    asked=st.sampled_from([1, 5, 6, 16, 21, QUERIES]),
    kind=st.sampled_from(KINDS),
    filtered=st.booleans(),
)
def test_a_scan_with_bounds_is_the_scan_of_the_floats(
    seed, width, metric, span, most_passing, k, asked, kind, filtered
):
    random = np.random.default_rng(seed)
    values = awkward(kind, random, (ROWS + QUERIES, width))
    points, queries = values[:ROWS], values[ROWS:]
    queries[1::7], queries[2::7] = points[:6], queries[2::7] * 50
    source = with_any_axes(points, metric, random, span, most_passing)
    short, stretch, error = source.bounds.sketch.rows, source.bounds.stretch, source.bounds.error
    apart = [oracle.distances(rows[:50], rows) for rows in (short, source.codes.rows)]
    assert (apart[0] <= stretch * apart[1] + 2 * error).all()
    allowed = Listed(np.flatnonzero(random.random(ROWS) < 0.7).astype(np.int32)) if filtered else None
    found = FlatIndex(source).scan(queries[:asked], k, allowed)
    plain = FlatIndex(type(source)(points, source.metric)).scan(queries[:asked], k, allowed)
    np.testing.assert_array_equal(found, plain)
    if kind == "plain" and not filtered:
        np.testing.assert_allclose(found[1], oracle.nearest(queries[:asked], points, k, metric)[1], atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_dataset_with_bounds_gives_the_oracles_answers_also_after_a_restart(tmp_path, metric):
    points, queries = oracle.clustered(12_000, 128, dtype=np.float32), oracle.clustered(20, 128, seed=1)
    # These lie off the points' surface, where the leading components say little.
    queries[:5] = np.random.default_rng(0).normal(size=(5, 128))
    rows, distances = oracle.nearest(queries.astype(np.float32), points, 10, metric)
    for is_first in (True, False):
        with vicino.open(tmp_path) as db:
            if is_first:
                db.create("d", metric=metric, index={"kind": "brute"})
                db.upsert("d", points)
                db.build("d")
            found = [db.neighbors("d", queries[0], k=10), *db.neighbors_batch("d", queries[1:], k=10)]
        np.testing.assert_array_equal(oracle.ids_of(found), rows)
        np.testing.assert_allclose(oracle.distances_of(found), distances, rtol=1e-9)
    [segment] = tmp_path.rglob("*.seg")
    assert "bounds_rows" in map_segment(segment, verify=True).arrays


def test_bounds_are_made_only_where_they_pay_and_are_saved_with_the_index():
    euclidean, points = METRICS["euclidean"], oracle.clustered(12_000, 128)
    index = FlatIndex(bounded(frozen(points), euclidean))
    assert index.bounds.sketch.rows.shape == (12_000, 32)
    np.testing.assert_equal(load_index(save_index(index), euclidean).bounds, index.bounds)
    assert bounded(np.random.default_rng(0).normal(size=points.shape), euclidean).bounds is NO_BOUNDS
    assert bounded(points, METRICS["manhattan"]).bounds is NO_BOUNDS
    assert bounded(np.ones_like(points), euclidean).bounds is NO_BOUNDS
