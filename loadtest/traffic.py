"""The kinds of traffic that `--mix` can name. To add one, write a function of the workload and list it in KINDS."""

import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from loadtest.workload import SCRATCH_FIELD, Body, Workload, values_of

Requests = tuple[str, list[Body]]
"""A route under the dataset's path, and the bodies to POST to it."""

_PULL_OF_OTHER_POINT = 0.1
_LIKED, _DISLIKED, _SEEN = 3, 1, 100


class Kind(NamedTuple):
    requests: Callable[[Workload], Requests]
    writes: bool = False


def single_or_batched(route: str, queries: list[Body], workload: Workload) -> Requests:
    if workload.batch == 1:
        return route, queries
    return f"{route}/batch", [{"queries": batch} for batch in workload.batches(queries)]


def _queries(route: str, workload: Workload) -> Requests:
    return single_or_batched(route, workload.queries, workload)


def _recommendations(workload: Workload) -> Requests:
    """Users who have each seen some of the stored points, liked a few and disliked one."""
    ids, chance, queries = [point["id"] for point in workload.stored], random.Random(0), []
    for _ in ids:
        seen = chance.sample(ids, max(1, min(_SEEN, len(ids) // 4)))
        taste = {"positive": seen[:_LIKED], "negative": seen[_LIKED : _LIKED + _DISLIKED], "exclude": seen}
        queries.append(workload.options | taste)
    return single_or_batched("recommend", queries, workload)


def _near(point: Body, other: Body) -> Body:
    """Values like the point's. A vector is moved a little, since an index files an exact copy at no cost."""
    if "features" in point:
        return values_of(point)
    own = np.array(point["vector"])
    return {"vector": (own + _PULL_OF_OTHER_POINT * (np.array(other["vector"]) - own)).tolist()}


def _upserts(workload: Workload) -> Requests:
    """Points under ids of this run's own. With no label or target, they take no part in a prediction."""
    stored, mark = workload.stored, {SCRATCH_FIELD: workload.token}
    values = [workload.encoded(_near(point, stored[row - 1])) for row, point in enumerate(stored)]
    return "points", [
        {"points": [{"id": f"{workload.token}-{at}-{row}", "metadata": mark, **each} for row, each in enumerate(batch)]}
        for at, batch in enumerate(workload.batches(values))
    ]


KINDS: dict[str, Kind] = {
    "neighbors": Kind(partial(_queries, "neighbors")),
    "classify": Kind(partial(_queries, "classify")),
    "regress": Kind(partial(_queries, "regress")),
    "recommend": Kind(_recommendations),
    "upsert": Kind(_upserts, writes=True),
}
