"""`expected_recall` and `target_recall` against the truth, after any history, on fresh queries like the live points."""

from itertools import cycle

import numpy as np
import pytest

import vicino
from tests import oracle
from tests.proofs.forms import LONG

DIM, K, QUERIES, TOLERANCE = 24, 10, 1500, 0.01
# A sparse graph misses a good share of a hard cluster's neighbours, so a wrong claim shows even on few points.
INDEXES = {
    "hnswlib": {"m": 6, "ef_construction": 30},
    "partitions": {"m": 5, "builder": "partitions"},
    "auto": {"m": 6},
}


class Cluster:
    """Points that fill `latent` dimensions; the more, the harder."""

    def __init__(self, random, latent):
        self.center = 30 * random.normal(size=DIM)
        self.axes = np.linalg.qr(random.normal(size=(DIM, latent))).Q.T

    def draw(self, random, count):
        return self.center + random.normal(size=(count, len(self.axes))) @ self.axes


class History:
    """A dataset in process, and beside it each live point's vector and cluster."""

    def __init__(self, folder, seed, index):
        self.folder, self.random, self.points, self.clusters = folder, np.random.default_rng(seed), {}, []
        self.engine, self.next_id = vicino.open(folder, live_recall_share=0), 0
        self.engine.create("d", index={"kind": "hnsw"} | index, refit="manual")

    def write(self, vectors, clusters, ids=None):
        if ids is None:
            ids, self.next_id = range(self.next_id, self.next_id + len(vectors)), self.next_id + len(vectors)
        self.engine.upsert("d", np.array(vectors), ids=list(ids))
        self.points |= dict(zip(ids, zip(vectors, clusters, strict=True), strict=True))

    def grow(self, latent, count=None):
        count = count or int(len(self.points) * self.random.uniform(0.05, 0.4))
        self.clusters.append(Cluster(self.random, latent))
        self.write(self.clusters[-1].draw(self.random, count), [self.clusters[-1]] * count)

    def some_ids(self, share):
        """All from one cluster, which changes the mixture more than a random choice would."""
        cluster = self.points[self.random.choice(list(self.points))][1]
        ids = [point_id for point_id, (_, own) in self.points.items() if own is cluster]
        return self.random.permutation(ids)[: int(share * len(self.points))].tolist()

    def grow_easier(self):
        self.grow(latent=2)

    def grow_harder(self):
        self.grow(latent=DIM)

    def duplicate(self):
        self.write(*zip(*(self.points[point_id] for point_id in self.some_ids(0.3)), strict=True))

    def delete(self):
        for point_id in (ids := self.some_ids(0.18)):
            del self.points[point_id]
        self.engine.delete("d", ids)

    def upsert(self):
        ids = self.some_ids(0.15)
        vectors, clusters = zip(*(self.points[point_id] for point_id in ids), strict=True)
        self.write(vectors + self.random.choice([0, 0.01]) * self.random.normal(size=(len(ids), DIM)), clusters, ids)

    def refit(self):
        self.engine.change("d", scaler="standard")
        self.engine.build("d", refit=True)

    def restart(self):
        self.engine.close()
        self.engine = vicino.open(self.folder, live_recall_share=0)

    def check(self):
        """Returns the claim and the truth at a fixed ef."""
        ids, (vectors, clusters) = np.array(list(self.points)), zip(*self.points.values(), strict=True)
        queries = np.vstack([clusters[at].draw(self.random, 1) for at in self.random.integers(len(ids), size=QUERIES)])
        scale = (fitted := self.engine.describe("d").fitted) and np.array(fitted.scale)
        distances = oracle.distances(*(np.array(each) / (1 if scale is None else scale) for each in (queries, vectors)))
        kth = np.partition(distances, K - 1, axis=1)[:, K - 1 : K] * (1 + 1e-9)

        def ask(**effort):
            answers = self.engine.neighbors_batch("d", queries, k=K, **effort)
            recalls = (oracle.distances_of(answers) <= kth).mean(axis=1)
            # The truth is itself measured on a sample, so it gets the benefit of its own error.
            return answers[0]["search"]["expected_recall"], recalls.mean() + 2 * recalls.std() / QUERIES**0.5

        for target in (0.8, 0.95):
            claim, truth = ask(target_recall=target)
            assert truth >= max(target, claim or 0) - TOLERANCE
        claim, truth = ask(ef_search=12)
        assert claim is None or claim <= truth + TOLERANCE
        return claim, truth


@pytest.fixture
def history(tmp_path, request):
    builder, seed = request.param
    made = History(tmp_path / "data", seed, INDEXES[builder])
    yield made
    made.engine.close()


@pytest.mark.parametrize("history", [("hnswlib", 0), ("auto", 0)], indirect=True, ids=str)
def test_an_easy_new_cluster_does_not_hide_the_hard_old_one(history):
    history.grow(DIM, 2500)
    history.engine.build("d")
    for _ in range(2):
        history.grow(2, 300)
        history.engine.build("d")
        claim, truth = history.check()
        assert truth - 0.05 < claim < 0.9


@pytest.mark.parametrize("history", [("hnswlib", 0), ("partitions", 0)], indirect=True, ids=str)
def test_deleting_the_easy_points_lowers_the_claim(history):
    history.grow(DIM, 2000)
    history.grow(2, 480)
    history.engine.build("d")
    before, _ = history.check()
    history.engine.delete("d", range(2000, 2480))
    history.points = {point_id: history.points[point_id] for point_id in range(2000)}
    assert history.check()[0] < before - 0.03


# Each history is a builder and a seed.
HISTORIES = list(zip(cycle(["hnswlib", "auto", "hnswlib", "partitions"]), range(80 if LONG else 4)))


@pytest.mark.parametrize("history", HISTORIES, indirect=True, ids=str)
def test_claims_hold_through_a_random_history(history):
    history.grow(history.random.choice([4, DIM]), 1500)
    history.engine.build("d")
    steps = ["grow_easier", "grow_harder", "duplicate", "delete", "upsert", "refit", "restart"]
    claims = []
    for step in history.random.permutation(steps):
        getattr(history, step)()
        if history.random.random() < 0.6:
            history.engine.build("d")
        claims.append(history.check()[0])
    assert any(claims)


def test_auto_chooses_a_graph_for_rows_that_are_all_stored_twice_and_keeps_it_near_the_threshold():
    points, queries = np.tile(oracle.clustered(10_050, 128, dtype=np.float32), (2, 1)), oracle.clustered(100, 128, 1)
    with vicino.open() as engine:
        engine.create("d")
        engine.upsert("d", points)
        assert engine.build("d").index_in_use.kind == "hnsw"
        answers = engine.neighbors_batch("d", queries, k=K)
        assert {answer["search"]["strategy"] for answer in answers} == {"hnsw"}
        assert oracle.recall(answers, oracle.nearest(queries, points, K)[0]) >= 0.97

        engine.delete("d", range(200))
        info = engine.describe("d")
        assert (info.count, info.status, info.index_in_use.kind) == (19_900, "ready", "hnsw")
        assert engine.neighbors("d", queries[0])["search"]["exact"]
        engine.upsert("d", points[:200])
        assert engine.describe("d").status == "ready"
