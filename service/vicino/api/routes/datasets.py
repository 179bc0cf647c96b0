"""Creating, describing, changing, building and dropping datasets."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import Body, Query, Request, Response

from vicino import limits
from vicino.api import shutdown
from vicino.api.routing import DATASET, DatasetName, MinVersion, Server, router
from vicino.api.runtime import Runtime
from vicino.builds.status import is_built
from vicino.catalog.catalog import State
from vicino.engine.describe import describe
from vicino.messages.datasets import BuildRequest, ChangeDataset, CreateDataset, DatasetInfo, DatasetList
from vicino.spec import DatasetSettings
from vicino.writes import datasets

routes = router("datasets")

Wait = Annotated[float, Query(ge=0, le=limits.MAX_WAIT_SECONDS, description="Seconds to wait for the build")]
_STILL_BUILDING: dict[int | str, dict[str, Any]] = {202: {"model": DatasetInfo, "description": "Still building"}}
_POLL_SECONDS = 0.01


async def _described(server: Runtime, state: State, name: str) -> DatasetInfo:
    return await server.reads.run(describe, state.snapshot(name), state.stamp.version)


async def _once_built(server: Runtime, name: str, wait: float, request: Request, response: Response) -> DatasetInfo:
    # An alias may move during the wait.
    started, name = time.monotonic(), server.catalog.state.snapshot(name).head.name
    while not await asyncio.to_thread(is_built, (state := await server.state()).snapshot(name)):
        waited = time.monotonic() - started
        if waited >= wait or shutdown.has_begun() or await request.is_disconnected():
            response.status_code = 202
            break
        await asyncio.sleep(min(_POLL_SECONDS + waited / 50, 0.2, wait - waited))
    return await _described(server, state, name)


@routes.post("/v1/datasets", status_code=201)
async def create_dataset(server: Server, body: CreateDataset, response: Response) -> DatasetInfo:
    """Create an empty dataset."""
    settings = DatasetSettings(**{field: getattr(body, field) for field in DatasetSettings.model_fields})
    await server.writes.run(datasets.create, server.catalog, body.name, settings)
    response.headers["Location"] = DATASET.format(name=body.name)
    return await _described(server, await server.state(), body.name)


@routes.get("/v1/datasets")
async def list_datasets(server: Server, min_version: MinVersion = None) -> DatasetList:
    """List the datasets by name."""
    state = await server.state(min_version)
    return DatasetList(datasets=[await _described(server, state, name) for name in sorted(state.snapshots)])


@routes.get(DATASET)
async def describe_dataset(server: Server, name: DatasetName, min_version: MinVersion = None) -> DatasetInfo:
    """A dataset's settings, size, fitted parameters and index."""
    return await _described(server, await server.state(min_version), name)


@routes.patch(DATASET, responses=_STILL_BUILDING)
async def change_dataset(
    server: Server, name: DatasetName, body: ChangeDataset, request: Request, response: Response, wait: Wait = 30
) -> DatasetInfo:
    """Change settings. Queries and writes go on while the new index is built."""
    await server.writes.run(datasets.change, server.catalog, name, body)
    return await _once_built(server, name, wait, request, response)


@routes.post(f"{DATASET}/build", responses=_STILL_BUILDING)
async def build_dataset(
    server: Server,
    name: DatasetName,
    request: Request,
    response: Response,
    body: Annotated[BuildRequest, Body(default_factory=BuildRequest)],
    wait: Wait = 30,
) -> DatasetInfo:
    """Index every point now, after a refit where one is due or asked for."""
    await server.writes.run(datasets.build, server.catalog, name, body.refit)
    return await _once_built(server, name, wait, request, response)


@routes.delete(DATASET, status_code=204)
async def drop_dataset(server: Server, name: DatasetName) -> None:
    """Drop a dataset, and free its memory and files."""
    await server.writes.run(datasets.drop, server.catalog, name)
