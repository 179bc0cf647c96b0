"""The query routes. The fast path serves them ahead of FastAPI, whose own machinery costs more than a search."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, cast

from fastapi import Path, Response

from vicino.api.bodies import json_reply, to_json
from vicino.api.routing import DATASET, MinVersion, Server, latest, replying, router
from vicino.api.runtime import Runtime
from vicino.catalog.catalog import State
from vicino.messages import queries as messages
from vicino.messages.common import Read
from vicino.messages.recommend import RecommendAnswer, RecommendBatch, RecommendRequest
from vicino.search.batch import Task, answer_many, answer_one
from vicino.search.classify import classify
from vicino.search.neighbors import neighbors
from vicino.search.recommend.recommend import recommend_many, recommend_one
from vicino.search.regress import regress
from vicino.snapshot.budget import INLINE_NANOSECONDS, UNLIMITED, Budget, OverBudgetError
from vicino.snapshot.points import Rendered

routes = router("queries")


class QueryRoute(NamedTuple):
    operation: str
    request: type[Read]
    reply: Any
    answer: Callable[[State, str, Any, Budget], Rendered]
    summary: str
    example_dataset: str = "iris"
    example_reply: Rendered | None = None
    task: Task | None = None
    """For the routes whose concurrent requests can be answered as one batch."""


_RECOMMENDED = {
    "neighbors": [{"id": 91, "distance": 3.02, "label": "versicolor", "score": -3.02}],
    "search": messages.SearchReport(
        strategy="hnsw", exact=False, ef_search=200, expected_recall=0.99, version=41, took_ms=0.3
    ),
}

QUERY_ROUTES = {
    route.operation.replace("_", "/"): route
    for route in (
        QueryRoute(
            "neighbors",
            messages.NeighborsRequest,
            messages.NeighborsAnswer,
            partial(answer_one, neighbors),
            "The points nearest to a vector, to named features or to a stored point.",
            task=neighbors,
        ),
        QueryRoute(
            "classify",
            messages.ClassifyRequest,
            messages.ClassifyAnswer,
            partial(answer_one, classify),
            "The label that the nearest labelled points vote for.",
            task=classify,
        ),
        QueryRoute(
            "regress",
            messages.RegressRequest,
            messages.RegressAnswer,
            partial(answer_one, regress),
            "The mean target of the nearest points that have one.",
            "diabetes",
            task=regress,
        ),
        QueryRoute(
            "neighbors_batch",
            messages.NeighborsBatch,
            messages.Results[messages.NeighborsAnswer],
            partial(answer_many, neighbors),
            "Neighbours for many queries, at one version.",
        ),
        QueryRoute(
            "classify_batch",
            messages.ClassifyBatch,
            messages.Results[messages.ClassifyAnswer],
            partial(answer_many, classify),
            "Labels for many queries, at one version.",
        ),
        QueryRoute(
            "regress_batch",
            messages.RegressBatch,
            messages.Results[messages.RegressAnswer],
            partial(answer_many, regress),
            "Values for many queries, at one version.",
            "diabetes",
        ),
        QueryRoute(
            "recommend",
            RecommendRequest,
            RecommendAnswer,
            recommend_one,
            "Points like the positive examples and unlike the negative ones, boosted, diversified and grouped.",
            example_reply=_RECOMMENDED,
        ),
        QueryRoute(
            "recommend_batch",
            RecommendBatch,
            messages.Results[RecommendAnswer],
            recommend_many,
            "Recommendations for many users, at one version.",
            example_reply={"results": [_RECOMMENDED]},
        ),
    )
}


async def reply_to(
    server: Runtime, route: QueryRoute, name: str, request: Read, min_version: int | None = None
) -> bytes:
    """Answer on the event loop when that is sure to be quick, and on a thread otherwise."""
    catalog, wanted = server.catalog, request.min_version
    if route.task and not (min_version or server.not_ready):
        answer = await server.query_batcher.answer(catalog, route.task, name, cast(messages.OneQuery, request))
        if answer:
            return to_json(answer)
    if min_version or "queries" in request.__dict__:
        items = request.__dict__.get("queries") or ()
        wanted = latest(min_version, wanted, *(item.min_version for item in items))
    state = await server.state(wanted) if wanted or server.not_ready or catalog.is_behind else catalog.state
    try:
        return to_json(route.answer(state, name, request, Budget(INLINE_NANOSECONDS)))
    except OverBudgetError:
        pass
    return await server.reads.run(lambda: to_json(route.answer(state, name, request, UNLIMITED)))


def _register(path: str, route: QueryRoute) -> None:
    async def endpoint(server: Server, name: str, body: Any, min_version: MinVersion = None) -> Response:
        return json_reply(await reply_to(server, route, name, body, min_version))

    endpoint.__annotations__ |= {"name": Annotated[str, Path(examples=[route.example_dataset])], "body": route.request}
    routes.post(
        f"{DATASET}/{path}",
        name=route.operation,
        description=route.summary,
        response_model=route.reply,
        responses=replying(route.example_reply) if route.example_reply else None,
    )(endpoint)


for _path, _route in QUERY_ROUTES.items():
    _register(_path, _route)
