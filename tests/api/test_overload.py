"""Holding one of the data folder's locks stands in for a slow disk or a long build, for as long as a test needs."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import httpx
import numpy as np
import psutil
import pytest

from tests.api.wire import begun, reply_on
from tests.servers import Dataset, eventually, ok, refused
from vicino.store.disk.folder import DataFolder

WRITING_THREADS, QUEUE = 4, 2


def test_a_full_queue_sheds_while_health_checks_and_queries_are_answered(launch):
    server = launch(env={"VICINO_MAX_QUEUE": str(QUEUE)})
    dataset, admitted, sent = server.create(), WRITING_THREADS + QUEUE, 16
    dataset.add([[0.0]], id=["first"])
    with ThreadPoolExecutor(sent) as callers:
        with DataFolder(server.data_dir).lock("write"):
            writes = {
                callers.submit(dataset.post, "points", points=[{"id": at, "vector": [at]}]): at for at in range(sent)
            }
            finished = as_completed(writes, 60)
            for _ in range(sent - admitted):
                response = next(finished).result()
                refused(response, 503)
                assert (response.json()["code"], response.headers["retry-after"]) == ("overloaded", "1")
            ok(server.http.get("/healthz"))
            assert dataset.ids([0.0]) == ["first"]
        accepted = {at for write, at in writes.items() if write.result().status_code == 200}
    assert len(accepted) == admitted
    assert {point["id"] for point in dataset.all_points()} == {"first", *accepted}
    assert dataset.add([[1.0]])["count"] == admitted + 2


def is_listening(server):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", server.port)):
        return True
    return False


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_what_has_begun_and_takes_nothing_new(launch, tmp_path, workers):
    folder = DataFolder(tmp_path / "data")
    with folder.lock("builder"), ThreadPoolExecutor(1) as caller:
        server = launch("--workers", workers, data_dir=folder.root)
        dataset = server.create("d", index={"kind": "hnsw"})
        dataset.add(np.random.default_rng(0).normal(size=(100, 2)))
        waiting = caller.submit(server.http.patch, dataset.path, params={"wait": 3600}, json={"metric": "cosine"})
        eventually(lambda: dataset.get()["metric"] == "cosine")
        body = json.dumps({"points": [{"id": "late", "vector": [1, 2]}]}).encode()
        with begun(server, f"{dataset.path}/points", len(body), expect="100-continue") as upload:
            # This comes once the route asks for the body, so the request has surely begun.
            assert upload.sock.recv(100).startswith(b"HTTP/1.1 100")
            family = psutil.Process(server.process.pid).children(recursive=True)
            server.process.terminate()
            assert ok(waiting.result(), 202)["status"] == "building"
            eventually(lambda: not is_listening(server))
            upload.send(body)
            assert ok(reply_on(upload))["count"] == 101
        server.process.wait(60)
    eventually(lambda: not any(map(is_running, family)))
    assert "Traceback" not in server.log.read_text()
    if workers == 1:
        assert ok(server.start().http.get(f"{dataset.path}/points/late"))["vector"] == [1, 2]


def test_a_request_that_outlasts_the_drain_is_told_so(launch):
    server = launch(env={"VICINO_DRAIN_SECONDS": "1"})
    # The query has no task while its body arrives. It is sent first, so the server has read it by the 100.
    with (
        begun(server, "/v1/datasets/absent/neighbors", 100, b"{") as query,
        begun(server, "/v1/datasets", 100, expect="100-continue") as upload,
    ):
        assert upload.sock.recv(100).startswith(b"HTTP/1.1 100")
        server.stop()
        for caller in (query, upload):
            assert "the server stopped" in refused(reply_on(caller), 503)
    assert "Traceback" not in server.log.read_text()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_worker_that_dies_is_replaced_by_one_that_serves(launch):
    server = launch("--workers", 2)
    supervisor, name = psutil.Process(server.process.pid), server.create().name

    def listens(child):
        with suppress(psutil.NoSuchProcess):
            return is_running(child) and child.net_connections()

    def workers():
        return set(filter(listens, supervisor.children()))

    first = eventually(lambda: len(found := workers()) == 2 and found)
    # Both are killed in turn, so the last answers can only come from a replacement.
    for written, victim in enumerate(first, 1):
        victim.kill()
        eventually(lambda victim=victim: not is_running(victim))
        with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
            dataset = Dataset(http, name)
            assert dataset.add([[float(written)]], id=[written])["count"] == written
            assert dataset.ids([0.0]) == list(range(1, written + 1))
    eventually(lambda: len(workers() - first) == 2)
