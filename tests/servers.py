"""Real servers on loopback, and a thin way of talking to one dataset."""

import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pybase64

from tests.forks import Forked, environment

STARTUP_SECONDS = 180


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """The first truthy result of `check`, which must come in time."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} seconds"
        time.sleep(0.02)
    return result


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status=422):
    """The detail of a problem document with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def b64(vector):
    vector = np.asarray(vector)
    if vector.dtype == np.float32:
        return pybase64.b64encode_as_string(vector.astype("<f4").tobytes())
    return "f64:" + pybase64.b64encode_as_string(vector.astype("<f8").tobytes())


class Server:
    """`vicino serve` in a process of its own. `env` holds further variables, such as VICINO_MAX_QUEUE.

    It is forked, which saves seconds of imports. Ask for a `fresh` interpreter where the start itself matters: its
    imports, and its own seed for the hashes of strings. A variable for anything but Vicino itself also gets one, since
    a library may read that as it loads.
    """

    def __init__(self, data_dir, *flags, env=None, headers=None, fresh=False):
        self.data_dir, self.flags, self.env = Path(data_dir), list(map(str, flags)), env or {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.data_dir.with_name(self.data_dir.name + ".log")
        self.http = httpx.Client(base_url=self.url, timeout=120, headers=headers, trust_env=False)
        self.process, self.fresh = None, fresh
        # Thresholds to set in a forked server, so that a small dataset goes through what a large one does.
        self.constants = {}

    @property
    def arguments(self):
        return ["serve", "--port", str(self.port), "--data-dir", str(self.data_dir), *self.flags]

    @property
    def command(self):
        return [sys.executable, "-m", "vicino", *self.arguments]

    def start(self, wait=True):
        env = environment(self.env)
        with self.log.open("ab") as log:
            if self.fresh or not all(name.startswith("VICINO_") for name in self.env):
                self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=env)
            else:
                self.process = Forked(self.arguments, self.log, self.log, env, self.constants)
        if wait:
            eventually(self.is_ready, STARTUP_SECONDS)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200
        return False

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self.http.close()
        if self.process and self.process.poll() is None:
            self.stop()

    def create(self, name=None, **settings):
        name = name or f"d{uuid.uuid4().hex[:12]}"
        ok(self.http.post("/v1/datasets", json={"name": name, **settings}), 201)
        return Dataset(self.http, name)

    def dataset(self, name):
        return Dataset(self.http, name)


class Dataset:
    def __init__(self, http, name):
        self.http, self.name, self.path = http, name, f"/v1/datasets/{name}"

    def post(self, route, **body):
        """The raw response."""
        return self.http.post(f"{self.path}/{route}", json=body)

    def post_text(self, route, text):
        return self.http.post(f"{self.path}/{route}", content=text, headers={"content-type": "application/json"})

    def call(self, route, **body):
        return ok(self.post(route, **body))

    def get(self, route="", **params):
        return ok(self.http.get(f"{self.path}/{route}".rstrip("/"), params=params))

    def add(self, vectors, **columns):
        """Store rows of an array, with `id`, `label`, `target` or `metadata` from parallel lists."""
        columns = {
            name: values.tolist() if hasattr(values, "tolist") else list(values) for name, values in columns.items()
        }
        points = [
            {"vector": b64(vector), **{name: values[row] for name, values in columns.items()}}
            for row, vector in enumerate(vectors)
        ]
        return self.call("points", points=points)

    def patch(self, points):
        return ok(self.http.patch(f"{self.path}/points", json={"points": points}))

    def delete(self, ids):
        return self.call("points/delete", ids=np.asarray(ids, object).tolist())

    def change(self, **settings):
        return ok(self.http.patch(self.path, params={"wait": 110}, json=settings))

    def build(self, **body):
        info = ok(self.http.post(f"{self.path}/build", params={"wait": 110}, json=body))
        assert info["status"] == "ready", info
        return info

    def drop(self):
        ok(self.http.delete(self.path), 204)

    def neighbors(self, vector, **options):
        return self.call("neighbors", vector=b64(vector), **options)

    def ids(self, vector, **options):
        return [neighbor["id"] for neighbor in self.neighbors(vector, **options)["neighbors"]]

    def batch(self, task, vectors, **options):
        return self.call(f"{task}/batch", vectors=[b64(vector) for vector in vectors], **options)["results"]

    def all_points(self):
        points, cursor = [], {}
        while True:
            page = self.get("points", limit=5000, **cursor)
            points += page["points"]
            if page["next"] is None:
                return points
            cursor = {"cursor": page["next"]}
