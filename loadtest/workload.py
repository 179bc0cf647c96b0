"""What a user's dataset offers to build traffic from."""

import random
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np
import orjson

from loadtest.servers import call
from loadtest.upload import base64_of

Body = dict[str, Any]
SCRATCH_FIELD = "vicino_load"
_POINTS_READ, _POINTS_PER_PAGE, _VALUES_READ = 20_000, 1_000, 5_000_000


class WorkloadError(Exception):
    """The dataset or the queries cannot carry a load test."""


def read_queries(path: Path) -> list[Body]:
    """The rows of a .npy file as vectors, or the lines of any other as request bodies."""
    try:
        if path.suffix == ".npy":
            vectors = np.load(path).astype(np.float64)
            if vectors.ndim != 2:
                raise ValueError(f"got an array of shape {vectors.shape}; expected one query a row")
            queries = [{"vector": vector} for vector in vectors.tolist()]
        else:
            queries = [orjson.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    except (OSError, EOFError, ValueError) as error:
        raise WorkloadError(f"{path}: {error}") from error
    if not queries or not all(isinstance(query, dict) for query in queries):
        raise WorkloadError(f'{path}: expected one or more queries, such as {{"vector": [1, 2]}} on each line')
    return queries


@dataclass
class Workload:
    """`options` go into every query, under the query's own. `token` marks the points that this run writes."""

    http: httpx.Client
    dataset: str
    given_queries: list[Body] | None = None
    options: Body = field(default_factory=dict)
    sample: int = 1_000
    batch: int = 1
    base64: bool = False
    token: str = field(default_factory=lambda: f"load-{secrets.token_hex(8)}")

    @cached_property
    def description(self) -> Body:
        described: Body = call(self.http, "GET", f"/v1/datasets/{quote(self.dataset, safe='')}")
        if not described["count"]:
            raise WorkloadError(f"the dataset {self.dataset} has no points")
        return described

    @property
    def path(self) -> str:
        """By the dataset's own name, so that an alias that moves cannot strand this run's points."""
        return f"/v1/datasets/{self.description['name']}"

    @cached_property
    def stored(self) -> list[Body]:
        """A random sample of the earliest points."""
        wanted = max(self.sample, min(_POINTS_READ, _VALUES_READ // self.description["dim"]))
        points: list[Body] = []
        request: Body = {"limit": _POINTS_PER_PAGE}
        while len(points) < wanted:
            page = call(self.http, "POST", f"{self.path}/points/get", request)
            points += page["points"]
            if page["next"] is None:
                break
            request["cursor"] = page["next"]
        return random.Random(0).sample(points, min(self.sample, len(points)))

    @cached_property
    def queries(self) -> list[Body]:
        return [self.encoded(self.options | query) for query in self.given_queries or map(values_of, self.stored)]

    def encoded(self, body: Body) -> Body:
        is_list = isinstance(body.get("vector"), list)
        return body | {"vector": base64_of(np.array(body["vector"]))} if self.base64 and is_list else body

    def batches(self, items: list[Body]) -> list[list[Body]]:
        """Full batches that use every item; the last wraps round."""
        starts = range(0, len(items), self.batch)
        return [[items[(start + step) % len(items)] for step in range(self.batch)] for start in starts]

    def is_scratch(self, point_id: int | str) -> bool:
        return isinstance(point_id, str) and point_id.startswith(self.token)

    @property
    def scratch_filter(self) -> Body:
        return {"filter": {SCRATCH_FIELD: self.token}}

    def delete_scratch(self) -> int:
        return int(call(self.http, "POST", f"{self.path}/points/delete", self.scratch_filter)["deleted"])


def values_of(point: Body) -> Body:
    return {"features": point["features"]} if "features" in point else {"vector": point["vector"]}
