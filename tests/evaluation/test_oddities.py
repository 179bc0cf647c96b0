import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from tests.tuning.tables import store
from vicino.errors import InvalidError


def groups_within(vectors, radius, metric="euclidean"):
    _, parts = connected_components(cdist(vectors, vectors, metric) <= radius)
    groups = [np.flatnonzero(parts == part).tolist() for part in np.unique(parts)]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: (-len(group), group))


@pytest.mark.parametrize("index", ["brute", "kd_tree", "hnsw"])
def test_outliers_are_scored_by_the_mean_distance_to_their_neighbours(db, index):
    random = np.random.default_rng(0)
    vectors, new = random.standard_t(3, (400, 3)), np.array([[0, 0, 0], [50, 0, 0]])
    db.create("cloud", index={"kind": index})
    db.upsert("cloud", vectors)
    db.build("cloud")
    scores = np.sort(cdist(vectors, vectors), axis=1)[:, 1:6].mean(axis=1)
    found = db.outliers("cloud", k=5, limit=4)
    assert [(each.id, each.score) for each in found.results] == [
        (at, pytest.approx(scores[at])) for at in np.argsort(-scores)[:4]
    ]
    assert (found.median, found.results[0].percentile) == pytest.approx((np.median(scores), 99.75))
    usual, strange = db.outliers("cloud", new, k=5).results
    assert [usual.score, strange.score] == pytest.approx(np.sort(cdist(new, vectors))[:, :5].mean(axis=1))
    assert (usual.id, usual.percentile < 20, strange.percentile) == (None, True, 100)


@pytest.mark.parametrize("radius", [0, 0.02, 0.3, 1.2, 1e6])
def test_duplicates_are_the_points_that_short_distances_join_however_crowded(db, radius):
    random = np.random.default_rng(0)
    clumps = np.arange(4).repeat(40)[:, None] * [1, 0] + random.normal(0, 0.005, (160, 2))
    vectors = random.permutation(np.vstack([clumps, random.random((150, 2)) * 30, np.full((30, 2), 3.1)]))
    db.create("cloud")
    db.upsert("cloud", np.vstack([vectors, vectors[:5]]))
    db.delete("cloud", ids=range(340, 345))
    expected, found = groups_within(vectors, radius), db.duplicates("cloud", radius=radius, limit=1_000)
    assert found.groups == expected
    assert (found.total, found.copies) == (len(expected), sum(len(group) - 1 for group in expected))
    assert db.duplicates("cloud", radius=radius, limit=1).groups == expected[:1]


def test_both_keep_to_the_filter_and_say_which_features_do_not_count(db):
    frame = pd.DataFrame({"x": [0, 0, 0, 1, 9], "note": list("abcde")})
    store(db, "rows", frame, {"feature_weights": {"note": 0}}, ids=list("vwxyz"), labels=[1, 2, 1, 1, 2])
    found = db.duplicates("rows", filter={"$label": 1})
    assert found.groups == [["v", "x"]]
    assert "['note'] have the weight 0" in found.warnings[0]
    assert [each.id for each in db.outliers("rows", filter={"$label": 1}).results] == ["y", "v", "x"]
    assert db.outliers("rows", frame[4:], k=1).results[0].score == 0


def test_the_metric_decides_what_a_copy_is(db):
    db.create("arrows", metric="cosine")
    assert db.duplicates("arrows").groups == []
    with pytest.raises(InvalidError, match="at least 2 points"):
        db.outliers("arrows")
    db.upsert("arrows", [[0.1, 0.7], [1, 0], [0.3, 2.1]])
    assert db.duplicates("arrows").groups == [[0, 2]]
    db.change("arrows", metric="dot")
    with pytest.raises(InvalidError, match="dot is not a distance"):
        db.duplicates("arrows")
