"""Every operation of the service, once. The routes, the fast path, access, counters and `vicino.open` all read this."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from vicino.catalog.state import State
from vicino.messages import aliases, comparison, datasets, maps, oddities, points, quality, queries, recommend, tuning
from vicino.search.batch import Answerer, answer_many, answer_one
from vicino.search.classify import classify
from vicino.search.neighbors import neighbors
from vicino.search.recommend.recommend import recommend_many, recommend_one
from vicino.search.regress import regress
from vicino.snapshot.points import Rendered
from vicino.steps import Steps

DATASET = "/v1/datasets/{name}"
_POINT = f"{DATASET}/points/{{id:path}}"
_ALIAS = "/v1/aliases/{alias}"
_LONGEST_REMEMBERED_PATH = 200


@dataclass(frozen=True, eq=False)
class Operation:
    """`name` is the OpenAPI operation id. Unless it is a query, it also names the route's and the engine's method."""

    name: str
    method: str
    path: str
    body: type[BaseModel] | None = None
    writes: bool = False
    """Whether it needs the right to write."""
    public: bool = False
    """Whether it needs no key."""
    counter: str | None = None
    """The name that `/stats` and `/metrics` count it under, for its dataset."""
    frequent: bool = False
    """Whether the fast path serves it ahead of FastAPI."""
    query: Callable[[State, str, Any], Steps[Rendered]] | None = None
    answerer: Answerer | None = None
    """For a query whose concurrent requests can be answered as one batch."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        with_whole_tail = re.sub(r"{(\w+):path}", r"(?P<\1>.+)", self.path)
        return re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", with_whole_tail))


def _query(
    name: str,
    body: type[BaseModel],
    query: Callable[[State, str, Any], Steps[Rendered]],
    answerer: Answerer | None = None,
) -> Operation:
    path = f"{DATASET}/{name.replace('_', '/')}"
    return Operation(name, "POST", path, body, counter=name, frequent=True, query=query, answerer=answerer)


_write = partial(Operation, writes=True)
_TABLE = (
    _query("neighbors", queries.NeighborsRequest, partial(answer_one, neighbors), neighbors),
    _query("classify", queries.ClassifyRequest, partial(answer_one, classify), classify),
    _query("regress", queries.RegressRequest, partial(answer_one, regress), regress),
    _query("neighbors_batch", queries.NeighborsBatch, partial(answer_many, neighbors)),
    _query("classify_batch", queries.ClassifyBatch, partial(answer_many, classify)),
    _query("regress_batch", queries.RegressBatch, partial(answer_many, regress)),
    _query("recommend", recommend.RecommendRequest, recommend_one),
    _query("recommend_batch", recommend.RecommendBatch, recommend_many),
    _write("write_points", "POST", f"{DATASET}/points", points.WritePoints, counter="upsert", frequent=True),
    _write("patch_points", "PATCH", f"{DATASET}/points", points.PatchPoints, counter="patch", frequent=True),
    _write("patch_point", "PATCH", _POINT, points.PatchPoint, counter="patch", frequent=True),
    _write("delete_points", "POST", f"{DATASET}/points/delete", points.DeletePoints, counter="delete"),
    Operation("list_points", "GET", f"{DATASET}/points", counter="get"),
    Operation("get_points", "POST", f"{DATASET}/points/get", points.GetPoints, counter="get"),
    Operation("get_point", "GET", _POINT, counter="get"),
    Operation("map_points", "POST", f"{DATASET}/map", maps.MapRequest),
    _write("import_file", "POST", f"{DATASET}/import", counter="import"),
    Operation("export_file", "GET", f"{DATASET}/export", counter="export"),
    Operation("predict_file", "POST", f"{DATASET}/predict", counter="predict"),
    Operation("recall", "POST", f"{DATASET}/recall", quality.RecallRequest, counter="recall"),
    Operation("compare", "POST", f"{DATASET}/compare", comparison.CompareRequest, counter="compare"),
    # The next three ask for the right to write when the request has `apply`.
    Operation("tune", "POST", f"{DATASET}/tune", tuning.TuneRequest, counter="tune"),
    Operation("evaluate", "POST", f"{DATASET}/evaluate", quality.EvaluateRequest, counter="evaluate"),
    Operation("evaluate_file", "POST", f"{DATASET}/evaluate/file", counter="evaluate"),
    Operation("outliers", "POST", f"{DATASET}/outliers", oddities.OutliersRequest, counter="outliers"),
    Operation("duplicates", "POST", f"{DATASET}/duplicates", oddities.DuplicatesRequest, counter="duplicates"),
    Operation("diagnose", "GET", f"{DATASET}/diagnose", counter="diagnose"),
    Operation("stats", "GET", f"{DATASET}/stats"),
    _write("create_dataset", "POST", "/v1/datasets", datasets.CreateDataset),
    Operation("list_datasets", "GET", "/v1/datasets"),
    Operation("describe_dataset", "GET", DATASET),
    _write("change_dataset", "PATCH", DATASET, datasets.ChangeDataset),
    _write("build_dataset", "POST", f"{DATASET}/build", datasets.BuildRequest),
    _write("drop_dataset", "DELETE", DATASET),
    Operation("list_aliases", "GET", "/v1/aliases"),
    _write("change_aliases", "POST", "/v1/aliases", aliases.ChangeAliases),
    _write("set_alias", "PUT", _ALIAS, aliases.SetAlias),
    _write("remove_alias", "DELETE", _ALIAS),
    Operation("healthz", "GET", "/healthz", public=True),
    Operation("readyz", "GET", "/readyz", public=True),
    Operation("metrics", "GET", "/metrics"),
)
OPERATIONS = {operation.name: operation for operation in _TABLE}
COUNTERS = tuple(dict.fromkeys(operation.counter for operation in _TABLE if operation.counter))


class Match(NamedTuple):
    operation: Operation
    arguments: Mapping[str, str]
    """The path's parameters."""


def _match(method: str, path: str) -> Match | None:
    for operation in _TABLE:
        if operation.method == method and (found := operation.pattern.fullmatch(path)):
            return Match(operation, found.groupdict())
    return None


_remembered_match = lru_cache(4_096)(_match)


def match(method: str, path: str) -> Match | None:
    return (_remembered_match if len(path) <= _LONGEST_REMEMBERED_PATH else _match)(method, path)
