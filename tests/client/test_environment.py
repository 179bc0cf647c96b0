"""The client in a process that forks, or that has a proxy set."""

import asyncio
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from vicino.client import AsyncClient, Client
from vicino.errors import UnavailableError

# Run in a process of its own, which has no threads to lose in a fork and can let a child exit the ordinary way.
FORKING = """
import multiprocessing, os, sys
import numpy as np
from vicino.client import Client, KNeighborsRegressor

rows = np.arange(200.0)[:, None]
model, client = KNeighborsRegressor(1, url=sys.argv[1]).fit(rows, rows[:, 0]), Client(sys.argv[1], timeout=20)

def answers(row):
    return model.predict([[row]])[0], client.get("digits", [row])[0]["id"]

assert answers(7) == (7, 7)
with multiprocessing.get_context("fork").Pool(4) as pool:
    assert pool.map_async(answers, range(200), 1).get(60) == [(row, row) for row in range(200)]

if not os.fork():
    client.close()
    sys.exit()
assert os.wait()[1] == 0
assert answers(8) == (8, 8)

# A child also outlives its parent's fit.
dropped, tell = os.pipe()
if not os.fork():
    os.read(dropped, 1)
    sys.exit(answers(9) != (9, 9))
del model
os.write(tell, b".")
assert os.wait()[1] == 0
"""


def test_forked_children_get_the_serial_answers_and_drop_only_their_own_datasets(server):
    done = subprocess.run([sys.executable, "-c", FORKING, server.url], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "estimator-" not in server.http.get("/v1/datasets").text


@pytest.fixture
def proxied(monkeypatch):
    """The requests that reach the proxy which the environment names. It passes none of them on."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_error(502)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield seen
        proxy.shutdown()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_goes_direct(server, proxied, host):
    async def count():
        async with AsyncClient(f"http://{host}:{server.port}") as client:
            return (await client.describe("iris")).count

    with Client(f"http://{host}:{server.port}") as client:
        assert client.describe("iris").count == asyncio.run(count()) == 150
    assert proxied == []


def test_another_host_goes_through_the_proxy(proxied):
    with Client("http://vicino.invalid", retries=0) as client, pytest.raises(UnavailableError, match="502"):
        client.describe("iris")
    assert proxied == ["http://vicino.invalid/v1/datasets/iris"]
