from collections import Counter

import numpy as np
import pytest

from tests import oracle
from tests.servers import b64, ok, refused

COUNT, DIM = 1_500, 12
POINTS = oracle.clustered(COUNT, DIM)
_random = np.random.default_rng(1)
POPULARITY = np.where(_random.random(COUNT) < 0.2, 0, _random.integers(1, 100, COUNT) / 4)
BRAND, IN_STOCK = _random.integers(0, 40, COUNT), _random.random(COUNT) < 0.7
LIKED, DISLIKED = [3, 141, 592], [65, 358]


def metadata_of(row):
    popularity = POPULARITY[row].item()
    sales = {"sales": {"rank": int(popularity) if popularity.is_integer() else popularity}} if popularity else {}
    return {"brand": f"b{BRAND[row]}", "in_stock": bool(IN_STOCK[row]), **sales}


@pytest.fixture(scope="module", params=["euclidean", "cosine", "dot", "manhattan"])
def shop(request, server):
    dataset = server.create(metric=request.param)
    dataset.add(POINTS, metadata=map(metadata_of, range(COUNT)))
    yield dataset, request.param
    dataset.drop()


def expected(metric, positive, negative=(), *, k, strategy="average", allowed=True, candidates=200, **ranking):
    """The documented stages, in the plainest way. Returns ids, distances and scores."""
    liked, disliked = POINTS[positive], POINTS[list(negative)]
    allowed = allowed & ~np.isin(np.arange(COUNT), [*positive, *negative])
    if strategy == "best":
        distance = oracle.distances(liked, POINTS, metric).min(axis=0)
        if negative:
            allowed &= distance <= oracle.distances(disliked, POINTS, metric).min(axis=0)
    else:
        mean = liked.mean(axis=0)
        distance = oracle.distances(mean + (mean - disliked.mean(axis=0)) if negative else mean, POINTS, metric)[0]
    pool = [row for row in distance.argsort(kind="stable") if allowed[row]][: max(candidates, k)]
    score, diversity = -distance + ranking.get("weight", 0) * POPULARITY, ranking.get("diversity", 0)
    pool.sort(key=lambda row: -score[row])
    picks = []
    while pool and len(picks) < k:
        apart = oracle.distances(POINTS[picks], POINTS[pool], metric).min(axis=0) if picks and diversity else 0
        picks.append(pool.pop(int(np.argmax((1 - diversity) * score[pool] + diversity * apart))))
        if (BRAND[picks] == BRAND[picks[-1]]).sum() == ranking.get("per_group"):
            pool = [row for row in pool if BRAND[row] != BRAND[picks[-1]]]
    return picks, distance[picks], score[picks]


def ids_in(answer):
    return [point["id"] for point in answer["neighbors"]]


def assert_is(answer, truth):
    ids, distances, scores = truth
    assert ids_in(answer) == ids
    assert [point["distance"] for point in answer["neighbors"]] == pytest.approx(distances)
    assert [point["score"] for point in answer["neighbors"]] == pytest.approx(scores)


@pytest.mark.parametrize("strategy", ["average", "best"])
@pytest.mark.parametrize("negative", [[], DISLIKED])
def test_each_strategy_follows_its_formula(shop, strategy, negative):
    dataset, metric = shop
    for k in (10, 700, COUNT):
        answer = dataset.call("recommend", positive=LIKED, negative=negative, strategy=strategy, k=k)
        assert_is(answer, expected(metric, LIKED, negative, strategy=strategy, k=k))


@pytest.mark.parametrize("strategy", ["average", "best"])
@pytest.mark.parametrize(
    "ranking",
    [
        {"weight": 0.05},
        {"weight": -1},
        {"diversity": 0.4},
        {"diversity": 1},
        {"per_group": 1},
        {"weight": 0.02, "diversity": 0.3, "per_group": 2},
    ],
    ids=str,
)
def test_boost_diversity_and_groups_follow_their_formulas(shop, strategy, ranking):
    dataset, metric = shop
    options = {"diversity": ranking.get("diversity", 0), "filter": {"in_stock": True}, "exclude": list(range(300))}
    if "weight" in ranking:
        options["boost"] = {"field": "sales.rank", "weight": ranking["weight"]}
    if "per_group" in ranking:
        options |= {"group_by": "brand", "per_group": ranking["per_group"]}
    common = {"positive": LIKED, "negative": DISLIKED, "strategy": strategy, "k": 20, "candidates": 120}
    allowed = IN_STOCK & (np.arange(COUNT) >= 300)
    assert_is(dataset.call("recommend", **common, **options), expected(metric, **common, allowed=allowed, **ranking))


def test_best_finds_the_few_points_that_many_negatives_leave(shop):
    dataset, metric = shop
    crowd = list(range(100, 700))
    answer = dataset.call("recommend", positive=[3], negative=crowd, strategy="best", k=30)
    assert_is(answer, expected(metric, [3], crowd, strategy="best", k=30))


def test_the_pool_widens_until_the_groups_are_filled(shop):
    dataset, metric = shop
    for k, per_group in ((35, 1), (500, 3)):
        answer = dataset.call("recommend", positive=LIKED, k=k, candidates=1, group_by="brand", per_group=per_group)
        assert_is(answer, expected(metric, LIKED, k=k, candidates=COUNT, per_group=per_group))
    assert len(answer["neighbors"]) == 40 * 3


def test_radius_without_k_gives_every_point_within_it(shop):
    dataset, metric = shop
    for strategy in ("average", "best"):
        ids, distances, _ = expected(metric, LIKED, DISLIKED, strategy=strategy, k=301)
        radius = distances[-2:].mean()
        answer = dataset.call("recommend", positive=LIKED, negative=DISLIKED, strategy=strategy, radius=radius)
        assert (ids_in(answer), answer["truncated"]) == (ids[:-1], False)


@pytest.mark.parametrize("index", ["brute", "hnsw"])
def test_pages_neither_repeat_nor_skip_even_past_the_pool(create, index):
    dataset = create(index={"kind": index})
    # Rounding makes many distances equal.
    dataset.add(POINTS[:, :3].round(), metadata=map(metadata_of, range(COUNT)))
    dataset.build()
    ranked = {"boost": {"field": "sales.rank", "weight": 0.1}, "diversity": 0.3, "group_by": "brand", "per_group": 4}
    for options in ({}, {"strategy": "best", "negative": DISLIKED}, ranked):
        ask = {"positive": LIKED, "candidates": 40, **options}
        by_size = {
            k: [found for at in range(0, 140, k) for found in ids_in(dataset.call("recommend", **ask, k=k, offset=at))]
            for k in (7, 35)
        }
        assert by_size[7] == by_size[35]
        assert len(set(by_size[7])) == 140
    assert dataset.call("recommend", positive=LIKED, offset=COUNT)["neighbors"] == []


def test_groups_are_values_as_filters_see_them(create):
    dataset = create()
    groups = [1, 1.0, True, "1", ["a", "b"], "b", ["c", "a"], "c", None, None, 2**53 + 1, float(2**53)]
    metadata = [{"g": group} for group in groups] + [{}, None]
    dataset.add(np.arange(14.0)[:, None], metadata=metadata, label=[row // 5 for row in range(14)])
    ask = {"positive": [{"vector": [-1]}], "k": 14}
    assert ids_in(dataset.call("recommend", **ask, group_by="g")) == [0, 2, 3, 4, 7, 8, 9, 10, 11, 12, 13]
    assert ids_in(dataset.call("recommend", **ask, group_by="$label", per_group=2)) == [0, 1, 5, 6, 10, 11]


def test_boost_reads_numbers_only_and_follows_patches(create):
    dataset = create()
    values = [2, "9", True, [1, 4.5], -3, 1e308]
    dataset.add(np.zeros((6, 1)), metadata=[{"n": value} for value in values], target=range(6))

    def scores(field, weight=2):
        answer = dataset.call("recommend", positive=[{"vector": [1]}], k=6, boost={"field": field, "weight": weight})
        return {point["id"]: point["score"] for point in answer["neighbors"]}

    assert np.isfinite(scores("n", 3e38)[5])
    dataset.patch([{"id": 5, "metadata": {"n": None}}, {"id": 0, "metadata": {"n": 10}}])
    assert list(scores("n").items()) == [(0, 19), (3, 8), (1, -1), (2, -1), (5, -1), (4, -7)]
    assert scores("$target") == {row: 2 * row - 1 for row in range(6)}


def test_a_user_id_finds_items_in_the_items_own_space(create):
    users, items = create(scaler="minmax"), create(scaler="standard")
    tastes = oracle.clustered(5, DIM, seed=2)
    users.add(tastes)
    items.add(POINTS)
    center, scale = POINTS.mean(axis=0), POINTS.std(axis=0)
    query = tastes[2] + (tastes[2] - (POINTS[7] + tastes[4]) / 2)
    rows, distances = oracle.nearest((query - center) / scale, (POINTS - center) / scale, COUNT)
    negative = [{"vector": b64(POINTS[7])}, "4"]
    answer = items.call("recommend", positive=[2], negative=negative, lookup_from=users.name, k=COUNT)
    # Items 2 and 4 are not the users 2 and 4, so they stay in.
    assert_is(answer, (rows[0].tolist(), distances[0], -distances[0]))


def test_examples_by_feature_name_match_by_name_across_datasets(create):
    features = [{"name": "size"}, {"name": "colour", "type": "category"}]
    users, items = create(features=features[::-1]), create(features=features)
    users.call("points", points=[{"id": "ann", "features": {"size": 2, "colour": "red"}}])
    named = [{"size": 2, "colour": "blue"}, {"size": 2.5, "colour": "red"}, {"size": 9, "colour": "red"}]
    items.call("points", points=[{"features": each} for each in named])
    answer = items.call("recommend", positive=["ann"], lookup_from=users.name)
    assert_is(answer, ([1, 0, 2], [0.5, 2**0.5, 7], [-0.5, -(2**0.5), -7]))
    assert ids_in(items.call("recommend", positive=[{"features": named[2]}, 2])) == [1, 0]


def test_a_batch_answers_as_its_items_would_alone(server):
    iris = server.dataset("iris")
    shared = {"k": 4, "diversity": 0.5, "group_by": "$label", "per_group": 3, "include": ["vector"]}
    queries = [{"positive": [0], "exclude": [17]}, {"positive": [60, 120], "strategy": "best", "k": 7, "diversity": 0}]
    results = iris.call("recommend/batch", queries=queries, **shared)["results"]
    assert [each["neighbors"] for each in results] == [
        iris.call("recommend", **shared | query)["neighbors"] for query in queries
    ]
    assert max(Counter(point["label"] for point in results[1]["neighbors"]).values()) == 3
    assert "queries[1]: positive[0]" in refused(
        iris.post("recommend/batch", queries=[{"positive": [0]}, {"positive": [999]}]), 404
    )
    assert "candidates" in refused(iris.post("recommend/batch", queries=[{"positive": [0]}] * 201, candidates=10_000))


@pytest.mark.parametrize("strategy", ["average", "best"])
def test_nothing_to_recommend_is_an_empty_answer(create, strategy):
    dataset = create()
    ask = {"strategy": strategy, "negative": [{"vector": [0, 1]}], "diversity": 0.5, "group_by": "g"}
    assert dataset.call("recommend", positive=[{"vector": [1, 2]}], **ask)["neighbors"] == []
    dataset.add(np.eye(2))
    assert dataset.call("recommend", positive=[0, 1], **ask)["neighbors"] == []
    assert dataset.call("recommend", positive=[0], filter={"g": 1}, **ask)["neighbors"] == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"positive": []}, 422, "positive"),
        ({"positive": [0] * 1_001}, 422, "positive"),
        ({"positive": [1.5]}, 422, "positive[0]"),
        ({"positive": [{}]}, 422, "expected an id, or an object"),
        ({"positive": [{"vector": [1, "x"]}]}, 422, "positive[0].vector[1]"),
        ({"negative": [1, {"vector": [1, 2]}]}, 422, "negative[1]: got 2 values; expected 4"),
        ({"negative": [1, "gone"]}, 404, "negative[1]: no point of 'iris' has the id 'gone'"),
        ({"lookup_from": "nowhere"}, 404, "lookup_from: no dataset"),
        ({"lookup_from": "wine"}, 422, "positive[0] (from 'wine')"),
        ({"per_group": 2}, 422, "per_group: needs group_by"),
        ({"group_by": "$id"}, 422, "group_by"),
        ({"boost": {"field": "$x", "weight": 1}}, 422, "boost.field"),
        ({"diversity": 1.1}, 422, "diversity"),
        ({"offset": 99999999999999999}, 422, "offset"),
        ({"candidates": 99999999999999999}, 422, "candidates"),
        ({"radius": -1}, 422, "radius"),
    ],
)
def test_a_bad_request_names_its_fault(server, body, status, cause):
    assert cause in refused(server.dataset("iris").post("recommend", **{"positive": [0]} | body), status)


def test_the_documented_examples_run(server):
    paths = ok(server.http.get("/openapi.json"))["paths"]
    for route in ("recommend", "recommend/batch"):
        body = paths[f"/v1/datasets/{{name}}/{route}"]["post"]["requestBody"]["content"]["application/json"]["example"]
        answer = server.dataset("iris").call(route, **body)
        assert len(answer.get("results", [answer])[0]["neighbors"]) == body["k"]
