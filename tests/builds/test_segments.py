"""Flushes and merges, at sizes far below the real thresholds, so that a few hundred points reach every rule."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import vicino
from tests import oracle
from tests.servers import eventually
from vicino.builds import delays, merge_policy
from vicino.builds.merge_policy import MergePolicy
from vicino.builds.segment_builder import build_segment
from vicino.catalog.catalog import Catalog
from vicino.indexes.base import EXACT
from vicino.messages.datasets import ChangeDataset
from vicino.messages.points import DeletePoints
from vicino.search.executor import nearest
from vicino.settings import ServerSettings
from vicino.spec import DatasetSettings
from vicino.steps import finish
from vicino.store.disk.manifest import Manifest
from vicino.writes import datasets, points

DIM, TAIL_ROWS = 20, 20
QUERIES = oracle.clustered(5, DIM, seed=1)


@pytest.fixture(autouse=True)
def short_tails(monkeypatch):
    monkeypatch.setattr(merge_policy, "_TAIL_VALUES", TAIL_ROWS * (DIM + merge_policy._VALUES_A_ROW))
    monkeypatch.setattr(delays, "_PAUSE_SECONDS", 3600)


class Growing:
    """A dataset whose ids are the rows of `vectors`."""

    def __init__(self, engine, first, kind):
        self.engine, self.vectors, self.live = engine, oracle.clustered(3000, DIM), np.zeros(3000, bool)
        self.written = 0
        engine.create("d", dim=DIM, index={"kind": kind})
        self.add(first)

    def add(self, count):
        rows = slice(self.written, self.written + count)
        self.engine.upsert("d", self.vectors[rows], ids=range(rows.start, rows.stop))
        self.live[rows], self.written = True, rows.stop
        return self.layout()

    def delete(self, ids):
        self.engine.delete("d", ids=list(ids))
        self.live[ids] = False
        return self.layout()

    def layout(self):
        """Each segment's live rows, once nothing is due. The answers are checked too."""
        info = eventually(lambda: (found := self.engine.describe("d")).status == "ready" and found)
        found = self.engine.kneighbors("d", QUERIES, k=30, exact=True)
        np.testing.assert_array_equal(found.ids, oracle.nearest(QUERIES, self.vectors, 30, allowed=self.live)[0])
        return [segment.rows - segment.dead_rows for segment in info.index_in_use.segments]


@pytest.mark.parametrize("kind", ["hnsw", "kd_tree"])
def test_a_full_tail_is_flushed_and_segments_merge_in_tiers(tmp_path, monkeypatch, kind):
    with vicino.open(tmp_path) as engine:
        dataset = Growing(engine, 2000, kind)
        assert dataset.add(20) == [2000]
        assert dataset.add(80) == [2000, 100]
        assert dataset.add(25) == [2000, 100, 25]
        assert dataset.add(25) == [2000, 150]
        assert dataset.add(25) == [2000, 150, 25]
        assert dataset.delete(range(2150, 2170)) == [2000, 150, 5]
        assert [each.kind for each in engine.describe("d").index_in_use.segments] == [kind, kind, "brute"]
    with vicino.open(tmp_path) as dataset.engine:
        assert dataset.layout() == [2000, 150, 5]
        assert dataset.add(50) == [2205]
        assert dataset.add(30) == [2205, 30]
        monkeypatch.setattr(delays, "_PAUSE_SECONDS", 0.1)
        eventually(lambda: dataset.layout() == [2235])
        eventually(lambda: len(list(tmp_path.glob("cache/*/segment-*"))) == 1)


def test_merges_stop_at_the_largest_size_but_a_requested_build_does_not(monkeypatch):
    monkeypatch.setattr(merge_policy, "_LARGEST_MERGE_ROWS", 500)
    monkeypatch.setattr(delays, "_PAUSE_SECONDS", 0.1)
    with vicino.open() as engine:
        dataset = Growing(engine, 400, "hnsw")
        assert dataset.add(300) == [400, 300]
        assert dataset.add(300) == [400, 300, 300]
        assert dataset.add(100) == [400, 300, 400]
        assert dataset.delete(range(400, 500)) == [400, 200, 400]
        assert dataset.delete(range(400)) == [200, 400]
        engine.build("d")
        assert dataset.layout() == [600]


class Interleaving:
    """Plans, builds and publishes jobs in any order, with writes between. `model` has the points in write order."""

    def __init__(self, settings, seed):
        self.settings, self.random, self.counts = settings, np.random.default_rng(seed), Counter()
        self.catalog, self.model, self.planned, self.built = self.opened(), {}, [], []
        datasets.create(self.catalog, "d", DatasetSettings(dim=DIM, index={"kind": "kd_tree"}))
        self.upsert(600)

    def opened(self):
        catalog = Catalog(self.settings)
        catalog.open()
        return catalog

    @property
    def snapshot(self):
        return self.catalog.state.snapshot("d")

    def upsert(self, count=None):
        ids = self.random.choice(900, count or self.random.choice([5, 25, 40]), replace=False).tolist()
        fresh = dict(zip(ids, oracle.clustered(len(ids), DIM, self.random.integers(2**32)), strict=True))
        points.upsert(self.catalog, "d", [{"id": key, "vector": vector.tolist()} for key, vector in fresh.items()])
        self.model = {key: vector for key, vector in self.model.items() if key not in fresh} | fresh

    def delete(self):
        newest = list(self.model)[-self.random.choice([3, 30]) :]
        points.delete(self.catalog, "d", DeletePoints(ids=newest))
        self.model = {key: vector for key, vector in self.model.items() if key not in newest}

    def switch(self):
        kind = self.random.choice(["kd_tree", "ball_tree"])
        datasets.change(self.catalog, "d", ChangeDataset(index={"kind": str(kind)}))

    def plan(self):
        running = self.planned + [job for job, _ in self.built]
        if jobs := list(MergePolicy(self.snapshot).due(running)):
            self.planned.append(jobs[self.random.integers(len(jobs))])

    def build(self):
        if self.planned:
            job, path = (
                self.planned.pop(self.random.integers(len(self.planned))),
                self.snapshot.cache.new_segment_path(),
            )
            if segment := build_segment(self.catalog.database, path, job, lambda _: None):
                self.built.append((job, segment))

    def publish(self):
        if not self.built:
            return
        (job, segment), cache = self.built.pop(self.random.integers(len(self.built))), self.snapshot.cache
        if merge_policy.is_superseded(self.snapshot, job):
            self.counts["superseded"] += 1
        elif manifest := job.manifest_with(segment, cache.read(Manifest)):
            cache.write(manifest)
            self.catalog.folder.signals.announce_build()
            self.catalog.catch_up()
            assert self.snapshot.segment_set.manifest == manifest

    def restart(self):
        self.catalog.database.close()
        self.catalog = self.opened()

    def check(self):
        """Every point is found once, so no segment's range has a gap or counts twice."""
        snapshot, count = self.snapshot, len(self.model)
        hits = finish(nearest(snapshot.select(None, None), QUERIES[:1], count + 1, EXACT))
        rows, _ = oracle.nearest(QUERIES[:1], np.array(list(self.model.values())), count)
        assert snapshot.table.ids.of_rows(hits.rows[0]) == np.array(list(self.model))[rows[0]].tolist()
        built = snapshot.segment_set.built
        assert len({segment.data.index.kind for segment in built} - {"brute"}) <= 1
        self.counts["three segments"] += len(built) >= 3
        pairs = pairwise(built)
        self.counts["overlaps"] += any(later.data.seqs[0] < first.data.info.next_seq for first, later in pairs)


def test_jobs_may_end_in_any_order(tmp_path):
    history = Interleaving(ServerSettings(data_dir=tmp_path), seed=0)
    steps = {"upsert": 25, "delete": 4, "plan": 30, "build": 20, "publish": 19, "switch": 1, "restart": 1}
    for step in history.random.choice(list(steps), 700, p=np.array(list(steps.values())) / 100):
        getattr(history, step)()
        history.check()
    history.catalog.database.close()
    assert set(+history.counts) == {"superseded", "three segments", "overlaps"}


def test_a_build_is_cancelled_once_its_dataset_is_emptied(tmp_path):
    history = Interleaving(ServerSettings(data_dir=tmp_path), seed=0)
    (job,) = MergePolicy(history.snapshot).due()
    *most, last = history.model
    points.delete(history.catalog, "d", DeletePoints(ids=most))
    assert not merge_policy.is_superseded(history.snapshot, job)
    points.delete(history.catalog, "d", DeletePoints(ids=[last]))
    assert merge_policy.is_superseded(history.snapshot, job)
    history.catalog.database.close()
