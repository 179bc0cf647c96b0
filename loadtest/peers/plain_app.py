"""The usual way to serve hnswlib: a FastAPI route with a request model and a response model."""

import os

import hnswlib
from fastapi import FastAPI
from pydantic import BaseModel


class Query(BaseModel):
    vector: list[float]
    k: int
    ef_search: int


class Neighbor(BaseModel):
    id: int
    distance: float


class Answer(BaseModel):
    neighbors: list[Neighbor]


def create_app() -> FastAPI:
    app, index = FastAPI(), hnswlib.Index("l2", int(os.environ["PLAIN_DIM"]))
    index.load_index(os.environ["PLAIN_INDEX"])

    @app.post("/sync/neighbors")
    def neighbors(query: Query) -> Answer:
        index.set_ef(query.ef_search)
        rows, distances = index.knn_query(query.vector, query.k, num_threads=1)
        pairs = zip(rows[0].tolist(), distances[0].tolist(), strict=True)
        return Answer(neighbors=[Neighbor(id=row, distance=distance) for row, distance in pairs])

    @app.post("/async/neighbors")
    async def neighbors_on_the_loop(query: Query) -> Answer:
        return neighbors(query)

    return app
