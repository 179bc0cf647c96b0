import numpy as np
import pandas as pd
import pytest

from tests.tuning.tables import checkers, houses, store


def found(db, name, code):
    return [finding for finding in db.diagnose(name).findings if finding.code == code]


def test_a_feature_that_gives_the_answer_away_is_named_until_it_is_switched_off(db):
    (homes, prices), (board, colours) = houses(300), checkers(300)
    store(db, "homes", homes.assign(tax=np.log(prices) + np.random.default_rng(0).normal(0, 0.01, 300)), targets=prices)
    store(db, "board", board.assign(box=np.where(colours == "black", "left", "right")), labels=colours)
    for name, feature in [("homes", "tax"), ("board", "box")]:
        (finding,) = found(db, name, "leaking_feature")
        assert finding.feature == feature
        assert f"follows from '{feature}'" in db.tune(name).warnings[0]
        db.change(name, **finding.settings)
        assert found(db, name, "leaking_feature") == []


def test_a_file_that_is_sorted_by_its_labels_leaks_nothing_by_that(db):
    store(db, "sorted", pd.DataFrame({"a": 1, "b": [0, 1] * 200}), labels=["x"] * 200 + ["y"] * 200)
    assert found(db, "sorted", "leaking_feature") == []


@pytest.mark.parametrize("names", [("lat", "lon"), ("Latitude", "Longitude"), ("pickupLat", "pickup_lng")])
def test_the_remedy_for_coordinates_makes_a_kilometre_the_same_both_ways(db, names):
    random, (north, east) = np.random.default_rng(0), names
    frame = pd.DataFrame({north: random.normal(60, 0.01, 200), east: random.normal(10, 0.3, 200), "long_flat": 5})
    store(db, "map", frame)
    (finding,) = found(db, "map", "coordinates")
    assert finding.features == [north, east]
    db.change("map", **finding.settings)
    assert found(db, "map", "coordinates") == []
    # At 60 degrees north, a degree of longitude is half as long as one of latitude.
    steps = [frame.iloc[0] + step for step in ([0.001, 0, 0], [0, 0.002, 0])]
    northward, eastward = (db.neighbors("map", step, k=1, exclude=range(1, 200))["neighbors"][0] for step in steps)
    assert northward["distance"] == pytest.approx(eastward["distance"], rel=0.01)


def test_labels_that_differ_only_in_spelling_are_grouped_and_those_that_mean_otherwise_are_not(db):
    alike = [">50K", ">50K", ">50K.", "New York", "New York", "new-york", "NEW YORK"]
    apart = ["<=50K", "A", "A-", "A+", "C", "C#", "1.5", "15", "-1", "1", "?", "!"]
    db.create("labels")
    db.upsert("labels", np.arange(19.0)[:, None], labels=alike + apart)
    (finding,) = found(db, "labels", "similar_labels")
    assert (finding.groups, finding.count) == ([[">50K", ">50K."], ["New York", "NEW YORK", "new-york"]], 3)
