"""Creating, describing, changing, building and dropping datasets."""

import asyncio
from typing import Annotated, Any

from fastapi import Body, Query, Request, Response

from vicino.api import shutdown
from vicino.api.routing import DatasetName, MinVersion, Routes, Server
from vicino.api.runtime import Runtime
from vicino.engine.operations import DATASET
from vicino.engine.waits import pauses_within
from vicino.messages.common import Wait
from vicino.messages.datasets import BuildRequest, ChangeDataset, CreateDataset, DatasetInfo, DatasetList

routes = Routes("datasets")

WaitSeconds = Annotated[Wait, Query(description="Seconds to wait for the build")]
_STILL_BUILDING: dict[int | str, dict[str, Any]] = {202: {"model": DatasetInfo, "description": "Still building"}}


async def _once_built(server: Runtime, name: str, wait: float, request: Request, response: Response) -> DatasetInfo:
    """Waits on the event loop, since a build may take an hour and the threads are few."""
    pauses = pauses_within(wait)
    while not await asyncio.to_thread(server.engine.is_built, name):
        if (pause := next(pauses, None)) is None or shutdown.has_begun() or await request.is_disconnected():
            response.status_code = 202
            break
        await asyncio.sleep(pause)
    return await server.read(None, server.engine.describe_dataset, name)


@routes.serves(status_code=201)
async def create_dataset(server: Server, body: CreateDataset, response: Response) -> DatasetInfo:
    """Create an empty dataset."""
    response.headers["Location"] = DATASET.format(name=body.name)
    return await server.writes.run(server.engine.create_dataset, body)


@routes.serves()
async def list_datasets(server: Server, min_version: MinVersion = None) -> DatasetList:
    """List the datasets by name."""
    return await server.read(min_version, server.engine.list_datasets)


@routes.serves()
async def describe_dataset(server: Server, name: DatasetName, min_version: MinVersion = None) -> DatasetInfo:
    """A dataset's settings, size, fitted parameters and index."""
    return await server.read(min_version, server.engine.describe_dataset, name)


@routes.serves(responses=_STILL_BUILDING)
async def change_dataset(
    server: Server, name: DatasetName, body: ChangeDataset, request: Request, response: Response, wait: WaitSeconds = 30
) -> DatasetInfo:
    """Change settings. Queries and writes go on while the new index is built."""
    changed = await server.writes.run(server.engine.change_dataset, name, body)
    return await _once_built(server, changed.name, wait, request, response)


@routes.serves(responses=_STILL_BUILDING)
async def build_dataset(
    server: Server,
    name: DatasetName,
    request: Request,
    response: Response,
    body: Annotated[BuildRequest, Body(default_factory=BuildRequest)],
    wait: WaitSeconds = 30,
) -> DatasetInfo:
    """Index every point now, after a refit where one is due or asked for."""
    changed = await server.writes.run(server.engine.build_dataset, name, body)
    return await _once_built(server, changed.name, wait, request, response)


@routes.serves(status_code=204)
async def drop_dataset(server: Server, name: DatasetName) -> None:
    """Drop a dataset, and free its memory and files."""
    await server.writes.run(server.engine.drop_dataset, name)
