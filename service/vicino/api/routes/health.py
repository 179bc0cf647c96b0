"""Liveness, readiness and Prometheus metrics."""

import asyncio
from typing import Literal

from fastapi import Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from vicino.api.routing import Routes, Server, StartingServer
from vicino.errors import UnavailableError
from vicino.messages.shards import ShardInfo
from vicino.monitoring.exposition import CONTENT_TYPE
from vicino.spec.values import optional

routes = Routes("health")


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


class Ready(BaseModel):
    status: Literal["ready"] = "ready"
    version: int
    store: Literal["up", "down"]
    shards: dict[str, list[ShardInfo]] | None = optional("By dataset, where there are sharded ones")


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
    shards = {
        name: snapshot.shard_infos for name, snapshot in state.snapshots.items() if snapshot.segment_set.is_remote
    }
    return Ready(version=state.stamp.version, store="up" if store_is_up else "down", shards=shards or None)


@routes.serves(response_class=PlainTextResponse)
async def metrics(server: Server) -> Response:
    """Totals over all workers, in Prometheus's text format."""
    await server.catch_up()
    # Not on a bounded pool: an overloaded server is just when its metrics are wanted.
    return Response(await asyncio.to_thread(server.engine.metrics), media_type=CONTENT_TYPE)
