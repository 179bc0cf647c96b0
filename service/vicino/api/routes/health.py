"""Liveness, readiness and Prometheus metrics."""

import asyncio
from typing import Literal

from fastapi import Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from vicino.api.routing import Routes, Server, StartingServer
from vicino.errors import UnavailableError
from vicino.monitoring.exposition import CONTENT_TYPE
from vicino.spec.values import optional

routes = Routes("health")


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class ShardState(BaseModel):
    dataset: str | None = Field(description="Null on a server that has a key")
    shard: int
    of: int
    state: Literal["loading", "serving", "down"]


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    version: int
    store: Literal["up", "down"]
    shards: list[ShardState] | None = optional("Where there are sharded datasets")


@routes.serves()
async def healthz() -> Alive:
    """The process answers."""
    return Alive()


@routes.serves()
async def readyz(server: StartingServer) -> Ready:
    """The datasets are loaded. It stays so while the store or a shard is down, since other queries go on."""
    if server.not_ready:
        raise UnavailableError(f"the server is not ready: {server.not_ready}")
    state, store_is_up = server.engine.state, server.engine.store_is_up
    # This route asks for no key, so where the others do, it gives no dataset's name away.
    shards = [
        ShardState(dataset=None if server.settings.has_key else name, shard=each.shard, of=each.of, state=each.state)
        for name, snapshot in state.snapshots.items()
        for each in snapshot.shard_infos
    ]
    return Ready(version=state.stamp.version, store="up" if store_is_up else "down", shards=shards or None)


@routes.serves(response_class=PlainTextResponse)
async def metrics(server: Server) -> Response:
    """Totals over all workers, in Prometheus's text format."""
    await server.catch_up()
    # Not on a bounded pool: an overloaded server is just when its metrics are wanted.
    return Response(await asyncio.to_thread(server.engine.metrics), media_type=CONTENT_TYPE)
