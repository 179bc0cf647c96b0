"""A picture of a dataset."""

from typing import Annotated

from fastapi import Body, Response

from vicino.api.bodies import json_reply
from vicino.api.routing import DatasetName, MinVersion, Routes, Server, replying
from vicino.engine.waits import version_wanted
from vicino.messages.maps import Map, MapRequest
from vicino.snapshot.points import to_json

routes = Routes("points")

_EXAMPLE = {
    "sample": [
        {"id": 95, "x": -0.71, "y": 0.0, "label": "versicolor"},
        {"id": 126, "x": 0.71, "y": 0.0, "label": "virginica"},
    ],
    "points": [{"id": 0, "x": -2.9, "y": 1.1, "label": "setosa"}],
    "queries": [],
    "explained_variance": [1.0, 0.0],
    "total": 150,
}


@routes.serves(response_model=Map, responses=replying(_EXAMPLE))
async def map_points(
    server: Server,
    name: DatasetName,
    body: Annotated[MapRequest, Body(default_factory=MapRequest)],
    min_version: MinVersion = None,
) -> Response:
    """A random sample on a plane: two features as written, or principal components of the searched space."""
    wanted = version_wanted(body, min_version)
    return json_reply(await server.read(wanted, lambda: to_json(server.engine.map_points(name, body))))
