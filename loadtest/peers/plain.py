"""Launching the plain FastAPI server, with the uvicorn settings that Vicino uses."""

import sys
from collections.abc import Sequence
from pathlib import Path

from loadtest.peers.builds import Make
from loadtest.peers.graphs import hnswlib_build
from loadtest.servers import Cores, Server
from loadtest.sets import VectorSet


class PlainFastApi(Server):
    ready_path = "/openapi.json"

    def __init__(self, vectors: VectorSet, make: Make, cores: Cores) -> None:
        index = {"PLAIN_INDEX": str(hnswlib_build(vectors, make).path), "PLAIN_DIM": str(vectors.points.shape[1])}
        super().__init__(cores, index)

    def command(self) -> Sequence[object]:
        app = ["--factory", "--app-dir", Path(__file__).parent, "plain_app:create_app"]
        quick = ["--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
        return [sys.executable, "-m", "uvicorn", *app, *quick, "--workers=1", "--host=127.0.0.1", "--port", self.port]
