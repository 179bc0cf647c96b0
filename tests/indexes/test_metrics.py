"""The metrics that need points of their own: haversine, hamming and jaccard."""

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors as theirs
from sklearn.model_selection import LeaveOneOut, cross_val_score

from tests import oracle
from vicino import neighbors as ours
from vicino.client import estimators as remote
from vicino.errors import InvalidError
from vicino.metrics import METRICS
from vicino.spec import INDEX_SPECS

NAMES = ["haversine", "hamming", "jaccard"]
KM_A_DEGREE = oracle.EARTH_RADIUS_KM * np.pi / 180
PLACES = [{"name": "lat"}, {"name": "lon"}]


def check(db, points, queries, metric, allowed, k=10, **options):
    results = db.neighbors_batch("d", queries, k=k, **options)
    rows, distances = oracle.nearest(queries, points, k, metric, allowed=allowed)
    found, found_distances = oracle.ids_of(results), oracle.distances_of(results)
    assert allowed[found].all()
    true_distances = np.take_along_axis(oracle.distances(queries, points, metric), found, axis=1)
    np.testing.assert_allclose(found_distances, true_distances, rtol=1e-9)
    if all(result["search"]["exact"] for result in results):
        np.testing.assert_array_equal(found, rows)
    else:
        # Many points tie under a discrete metric, and any of them is a right answer.
        assert (true_distances <= distances[:, -1:]).mean() >= 0.95
    return {result["search"]["strategy"] for result in results}


@pytest.mark.parametrize("metric", NAMES)
@pytest.mark.parametrize("kind", INDEX_SPECS)
def test_every_kind_agrees_with_the_oracle_or_refuses_by_name(db, kind, metric):
    if not INDEX_SPECS[kind].serves(METRICS[metric]):
        with pytest.raises(InvalidError, match=f"{kind} cannot search by {metric}"):
            db.create("d", index={"kind": kind}, metric=metric)
        return
    points, queries = oracle.suited_to(metric, 2100), oracle.suited_to(metric, 24, seed=1)
    rows, expected = np.arange(len(points)), {"brute" if kind == "auto" else kind}
    db.create("d", index={"kind": kind}, metric=metric)
    db.upsert("d", points[:2000])
    check(db, points, queries, metric, rows < 2000)
    db.build("d")
    assert check(db, points, queries, metric, rows < 2000) == expected

    db.upsert("d", points[2000:])
    doomed = np.unique(oracle.nearest(queries, points, 3, metric)[0])
    db.delete("d", doomed)
    live = ~np.isin(rows, doomed)
    assert check(db, points, queries, metric, live) == expected
    check(db, points, queries, metric, live, k=200, exact=True)
    check(db, points, queries, metric, live & (rows % 5 > 0), filter={"$id": {"$nin": rows[::5].tolist()}})


@pytest.mark.parametrize("kind", ["brute", "kd_tree", "ball_tree", "hnsw"])
def test_distances_are_right_at_the_poles_the_date_line_and_the_antipode(db, kind):
    points = [[90, 0], [90, -135], [0, 180], [0, -180], [0, -179.5], [0, 1e-7], [-90, 7], [0, 0]]
    db.create("d", metric="haversine", index={"kind": kind})
    db.upsert("d", np.array(points))
    db.build("d")

    def degrees_from(*place):
        found = db.neighbors("d", list(place), k=len(points))["neighbors"]
        return [each["distance"] / KM_A_DEGREE for each in sorted(found, key=lambda each: each["id"])]

    assert degrees_from(90, 33) == pytest.approx([0, 0, 90, 90, 90, 90, 180, 90], rel=1e-12, abs=0)
    assert degrees_from(0, -180) == pytest.approx([90, 90, 0, 0, 0.5, 180 - 1e-7, 90, 180], rel=1e-12, abs=0)
    assert degrees_from(0, 0)[5] == pytest.approx(1e-7, rel=1e-9)
    assert [point["vector"] for point in db.get("d", [1, 3])] == [[90, -135], [0, -180]]


def test_float32_places_are_right_to_a_metre_or_two(db):
    points, queries = oracle.places(500).astype(np.float32), oracle.places(20, seed=1).astype(np.float32)
    db.create("d", metric="haversine", dtype="float32", index={"kind": "kd_tree"})
    db.upsert("d", points)
    db.build("d")
    found = oracle.distances_of(db.neighbors_batch("d", queries))
    np.testing.assert_allclose(found, oracle.nearest(queries, points, 5, "haversine")[1], rtol=0, atol=0.002)


@pytest.mark.parametrize("kind", ["brute", "kd_tree", "ball_tree", "hnsw"])
def test_two_empty_sets_are_equal_and_share_nothing_with_another(db, kind):
    db.create("d", metric="jaccard", dtype="float32", index={"kind": kind})
    db.upsert("d", np.array([[1, 0, -2], [0, 0, 0]]))
    db.build("d")
    assert db.neighbors("d", [0, 0, 0])["neighbors"] == [{"id": 1, "distance": 0}, {"id": 0, "distance": 1}]
    assert db.neighbors("d", [5, 0, 0])["neighbors"] == [{"id": 0, "distance": 0.5}, {"id": 1, "distance": 1}]


@pytest.mark.parametrize(("metric", "radius"), [("haversine", 900), ("hamming", 0.375), ("jaccard", 0.5)])
def test_radius_votes_means_and_recommendations_use_the_metric(db, metric, radius):
    points, queries = oracle.suited_to(metric, 400), oracle.suited_to(metric, 12, seed=1)
    labels, targets = np.arange(400) % 2, np.arange(400) / 7
    db.create("d", metric=metric)
    db.upsert("d", points, labels=labels, targets=targets)
    matrix, (rows, distances) = oracle.distances(queries, points, metric), oracle.nearest(queries, points, 5, metric)

    within = [
        sorted(each["id"] for each in one["neighbors"]) for one in db.neighbors_batch("d", queries, radius=radius)
    ]
    assert any(within)
    assert within == [np.flatnonzero(row <= radius).tolist() for row in matrix]
    assert [each["label"] for each in db.classify_batch("d", queries)] == (labels[rows].sum(axis=1) > 2).tolist()
    means = [each["value"] for each in db.regress_batch("d", queries, weights="distance")]
    np.testing.assert_allclose(means, np.average(targets[rows], axis=1, weights=1 / distances))
    best = db.recommend("d", [{"vector": each.tolist()} for each in queries[:3]], strategy="best")
    assert oracle.ids_of([best])[0].tolist() == matrix[:3].min(axis=0).argsort(kind="stable")[:5].tolist()

    scores = db.evaluate("d", task="classify", k=[5], cv="loo").results
    others = oracle.distances(points, points, metric) + np.diag(np.full(400, np.inf))
    votes = labels[others.argsort(axis=1, kind="stable")[:, :5]].sum(axis=1) > 2
    assert [(each.metric, each.score) for each in scores] == [(metric, pytest.approx((votes == labels).mean()))]
    for finding in db.diagnose("d").findings:
        assert finding.code not in ("dominant_feature", "low_contrast", "coordinates")


def test_the_average_of_places_lies_between_them_across_the_date_line(db):
    db.create("d", metric="haversine", features=PLACES)
    db.upsert("d", np.array([[0, 170], [0, -170], [0, 0], [3, 180]]))
    assert db.recommend("d", [0, 1], k=1)["neighbors"][0]["distance"] == pytest.approx(3 * KM_A_DEGREE)
    [nearest] = db.neighbors("d", [0.001, -179.999], k=1, explain=True)["neighbors"]
    assert nearest["differences"]["lat"] == pytest.approx(1, abs=1e-3)


def test_evaluate_tries_haversine_on_places_that_are_searched_otherwise(db):
    points = oracle.places(120)
    labels = np.abs(points[:, 1]) > 179.5
    db.create("d", scaler="standard")
    db.upsert("d", points, labels=labels)
    with pytest.raises(InvalidError, match="scaler: haversine"):
        db.evaluate("d", metric=["haversine"])
    scores = db.evaluate("d", metric=["euclidean", "haversine"], scaler=["none"], k=[3], cv="loo").results
    for each, given in zip(scores, (points, np.radians(points)), strict=True):
        peer = theirs.KNeighborsClassifier(3, metric=each.metric)
        assert each.score == pytest.approx(cross_val_score(peer, given, labels, cv=LeaveOneOut()).mean())
    db.evaluate("d", metric=["haversine"], scaler=["none"], apply=True)
    assert oracle.distances_of([db.neighbors("d", [0, 0])]) == pytest.approx(
        oracle.nearest([0, 0], points, db.describe("d").defaults.k, "haversine")[1]
    )


def test_a_place_that_is_not_on_the_earth_is_refused_on_every_way_in(db, tmp_path):
    db.create("d", metric="haversine")
    with pytest.raises(InvalidError, match="got 3 values; haversine takes a latitude and then a longitude"):
        db.upsert("d", np.zeros((1, 3)))
    with pytest.raises(InvalidError, match=r"points\[1\].vector: got the latitude 151.2; expected -90 to 90"):
        db.upsert("d", np.array([[0, 0], [151.2, -33.9]]))
    db.upsert("d", np.array([[-33.9, 151.2]]))
    with pytest.raises(InvalidError, match=r"vector: got the longitude 181\.0; expected -180 to 180"):
        db.neighbors("d", [0, 181])

    (table := tmp_path / "places.csv").write_text("lat,lon\n1.5,2.5\n3.5,200.5\n")
    with pytest.raises(InvalidError, match=r"(line|row) \d: got the longitude 200\.5"):
        db.import_file("table", table, metric="haversine", features=["lat", "lon"])
    assert [(each.name, each.count) for each in db.datasets()] == [("d", 1)]

    db.create("plane")
    db.upsert("plane", np.array([[0, 0], [95, 0]]), ids=["in", "out"], labels=[0, 1])
    for use in (lambda: db.change("plane", metric="haversine"), lambda: db.evaluate("plane", metric=["haversine"])):
        with pytest.raises(InvalidError, match=r"the stored point .out.: got the latitude 95"):
            use()
    db.delete("plane", ["out"])
    db.change("plane", metric="haversine")
    assert db.neighbors("plane", [0, 2])["neighbors"][0]["distance"] == pytest.approx(2 * KM_A_DEGREE)


@pytest.mark.parametrize("metric", NAMES)
def test_an_imported_table_is_not_scaled(db, tmp_path, metric):
    points, table = oracle.suited_to(metric, 50), tmp_path / "table.parquet"
    frame = pd.DataFrame(points).add_prefix("x")
    frame.to_parquet(table)
    db.import_file("d", table, metric=metric, features=list(frame))
    check(db, points, oracle.suited_to(metric, 5, seed=1), metric, np.ones(50, bool))


CURVE = {"feature": 0, "values": [0, 1], "positions": [[0], [1]]}
SPOILERS = [{"scaler": "standard"}, {"pca": 1}, {"feature_weights": [1, 2]}, {"projections": [{"curves": [CURVE]}]}]


def test_settings_that_would_spoil_the_metric_are_refused(db):
    for metric in NAMES:
        for spoiler in SPOILERS:
            with pytest.raises(InvalidError, match=f"{min(spoiler)}: {metric}"):
                db.create("d", metric=metric, dim=2, **spoiler)
    for settings, cause in [
        ({"dim": 3}, "got 3 dimensions"),
        ({"features": [PLACES[0], {"name": "town", "type": "category"}]}, "got categories"),
        ({"features": PLACES, "missing": "median"}, "cannot fill in a coordinate"),
        ({"feature_weights": [1, 0]}, "takes none"),
    ]:
        with pytest.raises(InvalidError, match=cause):
            db.create("d", metric="haversine", **settings)


# scikit-learn says that it turns numbers into booleans for jaccard.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("metric", NAMES)
def test_the_estimators_give_scikit_learns_distances(metric, algorithm):
    points, queries = oracle.suited_to(metric, 300), oracle.suited_to(metric, 10, seed=1)
    if metric == "haversine":
        # Longitudes from 0 to a full turn are taken too.
        queries[:, 1] %= 360
        points, queries = np.radians(points), np.radians(queries)
    own = ours.NearestNeighbors(metric=metric, algorithm=algorithm, radius=0.45).fit(points)
    peer = theirs.NearestNeighbors(metric=metric, algorithm="brute", radius=0.45).fit(points)
    for asked in (queries, queries.tolist(), None):
        np.testing.assert_allclose(own.kneighbors(asked)[0], peer.kneighbors(asked)[0], rtol=1e-9)
    assert (own.radius_neighbors_graph(queries) != peer.radius_neighbors_graph(queries)).nnz == 0


def test_the_estimators_refuse_places_that_they_would_misread():
    with pytest.raises(ValueError, match="X has 3 features; haversine"):
        ours.NearestNeighbors(metric="haversine").fit(np.zeros((9, 3)))
    with pytest.raises(ValueError, match="in degrees"):
        remote.NearestNeighbors(metric="haversine").fit(np.zeros((9, 2)))
