"""The query routes. They describe the queries in OpenAPI, but serve only the requests that have a query string.

The fast path serves the others ahead of FastAPI, whose own machinery costs more than a search.
"""

from typing import Annotated, Any

from fastapi import Path, Request, Response

from vicino.api.bodies import json_reply
from vicino.api.routing import MinVersion, Routes, Server
from vicino.engine.operations import OPERATIONS
from vicino.messages.queries import ClassifyAnswer, NeighborsAnswer, RegressAnswer, Results
from vicino.messages.recommend import RecommendAnswer

routes = Routes("queries")


def _add(operation_name: str, reply: Any, description: str, example_dataset: str = "iris") -> None:
    operation = OPERATIONS[operation_name]

    async def endpoint(
        server: Server, name: str, body: Any, request: Request, min_version: MinVersion = None
    ) -> Response:
        return json_reply(await server.answer(operation, name, body, request.receive, min_version))

    endpoint.__name__ = operation.name
    endpoint.__annotations__ |= {"name": Annotated[str, Path(examples=[example_dataset])], "body": operation.body}
    routes.serves(description=description, response_model=reply)(endpoint)


_add("neighbors", NeighborsAnswer, "The points nearest to a vector, to named features or to a stored point.")
_add("classify", ClassifyAnswer, "The label that the nearest labelled points vote for.")
_add("regress", RegressAnswer, "The mean target of the nearest points that have one.", "diabetes")
_add("neighbors_batch", Results[NeighborsAnswer], "Neighbours for many queries, at one version.")
_add("classify_batch", Results[ClassifyAnswer], "Labels for many queries, at one version.")
_add("regress_batch", Results[RegressAnswer], "Values for many queries, at one version.", "diabetes")
_add(
    "recommend",
    RecommendAnswer,
    "Points like the positive examples and unlike the negative ones, boosted, diversified and grouped.",
)
_add("recommend_batch", Results[RecommendAnswer], "Recommendations for many users, at one version.")
