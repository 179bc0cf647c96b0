"""The example's collaborative filtering, against the textbook formulas on a dense matrix."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from examples.recommending.hit_rate import report_hit_rates
from examples.recommending.methods import METHODS
from examples.recommending.publishing import publish
from examples.recommending.ratings import Ratings, generate_ratings

USERS, ITEMS = 90, 120
_generated = generate_ratings(USERS, ITEMS, tastes=4, per_user=16)
# A little noise, so that no two scores tie.
RATINGS = _generated._replace(values=_generated.values + np.random.default_rng(1).random(USERS * 16) / 10)


def number_of(name):
    return int(name.split("-")[1])


def table_of(run=slice(None)):
    table = np.zeros((USERS, ITEMS))
    for user, item, value in zip(*(column[run] for column in RATINGS), strict=True):
        table[number_of(user), number_of(item)] = value
    return table


def cosines(rows):
    return np.nan_to_num(1 - cdist(rows, rows, "cosine"))


def by_users(table):
    alike = cosines(table) - 2 * np.eye(USERS)
    alike[alike < np.sort(alike, axis=1)[:, [-30]]] = 0
    return alike @ table


def by_items(table):
    return table / table.sum(axis=1, keepdims=True) @ cosines(table.T)


def by_factors(table):
    """The SVD is randomised, so it gets the example's seed, and the users and rated items in order of their names."""
    cells = np.ix_(sorted(range(USERS), key=str), sorted(np.flatnonzero(table.any(axis=0)), key=str))
    left, strengths, right = randomized_svd(table[cells], 16, random_state=0)
    products = np.zeros(table.shape)
    products[cells] = left * strengths @ right
    return products + 0.05 * np.log1p((table > 0).sum(axis=0))


def best_unseen(scores, table, k):
    return np.argsort(np.where((table > 0) | ~table.any(axis=0), np.inf, -scores), axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize(("name", "formula"), [("users", by_users), ("items", by_items)])
def test_every_user_gets_the_unseen_items_that_the_formula_ranks_first(db, name, formula):
    method, table = METHODS[name](db, "shop"), table_of()
    publish(method, RATINGS)
    db.patch(method.alias(method.items), [{"id": "item-0", "metadata": {"in_stock": False}}])
    scores = formula(table)
    assert 0 in best_unseen(scores, table, 8)
    scores[:, 0] = -1

    truth = best_unseen(scores, table, 8)

    for user, history in RATINGS.histories().items():
        row = number_of(user)
        found = [(number_of(item["id"]), item["score"]) for item in method.recommend(user, history, 8)]
        assert found == [(item, pytest.approx(scores[row, item])) for item in truth[row]]


def test_users_and_items_that_are_newer_than_the_datasets_are_passed_over(db):
    methods = {name: method(db, "shop") for name, method in METHODS.items()}
    for method in methods.values():
        publish(method, RATINGS)
    history = RATINGS.histories()["user-1"]

    for method in methods.values():
        assert method.recommend("user-1", history | {"new": 5}, 5) == method.recommend("user-1", history, 5) != []
        assert method.recommend("newcomer", {"new": 5}, 5) == []
    assert methods["items"].recommend("newcomer", history, 5) == methods["items"].recommend("user-1", history, 5)


@pytest.mark.parametrize("name", ["users", "items"])
def test_ratings_of_zero_or_less_recommend_nothing(db, name):
    ratings = Ratings(np.array(["ann", "ann", "bo", "bo"]), np.array(["a", "b", "a", "c"]), np.array([-1.0, 0, 1, 1]))
    publish(method := METHODS[name](db, "shop"), ratings)

    assert method.recommend("ann", ratings.histories()["ann"], 5) == []


def test_the_hit_rates_are_those_of_the_formulas_and_leave_a_served_model_alone(db, capsys):
    served = publish(METHODS["items"](db, "shop"), RATINGS)
    cut = len(RATINGS.values) * 4 // 5
    early, late = table_of(slice(cut)), table_of(slice(cut, None))
    liked = (late >= RATINGS.values[:cut].mean()) & (early == 0)
    tried = liked.any(axis=1)

    def hit_rate(scores):
        return np.take_along_axis(liked, best_unseen(scores, early, 10), axis=1).any(axis=1)[tried].mean()

    report_hit_rates(db, "shop", RATINGS)

    title, *lines = capsys.readouterr().out.splitlines()
    # Equally popular items go in the order of their names.
    places = np.argsort(np.argsort([f"item-{item}" for item in range(ITEMS)]))
    assert f"for {tried.sum()} users" in title
    assert {name: float(rate) for name, rate in map(str.split, lines)} == {
        "popularity": pytest.approx(hit_rate((early > 0).sum(axis=0) - places / 1_000), abs=5e-4),
        "users": pytest.approx(hit_rate(by_users(early)), abs=5e-4),
        "items": pytest.approx(hit_rate(by_items(early)), abs=5e-4),
        "factors": pytest.approx(hit_rate(by_factors(early)), abs=5e-4),
    }
    assert db.aliases() == served
    assert [dataset.name for dataset in db.datasets()] == list(served.values())


def test_evaluation_says_when_there_is_nothing_to_hold_out(db):
    ratings = Ratings(np.array(["ann", "ann", "bo"]), np.array(["a", "b", "a"]), np.array([5.0, 4, 5]))

    with pytest.raises(SystemExit, match="sort the ratings by time"):
        report_hit_rates(db, "shop", ratings)
