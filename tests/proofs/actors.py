"""Callers that each change one thing without pause, and know every state that it may rightly be in."""

import itertools
import json
import time
from collections import deque

import httpx
import numpy as np

from tests import oracle
from tests.servers import ok

DIM = 8
KINDS = ["brute", "kd_tree", "ball_tree", "hnsw"]


class Actor:
    """Sends a request at a time. One that is cut short, or gets 503, must have happened whole or not at all.

    `attempts` gathers the state that each request aims at, for whoever watches from another thread.
    """

    def __init__(self, server, seed, counts):
        self.http, self.random, self.counts = server.http, np.random.default_rng(seed), counts
        self.acknowledged, self.in_doubt, self.attempts = {}, None, deque(maxlen=50)

    def step(self):
        if self.in_doubt is not None:
            time.sleep(0.01)
            return
        kind, self.in_doubt, request = self.next_change()
        self.attempts.append(self.in_doubt)
        try:
            reply = self.http.send(request)
        except httpx.TransportError as error:
            self.counts[f"{kind} cut short"] += not isinstance(error, httpx.ConnectError)
            return
        if reply.status_code == 503:
            self.counts[f"{kind} that got 503"] += 1
            return
        ok(reply)
        self.acknowledged, self.in_doubt = self.in_doubt, None
        self.counts[f"{kind} acknowledged"] += 1

    def states_since(self, acknowledged):
        """A state that was acknowledged a moment ago, and all that were attempted after it."""
        newer = itertools.takewhile(lambda state: state is not acknowledged, reversed(self.attempts.copy()))
        return [acknowledged, *newer]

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


def all_actors(server, counts):
    writer = Writer(server, 1, counts)
    return [
        writer,
        Importer(server, 2, counts),
        Switcher(server, 3, counts, writer.dataset),
        Swapper(server, 4, counts),
    ]
