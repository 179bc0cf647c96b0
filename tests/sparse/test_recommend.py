"""Recommendations by the sparse part, against the documented formulas on dense copies of the points."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import vicino
from tests import oracle
from tests.servers import refused
from tests.sparse.data import METRICS, distances, random_texts
from vicino.errors import InvalidError, NotFoundError

COUNT, DELETED = 240, [2, 50, 220]
LIVE = np.setdiff1d(np.arange(COUNT), DELETED)
_random = np.random.default_rng(0)
ROWS = sparse.csr_array(_random.normal(0.5, 1, (COUNT, 40)) * (_random.random((COUNT, 40)) < 0.2))
VECTORS, PLACES = _random.normal(size=(COUNT, 5)), _random.uniform(-80, 80, (COUNT, 2))
# Every text has a term, and each kind of term stands in more than one text.
TEXTS = [f"{text} n{at % 11} m{at % 17}" for at, text in enumerate(random_texts(COUNT))]
# Both lists have examples in the built segment and in the tail.
LIKED, DISLIKED = {3: 1, 230: 2.5, 141: 0.6}, {65: 1.2, 210: 0.7}


class Truth(NamedTuple):
    """Each point as a query, and the distances from some queries to every point."""

    queries: np.ndarray
    distances_from: Callable
    is_score: bool = False
    is_set: bool = False


def among(matrix, metric):
    matrix = sparse.csr_array(matrix)
    queries = (matrix != 0).toarray() * 1.0 if metric == "jaccard" else matrix.toarray()
    return Truth(
        queries, lambda some: distances(metric, sparse.csr_array(some), matrix), metric == "dot", metric == "jaccard"
    )


def bm25():
    counts = CountVectorizer().fit_transform(TEXTS).toarray()
    having, lengths = (counts[LIVE] > 0).sum(axis=0), counts.sum(axis=1, keepdims=True)
    idf = np.log(1 + (len(LIVE) - having + 0.5) / (having + 0.5))
    scores = idf * counts / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths[LIVE].mean()))
    return Truth(counts, lambda some: -some @ scores.T, is_score=True)


def tfidf(svd=None):
    matrix = TfidfVectorizer().fit([TEXTS[at] for at in LIVE]).transform(TEXTS)
    if svd:
        matrix = TruncatedSVD(svd, algorithm="arpack", random_state=0).fit(matrix[LIVE]).transform(matrix)
    return among(matrix, "cosine")


class Case(NamedTuple):
    settings: dict
    parts: dict
    truth: Callable
    written: Callable
    options: tuple = ()


def as_sparse(at):
    return {"sparse": {"indices": ROWS[[at]].indices.tolist(), "values": ROWS[[at]].data.tolist()}}


def as_text(at):
    return {"text": TEXTS[at]}


def as_vector(at):
    return {"vector": VECTORS[at].tolist()}


_BM25, _BOTH = {"text": {"weighting": "bm25"}}, {"data": VECTORS, "texts": TEXTS}
CASES = {
    **{
        metric: Case({"sparse": {"metric": metric}}, {"sparse": ROWS}, partial(among, ROWS, metric), as_sparse)
        for metric in METRICS
    },
    **{
        f"dense-{metric}": Case({"metric": metric}, {"data": VECTORS}, partial(among, VECTORS, metric), as_vector)
        for metric in ("cosine", "dot")
    },
    "dense-jaccard": Case(
        {"metric": "jaccard"},
        {"data": ROWS.toarray()},
        partial(among, ROWS, "jaccard"),
        lambda at: {"vector": ROWS[[at]].toarray()[0].tolist()},
    ),
    "tfidf": Case({"text": {}}, {"texts": TEXTS}, tfidf, as_text),
    "bm25": Case(_BM25, {"texts": TEXTS}, bm25, as_text),
    "svd": Case({"text": {}, "svd": 6}, {"texts": TEXTS}, partial(tfidf, 6), as_text),
    "hybrid-by-vector": Case(_BM25, _BOTH, partial(among, VECTORS, "euclidean"), as_vector),
    "hybrid-by-text": Case(_BM25, _BOTH, bm25, as_text, (("fusion", {"dense": 0}),)),
}


def load(db, name, case):
    db.create(name, **case.settings)
    for run in (slice(200), slice(200, COUNT)):
        db.build(name)
        parts = {field: part[run] for field, part in case.parts.items()}
        db.upsert(name, **parts, metadata=[{"odd": at % 2} for at in range(COUNT)[run]])
    db.delete(name, DELETED)


@pytest.fixture(scope="module")
def shops():
    with vicino.open() as db:
        for name, case in CASES.items():
            load(db, name, case)
        yield db


@pytest.fixture(scope="module", params=CASES)
def shop(request, shops):
    case = CASES[request.param]
    return partial(shops.recommend, request.param, **dict(case.options)), case.truth(), case


def weighted(examples, written=lambda at: {"id": at}):
    return [written(at) | {"weight": weight} for at, weight in examples.items()]


def expected(truth, strategy, liked, disliked, allowed=None):
    """Each point's distance, and infinity for one that may not be returned. By default the examples may not."""
    allowed = ~np.isin(np.arange(COUNT), [*liked, *disliked]) if allowed is None else allowed

    def mean(examples):
        return sum(weight * truth.queries[at] for at, weight in examples.items()) / sum(examples.values())

    def nearest(examples):
        each = [
            truth.distances_from(truth.queries[[at]])[0] * (weight if truth.is_score else 1 / weight)
            for at, weight in examples.items()
        ]
        return np.min([*each, np.full(COUNT, np.inf)], axis=0)

    if strategy == "average":
        center = 2 * mean(liked) - mean(disliked) if disliked else mean(liked)
        distance = truth.distances_from((1.0 * (center > 1e-9) if truth.is_set else center)[None])[0]
    else:
        distance = nearest(liked)
        allowed = allowed & (distance <= nearest(disliked))
    return np.where(allowed & np.isin(np.arange(COUNT), LIVE), distance, np.inf)


def ids_in(answer):
    return [point["id"] for point in answer["neighbors"]]


def assert_nearest(answer, distance, k):
    ids, found = ids_in(answer), [point["distance"] for point in answer["neighbors"]]
    assert len(set(ids)) == len(ids)
    assert found == pytest.approx(np.sort(distance[np.isfinite(distance)])[:k], abs=1e-6)
    assert found == pytest.approx(distance[ids], abs=1e-6)
    assert [-point["score"] for point in answer["neighbors"]] == found


@pytest.mark.parametrize("strategy", ["average", "best"])
def test_each_strategy_follows_its_formula_with_weights_and_negatives(shop, strategy):
    recommend, truth, _ = shop
    for disliked in ({}, DISLIKED):
        plain = recommend(list(LIKED), list(disliked), strategy=strategy, k=10)
        assert_nearest(plain, expected(truth, strategy, dict.fromkeys(LIKED, 1), dict.fromkeys(disliked, 1)), 10)
        for k in (10, COUNT):
            answer = recommend(weighted(LIKED), weighted(disliked), strategy=strategy, k=k, candidates=k)
            assert_nearest(answer, expected(truth, strategy, LIKED, disliked), k)


@pytest.mark.parametrize("strategy", ["average", "best"])
def test_filters_a_radius_and_pages_narrow_the_same_ranking(shop, strategy):
    recommend, truth, _ = shop
    distance = expected(truth, strategy, LIKED, DISLIKED)
    distance[::2] = distance[:30] = distance[-9:] = np.inf
    options = {"strategy": strategy, "filter": {"odd": 1, "$id": {"$nin": list(range(30))}}, "exclude": range(231, 240)}
    ask = partial(recommend, weighted(LIKED), weighted(DISLIKED), **options)

    assert_nearest(ask(k=12), distance, 12)
    assert ask(k=6, offset=6)["neighbors"] == ask(k=12)["neighbors"][6:]
    radius = np.sort(distance)[5].item() + 1e-5
    assert_nearest(ask(radius=radius), np.where(distance <= radius, distance, np.inf), COUNT)


@pytest.mark.parametrize("strategy", ["average", "best"])
def test_written_examples_mix_with_ids_and_do_not_hide_their_copies(shop, strategy):
    recommend, truth, case = shop
    liked = weighted(LIKED, lambda at: {"id": at} if at == 3 else case.written(at))

    answer = recommend(liked, weighted(DISLIKED, case.written), strategy=strategy, k=10)

    assert_nearest(answer, expected(truth, strategy, LIKED, DISLIKED, np.arange(COUNT) != 3), 10)


@pytest.mark.parametrize("strategy", ["average", "best"])
def test_each_diverse_pick_has_the_largest_gain(shop, strategy):
    recommend, truth, _ = shop
    distance = expected(truth, strategy, LIKED, DISLIKED)

    picks = ids_in(recommend(weighted(LIKED), weighted(DISLIKED), strategy=strategy, diversity=0.6, candidates=COUNT))

    assert len(picks) == 5
    for count, pick in enumerate(picks):
        apart = truth.distances_from(truth.queries[picks[:count]]).min(axis=0) if count else 0
        gains = -0.4 * distance + 0.6 * apart
        gains[picks[:count]] = -np.inf
        assert gains[pick] == pytest.approx(gains.max(), abs=1e-6)


def test_another_datasets_points_count_as_written_and_unknown_ids_can_be_skipped(shops, shop):
    recommend, truth, case = shop
    # Its settings and statistics differ from the searched dataset's, and must play no part.
    shops.create("source", **{field: {} for field in ("text", "sparse") if field in case.settings})
    try:
        points = [*LIKED, *DISLIKED]
        parts = {
            field: [TEXTS[at] for at in points] if part is TEXTS else part[points] for field, part in case.parts.items()
        }
        shops.upsert("source", **parts, ids=points)
        liked, disliked = weighted({"x": 9, **LIKED}), weighted({7: 9, **DISLIKED})
        for strategy in ("average", "best"):
            answer = recommend(liked, disliked, strategy=strategy, lookup_from="source", on_unknown="skip", k=10)
            assert_nearest(answer, expected(truth, strategy, LIKED, DISLIKED, True), 10)
            assert answer["unknown"] == ["x", 7]
    finally:
        shops.drop("source")


def test_unknown_ids_are_refused_or_listed(shop):
    recommend, truth, _ = shop
    with pytest.raises(NotFoundError, match=r"negative\[1]: no point of .* has the id 50"):
        recommend([3], [65, 50])

    answer = recommend(weighted({2: 9, **LIKED}), [50], on_unknown="skip")

    assert_nearest(answer, expected(truth, "average", LIKED, {}), 5)
    assert answer["unknown"] == [2, 50]
    assert "unknown" not in recommend([3])
    assert recommend([3], on_unknown="skip")["unknown"] == []
    for disliked in ([], [65]):
        nothing = recommend(["x"], disliked, on_unknown="skip", strategy="best", radius=1)
        assert (nothing["neighbors"], nothing["unknown"]) == ([], ["x"])


@pytest.mark.parametrize("name", CASES)
def test_a_dataset_without_points_gives_an_empty_answer(shops, name):
    case = CASES[name]
    shops.create("empty", **case.settings)
    try:
        for _ in ("never written", "emptied"):
            for options in ({}, {"strategy": "best", "diversity": 0.5}):
                ask = partial(shops.recommend, "empty", **options, **dict(case.options))
                assert ask([case.written(3)], [case.written(4)])["neighbors"] == []
                assert ask([3], lookup_from=name)["neighbors"] == []
                assert ask([3], on_unknown="skip")["unknown"] == [3]
            shops.upsert("empty", **case.parts)
            shops.delete("empty", range(2 * COUNT))
    finally:
        shops.drop("empty")


def test_with_both_parts_a_text_example_or_a_source_of_texts_chooses_the_words(shops):
    answer = shops.recommend("hybrid-by-vector", [3, as_text(4)], k=10)
    assert_nearest(answer, expected(bm25(), "average", {3: 1, 4: 1}, {}, np.arange(COUNT) != 3), 10)
    assert answer["search"]["strategy"] == "inverted"

    answer = shops.recommend("hybrid-by-vector", [3], lookup_from="tfidf", k=10)
    assert_nearest(answer, expected(bm25(), "average", {3: 1}, {}, True), 10)


@pytest.mark.parametrize("name", ["cosine", "euclidean", "jaccard", "tfidf", "bm25", "svd"])
@pytest.mark.parametrize("strategy", ["average", "best"])
def test_an_example_without_a_known_term_answers_as_that_query_does(shops, name, strategy):
    nothing = {"text": "unheard"} if "text" in CASES[name].settings else {"sparse": {"indices": [], "values": []}}

    answer = shops.recommend(name, [nothing], strategy=strategy)

    assert [{"id": each["id"], "distance": each["distance"]} for each in answer["neighbors"]] == shops.neighbors(
        name, **nothing
    )["neighbors"]
    assert len(shops.recommend(name, [nothing], [nothing], strategy=strategy, diversity=0.5)["neighbors"]) == 5


def test_under_jaccard_a_negative_never_draws_its_own_terms_in(db):
    db.create("d", sparse={"metric": "jaccard"})
    db.upsert("d", sparse.csr_array([[1, 0, 0, 0], [0, 1, 1, 1], [0, 1, 1, 1], [1, 0, 0, 0]]))

    assert ids_in(db.recommend("d", [0], [1])) == [3, 2]


def test_under_hamming_the_examples_vote_on_each_value(db):
    db.create("d", metric="hamming")
    db.upsert("d", [[1, 5, 7], [1, 6, 8], [2, 6, 9], [4, 6, 9], [1, 6, 9], [1, 5, 8], [3, 3, 3]])
    liked = weighted({0: 1, 1: 1.2, 2: 1.5})

    for disliked, nearest in (([], 4), ([3], 5)):
        [found] = db.recommend("d", liked, disliked, k=1)["neighbors"]
        assert (found["id"], found["distance"]) == (nearest, 0)


def test_under_haversine_the_mean_is_taken_on_the_sphere(db):
    db.create("d", metric="haversine")
    db.upsert("d", [[0, 179], [0, -179], *PLACES])

    answer = db.recommend("d", [0, 1], k=3)

    truth = np.sort(oracle.distances(np.array([[0.0, 180.0]]), PLACES, "haversine")[0])[:3]
    assert [point["distance"] for point in answer["neighbors"]] == pytest.approx(truth)


@pytest.mark.parametrize(
    ("name", "positive", "options", "cause"),
    [
        ("cosine", [{"text": "a"}], {}, r"positive\[0]: has no sparse"),
        ("bm25", [3, as_sparse(3)], {}, r"positive\[1]: has no text"),
        ("svd", [as_vector(3)], {}, r"positive\[0]: has no text"),
        ("dense-dot", [as_text(3)], {}, r"positive\[0]: has no vector"),
        ("hybrid-by-vector", [as_text(3), as_vector(3)], {}, r"positive\[1]: has no text"),
        ("hybrid-by-vector", [as_text(3)], {"fusion": {"sparse": 0}}, r"positive\[0]: has no vector"),
        ("cosine", [3, {"sparse": {"indices": [1, 1], "values": [1, 2]}}], {}, r"positive\[1]: has the index 1 twice"),
        ("bm25", [3], {"lookup_from": "dense-dot"}, "lookup_from: 'dense-dot' has no text"),
        ("bm25", [3], {"lookup_from": "cosine"}, r"positive\[0] \(from 'cosine'\): has no text"),
        ("dense-dot", [3], {"lookup_from": "svd"}, "lookup_from: 'svd' has no vector"),
        ("cosine", [{"id": 3, "weight": 0}], {}, "weight"),
        ("cosine", [{"id": 3, "text": "a"}], {}, "exactly one of"),
        ("cosine", [3], {"radius": -1}, "radius: got -1"),
    ],
)
def test_an_example_that_does_not_fit_is_named(shops, name, positive, options, cause):
    with pytest.raises(InvalidError, match=cause):
        shops.recommend(name, positive, **options)


def test_a_batch_over_http_passes_its_options_to_each_query(create):
    dataset = create(**_BM25)
    dataset.call("points", points=[{"text": text} for text in TEXTS])
    dataset.delete(DELETED)
    queries = [{"positive": weighted(LIKED), "negative": weighted(DISLIKED)}, {"positive": [2]}]

    first, second = dataset.call("recommend/batch", queries=queries, on_unknown="skip", include=["text"])["results"]

    assert_nearest(first, expected(bm25(), "average", LIKED, DISLIKED), 5)
    assert [point["text"] for point in first["neighbors"]] == [TEXTS[at] for at in ids_in(first)]
    assert (second["neighbors"], second["unknown"]) == ([], [2])
    assert "queries[1]" in refused(dataset.post("recommend/batch", queries=queries), 404)
