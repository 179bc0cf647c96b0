"""SIGKILL at random moments of writes, imports, builds and alias swaps. Every point is read back after each."""

import itertools
import json
import time
from collections import Counter

import httpx
import numpy as np
import psutil
import pytest

from tests import oracle
from tests.proofs.forms import LONG, report
from tests.proofs.watching import build_processes, has_ended, once, repeating, segment_files, workers
from tests.servers import eventually, ok

DIM = 8
KINDS = ["brute", "kd_tree", "ball_tree", "hnsw"]


class Actor:
    """Changes one thing, a request at a time. A request cut short must have happened whole or not at all."""

    def __init__(self, server, seed, counts):
        self.http, self.random, self.counts = server.http, np.random.default_rng(seed), counts
        self.acknowledged, self.in_doubt = {}, None

    def step(self):
        if self.in_doubt is not None:
            time.sleep(0.01)
            return
        kind, self.in_doubt, request = self.next_change()
        try:
            ok(self.http.send(request))
        except httpx.TransportError as error:
            self.counts[f"{kind} cut short"] += not isinstance(error, httpx.ConnectError)
        else:
            self.acknowledged, self.in_doubt = self.in_doubt, None
            self.counts[f"{kind} acknowledged"] += 1

    def check(self):
        found = self.read()
        if found != self.acknowledged:
            assert found == self.in_doubt
            self.counts["unacknowledged changes that were whole"] += 1
        self.acknowledged, self.in_doubt = found, None


class PointActor(Actor):
    def __init__(self, server, seed, counts):
        super().__init__(server, seed, counts)
        self.dataset = server.create(dim=DIM)

    def fresh_points(self, most):
        ids = self.random.choice(1500, self.random.integers(1, most), replace=False).tolist()
        vectors, marks = self.random.normal(size=(len(ids), DIM)).tolist(), self.random.integers(1000, size=len(ids))
        return {
            point_id: {"id": point_id, "vector": vector, "label": mark % 3, "metadata": {"mark": mark}}
            for point_id, vector, mark in zip(ids, vectors, marks.tolist(), strict=True)
        }

    def request(self, method, route, **options):
        return self.http.build_request(method, f"{self.dataset.path}/{route}", **options)

    def read(self):
        points = self.dataset.all_points()
        by_id = {point["id"]: {key: point[key] for key in ("id", "vector", "label", "metadata")} for point in points}
        assert len(by_id) == len(points) == self.dataset.get()["count"]
        self.counts["points checked"] += len(points)
        if points:
            queries = np.random.default_rng(0).normal(size=(5, DIM))
            rows, _ = oracle.nearest(queries, [point["vector"] for point in points], 10)
            found = oracle.ids_of(self.dataset.batch("neighbors", queries, k=10, exact=True))
            np.testing.assert_array_equal(found, np.array(list(by_id))[rows])
        return by_id


class Writer(PointActor):
    def next_change(self):
        points, choice = self.acknowledged, self.random.random()
        if choice < 0.6 or len(points) < 50:
            fresh = self.fresh_points(200)
            return "upserts", points | fresh, self.request("POST", "points", json={"points": list(fresh.values())})
        ids = set(self.random.choice(list(points), 40, replace=False).tolist())
        if choice < 0.8:
            kept = {point_id: point for point_id, point in points.items() if point_id not in ids}
            return "deletes", kept, self.request("POST", "points/delete", json={"ids": list(ids)})
        patches = [{"id": point_id, "metadata": {"mark": choice}} for point_id in ids]
        patched = {patch["id"]: points[patch["id"]] | patch for patch in patches}
        return "patches", points | patched, self.request("PATCH", "points", json={"points": patches})


class Importer(PointActor):
    def next_change(self):
        fresh, mode = self.fresh_points(1500), self.random.choice(["append", "replace"])
        lines = "\n".join(map(json.dumps, fresh.values()))
        request = self.request("POST", "import", params={"format": "jsonl", "mode": mode}, content=lines)
        return "imports", fresh if mode == "replace" else self.acknowledged | fresh, request


class Switcher(Actor):
    """Has the writer's dataset rebuilt without pause."""

    def __init__(self, server, seed, counts, dataset):
        super().__init__(server, seed, counts)
        self.dataset, self.kinds = dataset, itertools.cycle(KINDS)
        self.acknowledged = self.read()

    def next_change(self):
        kind = next(self.kinds)
        request = self.http.build_request("PATCH", f"{self.dataset.path}?wait=110", json={"index": {"kind": kind}})
        return "index switches", {"kind": kind}, request

    def read(self):
        return {"kind": self.dataset.get()["index"]["kind"]}


class Swapper(Actor):
    def __init__(self, server, seed, counts):
        super().__init__(server, seed, counts)
        self.names = [server.create().name for _ in range(5)]

    def next_change(self):
        aliases = dict(zip(["blue", "green"], self.random.permutation(self.names).tolist(), strict=False))
        return "alias swaps", aliases, self.http.build_request("POST", "/v1/aliases", json={"set": aliases})

    def read(self):
        replies = {alias: self.http.get(f"/v1/datasets/{alias}") for alias in ("blue", "green")}
        return {alias: ok(reply)["name"] for alias, reply in replies.items() if reply.status_code != 404}


def start_large_build(dataset):
    """Returns once the build process is at work."""
    ok(dataset.http.patch(dataset.path, params={"wait": 0}, json={"index": {"kind": "hnsw", "m": 48}}), 202)
    eventually(lambda: dataset.get()["progress"] > 0, 180)


def kill(server, victim, random):
    """Returns the build processes that lost their parent."""
    if victim == "a worker":
        candidates = workers(server)
        busy = [worker for worker in candidates if worker.children()]
        doomed = busy or [candidates[random.integers(len(candidates))]]
    else:
        doomed = [psutil.Process(server.process.pid), *workers(server)]
    orphans = build_processes(server)
    for process in doomed:
        process.kill()
    eventually(lambda: all(map(has_ended, doomed)))
    return orphans


@pytest.mark.parametrize(
    ("count", "victim", "kills"),
    [(1, "the server", 100 if LONG else 2), (2, "a worker", 80 if LONG else 1), (2, "the server", 20 if LONG else 1)],
    ids=["one-worker", "one-of-two", "both-of-two"],
)
def test_a_kill_loses_nothing(launch, count, victim, kills):
    server, counts, random = launch("--workers", count), Counter(), np.random.default_rng(kills)
    writer, large, large_points = Writer(server, 1, counts), server.create(), oracle.clustered(6000, 16)
    large.add(large_points)
    actors = [writer, Importer(server, 2, counts), Switcher(server, 3, counts, writer.dataset)]
    actors.append(Swapper(server, 4, counts))
    try:
        for number in range(kills):
            if victim == "a worker":
                eventually(lambda starts=count + number: server.log.read_text().count("ready, with") >= starts, 180)
            with_large_build = number % 8 == (0 if LONG else 1)
            if with_large_build:
                start_large_build(large)
            with repeating(*(actor.step for actor in actors), pause=0.005):
                time.sleep(random.uniform(0.05, 0.8))
                orphans = kill(server, victim, random)
            eventually(lambda orphans=orphans: all(map(has_ended, orphans)))
            if victim == "the server":
                server.process.wait()
                server.start()
            # A connection to a dead worker may be left in the client's pool.
            eventually(server.is_ready, 180)
            for actor in actors:
                actor.check()
            if with_large_build:
                large.change(index={"kind": "brute"})
                np.testing.assert_array_equal([point["vector"] for point in large.all_points()], large_points)
            counts.update({"kills": 1, "build processes that ended with their parent": len(orphans)})
    finally:
        report(f"kills of {victim}, with {count} worker(s)", counts)

    for dataset in (large, writer.dataset, actors[1].dataset):
        once(dataset, "ready")

    def no_file_is_left_over():
        listed = ok(server.http.get("/v1/datasets"))["datasets"]
        return len(segment_files(server)) == sum(len(info["index_in_use"]["segments"]) for info in listed)

    eventually(no_file_is_left_over)
