"""A query that is answered, but probably not as it was meant, says so."""

import pytest

PEOPLE = [("female", "Private", 30, "low"), ("male", "State", 50, "high"), ("male", None, 40, "low")]
KNOWN = {"sex": "female", "work": "Private", "age": 30}


@pytest.fixture(scope="module")
def people(server):
    features = [{"name": "sex", "type": "category"}, {"name": "work", "type": "category"}, {"name": "age"}]
    dataset = server.create(features=features, missing="median")
    points = [{"features": dict(zip(KNOWN, row, strict=False)), "label": row[3], "target": 1.0} for row in PEOPLE]
    dataset.call("points", points=points)
    yield dataset
    dataset.drop()


@pytest.mark.parametrize("route", ["neighbors", "classify", "regress"])
@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"sex": "Female"}, "'sex': the fit never saw 'Female', so it matches no point; did you mean 'female'?"),
        ({"work": " Private"}, "'work': the fit never saw ' Private', so it matches no point; did you mean 'Private'?"),
        ({"work": "?"}, "'work': the fit never saw '?', so it matches no point; it saw ['Private', 'State']"),
        ({"age": None}, "'age' has no value, so the median, 40, was filled in"),
        ({"work": None}, "'work' has no value, so it matches the points without one"),
        ({"sex": None}, "'sex' has no value, so it matches no point"),
    ],
)
def test_an_unseen_category_or_a_missing_value_is_named(people, route, change, warning):
    assert people.call(route, features=KNOWN | change)["warnings"] == [warning]
    for batch in (
        {"features": [KNOWN, KNOWN | change]},
        {"queries": [{"features": KNOWN | each} for each in ({}, change)]},
    ):
        assert [answer.get("warnings") for answer in people.call(f"{route}/batch", **batch)["results"]] == [
            None,
            [warning],
        ]


def test_a_feature_of_weight_zero_gets_no_warning(server):
    features = [{"name": "sex", "type": "category"}, {"name": "work", "type": "category"}, {"name": "age"}]
    dataset = server.create(features=features, missing="median", feature_weights={"work": 0, "age": 0})
    dataset.call("points", points=[{"features": KNOWN}])

    answer = dataset.call("neighbors", k=1, features={"sex": None, "work": "?", "age": None})

    assert answer["warnings"] == ["'sex' has no value, so it matches no point"]


def test_a_recommendations_example_is_named(people):
    [warning] = people.call("recommend", positive=[0, {"features": KNOWN | {"sex": "Male"}}])["warnings"]
    assert warning.startswith("positive[1]: 'sex': the fit never saw 'Male'")


def test_an_evaluation_names_the_labels_and_categories_that_only_its_test_points_have(people):
    test = [{"features": KNOWN | {"sex": "Female"}, "label": label} for label in ("low.", "high.", "low")]
    labels, categories, *_ = people.call("evaluate", k=[1], test=test)["warnings"]
    assert labels.startswith("2 of the 3 test points have a label that no training point has")
    assert "['high.', 'low.']" in labels
    assert categories.startswith("In 3 of the 3 test points, 'sex': the fit never saw 'Female'")
