"""A state machine drives the API against a dictionary and a float64 scan."""

from collections import Counter
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests import oracle
from tests.proofs.forms import LONG, SEEDED, report
from tests.proofs.outages import FlakyDatabase, await_store
from tests.proofs.watching import QUICK_INDEX, once, segments_of
from tests.servers import eventually, ok, refused
from vicino.store.disk.folder import DataFolder
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader

LAZY_VALUES, WIDE, IDS = 500_000, 1024, 900
# A tail is full at 35 narrow points or 3 wide ones, and segments are merged late and up to 700 points.
MANY_SEGMENTS = {
    "vicino.builds.merge_policy._TAIL_VALUES": 3_000,
    "vicino.builds.merge_policy._FIRST_NEWER_SHARE": 0.6,
    "vicino.builds.merge_policy._LATER_NEWER_SHARE": 0.6,
    "vicino.builds.merge_policy._LARGEST_MERGE_ROWS": 700,
}
# An outage takes as long as many other steps.
STEPS_PER_OUTAGE = 50
SEEDS = st.integers(0, 2**32)
KINDS = st.sampled_from(["hnsw", "kd_tree", "ball_tree", "brute", "auto"])
SCALERS = st.sampled_from(["none", "standard", "minmax", "robust"])
METRICS = st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine"])


def fit_of(scaler, points):
    """The centre and the scale."""
    vectors = np.array([point["vector"] for point in points.values()])
    if scaler == "standard":
        center, scale = vectors.mean(axis=0), vectors.std(axis=0)
    elif scaler == "minmax":
        center, scale = vectors.min(axis=0), np.ptp(vectors, axis=0)
    else:
        lower, center, upper = np.percentile(vectors, [25, 50, 75], axis=0)
        scale = upper - lower
    return center, np.where(scale == 0, 1, scale)


class Machine(RuleBasedStateMachine):
    """`points` stands in write order. `fit_sources` holds each state of it that a stored fit may come from."""

    def __init__(self, server, database, counts):
        super().__init__()
        self.server, self.database, self.counts, self.dataset = server, database, counts, None
        self.points, self.fit_sources, self.just_upserted, self.segments_seen = {}, [], False, 0

    @initialize(
        dim=st.sampled_from([6, 6, WIDE]), refit=st.sampled_from(["auto", "manual"]), kind=KINDS, scaler=SCALERS
    )
    def create(self, dim, refit, kind, scaler):
        self.dim, self.refit_rule, self.scaler, self.metric = dim, refit, scaler, "euclidean"
        self.dataset = self.server.create(dim=dim, dtype="float64", refit=refit, scaler=scaler, index={"kind": kind})
        self.name = self.dataset.name
        self.counts["datasets"] += 1

    def teardown(self):
        if self.dataset:
            self.read_everything()
            if self.dataset.name != self.name:
                ok(self.server.http.post("/v1/aliases", json={"remove": [self.dataset.name]}))
            self.server.dataset(self.name).drop()

    def wrote(self, points, just_upserted=False):
        self.points, self.just_upserted = points, just_upserted
        if points and (self.refit_rule == "auto" or not self.fit_sources):
            self.fit_sources.append(points)

    def refitted(self):
        self.fit_sources = [self.points] if self.points else []

    def have_two_points(self):
        """A manual fit is refused on one."""
        if len(self.points) < 2:
            self.upsert(0, 2)

    def some_ids(self, seed, share):
        chosen = np.random.default_rng(seed).random(len(self.points)) < share
        return [point_id for point_id, is_chosen in zip(self.points, chosen, strict=True) if is_chosen]

    @rule(seed=SEEDS, size=st.sampled_from([2, 20, 100, 400]))
    def upsert(self, seed, size):
        random = np.random.default_rng([seed, len(self.points)])
        ids = [number if number % 3 else f"p{number}" for number in random.choice(IDS, size, replace=False).tolist()]
        vectors = oracle.clustered(size, self.dim, random.integers(2**32)) * random.uniform(0.5, 2)
        labels, metadata = random.integers(3, size=size).tolist(), [{"group": at % 4} for at in range(size)]
        self.dataset.add(vectors, id=ids, label=labels, metadata=metadata)
        fresh = {
            point_id: {"vector": vector, "label": label, "metadata": fields}
            for point_id, vector, label, fields in zip(ids, vectors, labels, metadata, strict=True)
        }
        self.wrote({key: point for key, point in self.points.items() if key not in fresh} | fresh, just_upserted=True)

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.1, 0.4, 1.0]))
    def delete(self, seed, share):
        doomed = set(self.some_ids(seed, share))
        assert self.dataset.delete([*doomed, "never written"])["deleted"] == len(doomed)
        self.wrote({key: point for key, point in self.points.items() if key not in doomed})

    @rule(group=st.integers(0, 3))
    def delete_by_filter(self, group):
        kept = {key: point for key, point in self.points.items() if point["metadata"]["group"] != group}
        assert self.dataset.call("points/delete", filter={"group": group})["count"] == len(kept)
        self.wrote(kept)

    @rule(seed=SEEDS, share=st.sampled_from([0.05, 0.5]))
    def patch(self, seed, share):
        changes = {
            key: {"label": (seed + at) % 3, "metadata": {"group": (seed + at) % 4}}
            for at, key in enumerate(self.some_ids(seed, share))
        }
        self.dataset.patch([{"id": key, **change} for key, change in changes.items()])
        self.points = {key: point | changes.get(key, {}) for key, point in self.points.items()}

    @rule(seed=SEEDS)
    def churn(self, seed):
        """Enough patches to have the table compacted, which shows as memory given back, and the store vacuumed."""
        if len(self.points) < 300:
            self.upsert(seed, 400)
        purged, sights = self.purged_version(), []
        for step in range(4200 // len(self.points) + 3):
            self.patch(seed + step, 1.0)
            sights.append((self.dataset.get("stats")["memory_bytes"], self.dataset.get()["index_in_use"]))
        pairs = pairwise(sights)
        self.counts["compactions"] += any(after[0] < before[0] and after[1] == before[1] for before, after in pairs)
        if seed % 2:
            eventually(lambda: self.purged_version() > purged)
            self.counts["vacuums waited for"] += 1

    def purged_version(self):
        url = self.database and self.database.direct_url
        with closing(Database(DataFolder(self.server.data_dir), url)) as store, store.reading() as connection:
            return next(head.purged_version for head in Reader(connection).heads() if head.name == self.name)

    @rule(kind=KINDS)
    def switch_index(self, kind):
        assert self.dataset.change(index={"kind": kind})["index"]["kind"] == kind

    @rule()
    def switch_to_hnswlib(self):
        """Its graphs are extended where one from partitions would be made anew."""
        self.dataset.change(index=QUICK_INDEX)

    @rule(scaler=SCALERS, metric=METRICS)
    def switch_space(self, scaler, metric):
        self.have_two_points()
        self.dataset.change(scaler=scaler, metric=metric)
        if scaler != self.scaler:
            self.refitted()
        self.scaler, self.metric = scaler, metric

    @rule(refit=st.booleans())
    def build(self, refit):
        self.have_two_points()
        info = self.dataset.build(refit=refit)
        assert [segment[1:] for segment in segments_of(info)] == [(len(self.points), 0)]
        if refit or self.refit_rule == "auto":
            self.refitted()

    @rule(seed=SEEDS)
    def grow_and_settle(self, seed):
        self.upsert(seed, 100)
        once(self.dataset, "ready")

    @rule(seed=SEEDS)
    def trickle(self, seed):
        """Writes that each fill a short tail, with answers checked while it is flushed."""
        for step in range(4):
            self.upsert(seed + step, 40)
            self.answers_agree()
            once(self.dataset, "ready")
            self.answers_agree()

    @rule()
    def alias(self):
        """From now on, every request names the alias."""
        ok(self.server.http.put(f"/v1/aliases/of-{self.name}", json={"dataset": self.name}))
        self.dataset = self.server.dataset(f"of-{self.name}")

    @rule()
    def restart(self):
        self.server.restart()
        self.counts["restarts"] += 1
        self.read_everything()

    @precondition(lambda self: self.database)
    @rule()
    def outage(self):
        """Each kind in turn. Answers stay right throughout, and a write is refused and changes nothing."""
        # Not a precondition, since the counts outlast an example, and Hypothesis needs the same rules on each replay.
        if self.counts["outages"] > self.counts["steps"] / STEPS_PER_OUTAGE:
            return
        kind = FlakyDatabase.OUTAGES[self.counts["outages"] % len(FlakyDatabase.OUTAGES)]
        with getattr(self.database, kind)():
            self.answers_agree()
            await_store(self.server, "down")
            refused(self.dataset.post("points/delete", filter={"group": 1}), 503)
            self.answers_agree()
            self.read_everything()
        await_store(self.server, "up")
        self.counts["outages"] += 1

    def read_everything(self):
        found = self.dataset.all_points()
        assert [point["id"] for point in found] == list(self.points)
        for point, expected in zip(found, self.points.values(), strict=True):
            assert (point["label"], point["metadata"]) == (expected["label"], expected["metadata"])
            assert point["vector"] == expected["vector"].tolist()

    def checked_fit(self, fitted):
        if self.scaler == "none":
            return 0, 1
        lazy = self.refit_rule == "auto" and len(self.points) * self.dim <= LAZY_VALUES
        self.counts["answers under a lazy fit" if lazy else f"answers under a stored {self.refit_rule} fit"] += 1
        sources = [self.points] if lazy else reversed(self.fit_sources)
        fits = (fit_of(self.scaler, points) for points in sources if len(points) == fitted["count"])
        right = next((fit for fit in fits if np.allclose(fit, [fitted["center"], fitted["scale"]], 1e-9, 1e-12)), None)
        assert right, "the fit is not that of any points that it may come from"
        return right

    @rule(seed=SEEDS, k=st.sampled_from([1, 10, 1000]), group=st.none() | st.integers(0, 3), exact=st.booleans())
    def query(self, seed, k, group, exact):
        queries = oracle.clustered(3, self.dim, seed)
        options = ({} if group is None else {"filter": {"group": group}}) | ({"exact": True} if exact else {})
        while True:
            info, results = self.dataset.get(), self.dataset.batch("neighbors", queries, k=k, **options)
            # A refit in the background may have come between the two.
            if info["fitted"] == self.dataset.get()["fitted"]:
                break
        assert (info["count"], info["error"]) == (len(self.points), None)
        assert info["classes"] == sorted({point["label"] for point in self.points.values()})
        self.note_layout(info)
        allowed = {key: point for key, point in self.points.items() if group in (None, point["metadata"]["group"])}
        if not allowed:
            assert [result["neighbors"] for result in results] == [[]] * len(queries)
            return
        center, scale = self.checked_fit(info["fitted"])
        vectors = (np.array([point["vector"] for point in allowed.values()]) - center) / scale
        for result, row in zip(
            results, oracle.distances((queries - center) / scale, vectors, self.metric), strict=True
        ):
            true, found = dict(zip(allowed, row, strict=True)), result["neighbors"]
            distances = [neighbor["distance"] for neighbor in found]
            assert len({neighbor["id"] for neighbor in found}) == len(found) == min(k, len(allowed))
            assert all(neighbor["label"] == allowed[neighbor["id"]]["label"] for neighbor in found)
            np.testing.assert_allclose(distances, [true[neighbor["id"]] for neighbor in found], 1e-8, 1e-10)
            assert result["search"]["exact"] or not exact
            if result["search"]["exact"]:
                np.testing.assert_allclose(distances, np.sort(row)[:k], 1e-8, 1e-10)

    def note_layout(self, info):
        segments, unindexed = segments_of(info), info["index_in_use"]["unindexed"]
        self.counts["answers from several segments"] += len(segments) > 1
        self.counts["merges seen"] += 0 < len(segments) < self.segments_seen
        self.segments_seen = len(segments)
        self.counts["answers from segment and tail"] += bool(segments and unindexed)
        # A rebuild after the last upsert would have left no dead row.
        extended = self.just_upserted and not unindexed and len(segments) == 1 and segments[0][2] > 0
        self.counts["answers from an extended graph"] += extended

    @invariant()
    def answers_agree(self):
        self.counts["steps"] += 1
        self.query(self.counts["steps"], 10, None, exact=False)


@pytest.mark.parametrize("flaky_database", ["sqlite"], indirect=True)
def test_a_tour_reaches_every_mechanism(forked_server):
    """Random steps may miss some of them in the quick form; these cannot."""
    counts = Counter()
    machine = Machine(forked_server.start(), None, counts)
    machine.create(WIDE, "auto", "hnsw", "standard")
    for step, *arguments in [
        (machine.upsert, 1, 400),
        (machine.build, False),
        (machine.alias,),
        (machine.switch_to_hnswlib,),
        (machine.upsert, 2, 400),
        (machine.build, False),
        (machine.upsert, 3, 20),
        (machine.grow_and_settle, 4),
        (machine.upsert, 5, 20),
        (machine.churn, 1),
        (machine.restart,),
        (machine.delete, 6, 0.4),
        (machine.switch_space, "robust", "cosine"),
        (machine.delete, 7, 1.0),
        (machine.upsert, 8, 20),
    ]:
        step(*arguments)
        machine.answers_agree()
        machine.query(0, 1000, 1, exact=True)
    machine.teardown()
    assert set(+counts) >= {
        "answers from an extended graph",
        "answers from segment and tail",
        "answers under a lazy fit",
        "answers under a stored auto fit",
        "compactions",
        "restarts",
        "vacuums waited for",
    }


@pytest.mark.parametrize("flaky_database", ["sqlite"], indirect=True)
def test_a_tour_of_flushes_and_merges(forked_server):
    forked_server.constants, counts = MANY_SEGMENTS, Counter()
    machine = Machine(forked_server.start(), None, counts)
    machine.create(6, "manual", "hnsw", "standard")
    for step, *arguments in [
        (machine.upsert, 1, 400),
        (machine.build, False),
        (machine.trickle, 2),
        (machine.restart,),
        (machine.trickle, 6),
        (machine.switch_space, "minmax", "manhattan"),
        (machine.trickle, 10),
        (machine.switch_index, "kd_tree"),
        (machine.trickle, 14),
    ]:
        step(*arguments)
        machine.query(0, 1000, 1, exact=True)
    machine.teardown()
    assert set(+counts) >= {"answers from several segments", "merges seen"}


@pytest.mark.parametrize("flaky_database", ["sqlite", "postgresql"], indirect=True)
def test_random_steps_agree_with_the_model(forked_server, flaky_database):
    forked_server.constants = MANY_SEGMENTS
    server, counts = forked_server.start(), Counter()
    limits = settings(SEEDED, max_examples=30 if LONG else 3, stateful_step_count=50 if LONG else 20)
    try:
        run_state_machine_as_test(lambda: Machine(server, flaky_database, counts), settings=limits)
    finally:
        report(f"state machine on {'PostgreSQL' if flaky_database else 'SQLite'}", counts)
