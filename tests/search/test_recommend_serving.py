"""Recommendations on a graph, and while the data moves."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from tests import oracle
from tests.servers import Dataset, b64, eventually, ok

COUNT, DIM = 64_000, 16
_random = np.random.default_rng(0)
FACTORS = (oracle.clustered(COUNT, DIM) * _random.lognormal(0, 0.5, (COUNT, 1))).astype(np.float32)
USERS = oracle.clustered(20, DIM, seed=1, dtype=np.float32)
IN_STOCK = _random.random(COUNT) < 0.7


@pytest.fixture(scope="module")
def items(server):
    dataset = server.create(metric="dot", index={"kind": "hnsw", "ef_construction": 64})
    dataset.add(FACTORS, metadata=[{"in_stock": flag} for flag in IN_STOCK.tolist()])
    dataset.build()
    yield dataset
    dataset.drop()


def for_users(items, users=USERS, **options):
    queries = [{"positive": [{"vector": b64(user)}]} for user in users]
    return items.call("recommend/batch", queries=queries, **options)["results"]


@pytest.mark.parametrize("k", [1, 10, 1_000])
def test_dot_on_unnormalised_factors_reaches_its_recall(items, k):
    results = for_users(items, k=k)
    assert {result["search"]["strategy"] for result in results} == {"hnsw"}
    assert oracle.recall(results, oracle.nearest(USERS, FACTORS, k, "dot")[0]) >= 0.95
    filtered = for_users(items, k=k, filter={"in_stock": True})
    assert oracle.recall(filtered, oracle.nearest(USERS, FACTORS, k, "dot", allowed=IN_STOCK)[0]) >= 0.95


@pytest.mark.parametrize("seen", [500, 5_000, 50_000])
def test_excluding_exactly_the_nearest_costs_no_recall(items, seen):
    for user in USERS[:3]:
        order = oracle.nearest(user, FACTORS, COUNT, "dot")[0][0]
        truth = order[seen:][IN_STOCK[order[seen:]]][:10]
        for candidates in (10, 200):
            options = {"exclude": order[:seen].tolist(), "filter": {"in_stock": True}, "candidates": candidates}
            assert oracle.ids_of(for_users(items, [user], k=10, **options))[0].tolist() == truth.tolist()


def test_patches_show_at_once_and_cause_no_build(items, server):
    segment = max(server.data_dir.rglob("*.seg"), key=lambda path: path.stat().st_size)
    index_before = items.get()["index_in_use"]
    # Enough of them to compact the table.
    for number in range(5):
        ids = range(number * 1_000, number * 1_000 + 15_000)
        items.patch([{"id": each, "metadata": {"sale": number}} for each in ids])
        found = oracle.ids_of(for_users(items, k=10, filter={"sale": number}))
        assert found.shape == (len(USERS), 10)
        assert np.isin(found, ids).all()
        assert (items.get()["status"], items.get()["index_in_use"]) == ("ready", index_before)
    items.build()
    assert list(segment.parent.glob("*.seg")) == [segment]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_swap_under_load_fails_no_request_and_mixes_no_generations(launch, workers):
    server, done, seen = launch("--workers", workers), threading.Event(), set()

    def publish(generation):
        """Only a user and an item of one generation are at distance 0."""
        for kind in ("users", "items"):
            server.create(f"{kind}{generation}").add([[float(generation)]], label=[generation])
        aliases = {kind: f"{kind}{generation}" for kind in ("users", "items")}
        ok(server.http.post("/v1/aliases", json={"set": aliases}))

    def ask():
        with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
            items, query = Dataset(http, "items"), {"positive": [0], "lookup_from": "users"}
            for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                # The batch is too long for the event loop, so it spans swaps on a thread.
                batch = turn % 2 and items.call("recommend/batch", queries=[query] * 30)["results"]
                found = [answer["neighbors"][0] for answer in batch or [items.call("recommend", **query)]]
                assert {(item["distance"], item["label"]) for item in found} == {(0, found[0]["label"])}
                seen.add(found[0]["label"])

    publish(0)
    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            for generation in range(1, 13):
                publish(generation)
                for kind in ("users", "items"):
                    server.dataset(f"{kind}{generation - 1}").drop()
                eventually(lambda wanted=generation: wanted in seen or any(asker.done() for asker in askers))
        finally:
            done.set()
    assert [asker.result() for asker in askers] == [None] * 3
    assert seen >= set(range(1, 13))
    if workers == 1:
        assert ok(server.restart().http.get("/v1/aliases"))["aliases"] == {"items": "items12", "users": "users12"}
