"""A picture of a dataset."""

from typing import Annotated

from fastapi import Body, Response

from vicino.api.bodies import json_reply, to_json
from vicino.api.routing import DATASET, DatasetName, MinVersion, Server, latest, replying, router
from vicino.messages.maps import Map, MapRequest
from vicino.search.maps import map_of

routes = router("points")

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


@routes.post(f"{DATASET}/map", response_model=Map, responses=replying(_EXAMPLE))
async def map_points(
    server: Server,
    name: DatasetName,
    body: Annotated[MapRequest, Body(default_factory=MapRequest)],
    min_version: MinVersion = None,
) -> Response:
    """A random sample on a plane: two features as written, or principal components of the searched space."""
    snapshot = (await server.state(latest(min_version, body.min_version))).snapshot(name)
    return json_reply(await server.reads.run(lambda: to_json(map_of(snapshot, body))))
