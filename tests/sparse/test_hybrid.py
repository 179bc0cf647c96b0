from collections import Counter

import numpy as np
import pytest

from tests.postgres import flags_for
from tests.servers import refused
from tests.sparse.data import random_texts
from vicino.errors import InvalidError
from vicino.store import backup

TEXTS, VECTORS = random_texts(500), np.random.default_rng(0).normal(size=(500, 6))


@pytest.fixture
def both(db):
    db.create("d", text={"weighting": "bm25"}, index={"kind": "hnsw", "ef_search": 500})
    for run in (slice(400), slice(400, 500)):
        db.build("d")
        numbers = np.arange(500)[run]
        db.upsert("d", VECTORS[run], texts=TEXTS[run], labels=numbers % 2, metadata=[{"odd": at % 2} for at in numbers])
    db.delete("d", range(0, 500, 9))
    return db


def fused(dense, sparse, k, weights=(1, 1), constant=60):
    scores = Counter()
    for weight, ranking in zip(weights, (dense, [each for each in sparse if each["distance"] < 0]), strict=True):
        for rank, neighbor in enumerate(ranking, 1):
            scores[neighbor["id"]] += weight / (constant + rank)
    return [(point, pytest.approx(-scores[point])) for point in sorted(scores, key=lambda at: (-scores[at], at))[:k]]


def pairs(answer):
    return [(each["id"], each["distance"]) for each in answer["neighbors"]]


@pytest.mark.parametrize("options", [{}, {"filter": {"odd": 1}, "exclude": [1, 3]}])
def test_both_rankings_are_fused_by_reciprocal_rank_under_one_filter(both, options):
    vectors, texts = np.random.default_rng(1).normal(size=(4, 6)), ["free prize", "w250", "unheard", "the run"]
    dense, sparse = (both.neighbors_batch("d", part, k=100, **options) for part in (vectors, texts))

    answers = both.neighbors_batch("d", vectors, texts=texts, k=8, **options)

    for answer, first, second in zip(answers, dense, sparse, strict=True):
        assert pairs(answer) == fused(first["neighbors"], second["neighbors"], 8)
    fusion = {"dense": 0.5, "sparse": 3, "constant": 10, "depth": 20}
    one = both.neighbors("d", vectors[0], text=texts[0], k=8, fusion=fusion, **options)
    assert pairs(one) == fused(dense[0]["neighbors"][:20], sparse[0]["neighbors"][:20], 8, (0.5, 3), 10)


def test_a_stored_point_is_searched_by_both_its_parts_unless_one_has_no_weight(both):
    dense, sparse = (both.neighbors("d", part, k=100, exclude=[5]) for part in (VECTORS[5], TEXTS[5]))

    assert pairs(both.neighbors("d", id=5, k=8)) == fused(dense["neighbors"], sparse["neighbors"], 8)
    assert pairs(both.neighbors("d", id=5, k=100, fusion={"sparse": 0})) == pairs(dense)
    assert pairs(both.neighbors("d", id=5, k=100, fusion={"dense": 0})) == pairs(sparse)


def test_evaluation_and_coverage_take_the_fused_ranking(both):
    ids = [point["id"] for point in both.get("d")]
    predicted = [answer["label"] for answer in both.classify_batch("d", ids=ids, k=3, exact=True, coverage=0.9)]

    score = both.evaluate("d", k=[3], cv="loo").best.score

    assert score == pytest.approx(np.mean(np.array(predicted) == np.array(ids) % 2))


def test_what_needs_distances_is_refused(both):
    with pytest.raises(InvalidError, match="radius: a query with both parts"):
        both.neighbors("d", VECTORS[0], text="free", radius=1)
    with pytest.raises(InvalidError, match="a fused rank is not a distance"):
        both.classify("d", VECTORS[0], text="free", weights="distance")
    with pytest.raises(InvalidError, match="give exactly one of vector and features"):
        both.upsert("d", ["a text alone"])


def test_both_parts_outlive_a_kill_and_a_backup_and_reach_every_worker(launch, database_url, tmp_path):
    server = launch("--workers", 2, *flags_for(database_url))
    dataset = server.create("d", text={"ngrams": 2}, refit="manual")
    points = [{"vector": vector, "text": text} for vector, text in zip(VECTORS.tolist(), TEXTS, strict=True)]
    dataset.call("points", points=points[:400])
    dataset.build()
    dataset.call("points", points=[*points[400:], {"vector": [0] * 6}])
    dataset.delete([7, 450])

    def state(server):
        answer = server.http.post(
            f"{dataset.path}/neighbors", json={**points[3], "k": 20}, headers={"connection": "close"}
        )
        return pairs(answer.json()), server.dataset("d").all_points()

    before = state(server)
    assert [point["text"] for point in before[1]] == [*TEXTS[:7], *TEXTS[8:450], *TEXTS[451:], ""]
    assert all(state(server) == before for _ in range(5))
    assert "got 1 dense parts and 2" in refused(dataset.post("neighbors/batch", vectors=[[0] * 6], texts=["a", "b"]))
    server.kill()
    backup.back_up(server.data_dir, database_url, tmp_path / "backup")
    backup.restore(tmp_path / "backup", tmp_path / "restored", None)
    assert state(launch(data_dir=tmp_path / "restored")) == before
