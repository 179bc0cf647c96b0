"""Chroma's own server, on loopback with telemetry off."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from loadtest.peers.builds import LIKE_OURS, Built, Make, built_once
from loadtest.servers import Cores, Server
from loadtest.sets import VectorSet
from loadtest.upload import REQUESTS_IN_FLIGHT, base64_of
from vicino.arrays import row_slices
from vicino.settings import usable_cores

_COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
_NAME = "benchmark"


def installed() -> bool:
    return shutil.which("chroma") is not None


def version() -> str:
    return subprocess.check_output(["chroma", "--version"], text=True).split()[-1]


class Chroma(Server):
    ready_path = "/api/v2/heartbeat"

    def __init__(self, data_dir: Path, cores: Cores = None) -> None:
        super().__init__(cores, {"ANONYMIZED_TELEMETRY": "False", "RUST_LOG": "error"})
        self.data_dir = data_dir

    def command(self) -> Sequence[object]:
        return ["chroma", "run", "--path", self.data_dir, "--host", "127.0.0.1", "--port", self.port]

    def collection(self) -> str:
        return f"{_COLLECTIONS}/{self.call('GET', f'{_COLLECTIONS}/{_NAME}')['id']}"

    def set_ef(self, ef: int) -> None:
        self.call("PUT", self.collection(), {"new_configuration": {"hnsw": {"ef_search": ef}}})
        # An index that is already loaded keeps its old ef.
        self.stop()
        self.start()


def filled(vectors: VectorSet, metadata: list[dict[str, Any]], make: Make = LIKE_OURS) -> Built:
    """A data folder with the points, and the seconds from the first upload until a query was answered."""

    def build(path: Path) -> float:
        with Chroma(path) as server, ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as senders:
            graph = {"space": "l2", "max_neighbors": make.m, "ef_construction": make.ef_construction}
            # Saving the graph once, at the end, instead of after every thousand points.
            graph |= {"num_threads": usable_cores(), "sync_threshold": len(vectors.points)}
            server.call("POST", _COLLECTIONS, {"name": _NAME, "configuration": {"hnsw": graph}})
            collection, largest = server.collection(), server.call("GET", "/api/v2/pre-flight-checks")["max_batch_size"]

            def send(rows: slice) -> None:
                ids, embeddings = (
                    list(map(str, range(rows.start, rows.stop))),
                    list(map(base64_of, vectors.points[rows])),
                )
                server.call(
                    "POST", f"{collection}/add", {"ids": ids, "embeddings": embeddings, "metadatas": metadata[rows]}
                )

            started = time.perf_counter()
            list(senders.map(send, row_slices(len(vectors.points), 1, largest)))
            server.call("POST", f"{collection}/query", {"query_embeddings": vectors.queries[:1], "n_results": 1})
            return time.perf_counter() - started

    return built_once(f"chroma-{version()}-{make.tag}", vectors, build)
