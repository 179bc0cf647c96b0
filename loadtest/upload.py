"""Filling a dataset over HTTP, with a progress bar."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import numpy as np
import pybase64
from rich.console import Console
from rich.progress import Progress

from loadtest.servers import call
from vicino.arrays import Array, row_slices

_VALUES_PER_REQUEST, _POINTS_PER_REQUEST = 1_000_000, 10_000
# The next request is encoded and parsed while the last is being stored.
REQUESTS_IN_FLIGHT = 2
_WAIT_SECONDS = 3_600


def base64_of(vector: Array) -> str:
    return pybase64.b64encode_as_string(np.ascontiguousarray(vector, "<f4").data)


def progress_bar() -> Progress:
    """It draws on stderr, and seldom, so that it takes nothing from what is being measured."""
    return Progress(console=Console(stderr=True), refresh_per_second=2)


def create(http: httpx.Client, name: str, **settings: Any) -> str:
    """Create a dataset, and return its path."""
    call(http, "POST", "/v1/datasets", {"name": name, **settings})
    return f"/v1/datasets/{name}"


def upload(http: httpx.Client, name: str, vectors: Array, **columns: Sequence[Any] | Array) -> None:
    """Store the rows, with `id`, `label`, `target` or `metadata` from parallel lists. Ids default to row numbers."""
    columns.setdefault("id", range(len(vectors)))

    def send(rows: slice) -> int:
        fields = zip(map(base64_of, vectors[rows]), *(column[rows] for column in columns.values()), strict=True)
        points = [dict(zip(("vector", *columns), values, strict=True)) for values in fields]
        call(http, "POST", f"/v1/datasets/{name}/points", {"points": points})
        return len(points)

    width = vectors.shape[1]
    batches = row_slices(len(vectors), width, min(_VALUES_PER_REQUEST, _POINTS_PER_REQUEST * width))
    with progress_bar() as bar, ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as senders:
        task = bar.add_task(f"Uploading {len(vectors):,} x {width} to {name}", total=len(vectors))
        for sent in senders.map(send, batches):
            bar.advance(task, sent)


def build(http: httpx.Client, name: str) -> dict[str, Any]:
    """Index every point, wait for that, and return the dataset's description."""
    with progress_bar() as bar:
        task = bar.add_task(f"Indexing {name}", total=None)
        described: dict[str, Any] = call(http, "POST", f"/v1/datasets/{name}/build", {}, wait=_WAIT_SECONDS)
        if described["status"] != "ready":
            raise RuntimeError(f"the index of {name} is {described['status']}: {described['error']}")
        bar.update(task, total=1, completed=1)
    return described


def indexed(
    http: httpx.Client, name: str, vectors: Array, settings: Mapping[str, Any], **columns: Sequence[Any] | Array
) -> str:
    """Create a dataset, fill it and index it, and return its path."""
    path = create(http, name, **settings)
    upload(http, name, vectors, **columns)
    build(http, name)
    return path
