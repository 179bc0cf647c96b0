"""Writing, patching, reading and deleting points."""

from typing import Annotated, Any

from fastapi import Path, Query, Response

from vicino import limits
from vicino.api.bodies import json_reply
from vicino.api.routing import DatasetName, MinVersion, Routes, Server
from vicino.engine.waits import version_wanted
from vicino.messages.points import (
    Cursor,
    Deleted,
    DeletePoints,
    GetPoints,
    PageSize,
    PatchPoint,
    PatchPoints,
    Point,
    PointPage,
    WritePoints,
    Written,
)
from vicino.snapshot.points import to_json
from vicino.writes.group_commit import Write

routes = Routes("points")

PathId = Annotated[str, Path(min_length=1, max_length=limits.MAX_TEXT, examples=["0"], description="A point's id")]


@routes.serves()
async def write_points(server: Server, name: DatasetName, body: WritePoints) -> Written:
    """Add or replace points, all or none. They are on disk and searchable when the reply comes."""
    return await server.write_batcher.write(Write(name, body.mode), body.points)


@routes.serves()
async def patch_points(server: Server, name: DatasetName, body: PatchPoints) -> Written:
    """Merge changes into the labels, targets and metadata of several points, all or none."""
    return await server.write_batcher.write(Write(name, "patch"), body.points)


@routes.serves(response_model=PointPage)
async def list_points(
    server: Server,
    name: DatasetName,
    limit: Annotated[PageSize, Query()] = 100,
    cursor: Annotated[Cursor | None, Query()] = None,
    min_version: MinVersion = None,
) -> Response:
    """One page of points, in write order."""
    return await get_points(server, name, GetPoints(limit=limit, cursor=cursor), min_version)


@routes.serves(response_model=PointPage)
async def get_points(server: Server, name: DatasetName, body: GetPoints, min_version: MinVersion = None) -> Response:
    """The points with these ids, or one page of those that pass a filter."""
    wanted = version_wanted(body, min_version)
    return json_reply(await server.read(wanted, lambda: to_json(server.engine.get_points(name, body))))


@routes.serves()
async def delete_points(server: Server, name: DatasetName, body: DeletePoints) -> Deleted:
    """Delete the points with these ids, or those that pass a filter."""
    return await server.writes.run(server.engine.delete_points, name, body)


@routes.serves(response_model=Point)
async def get_point(server: Server, name: DatasetName, id: PathId, min_version: MinVersion = None) -> Response:
    """One point as it was written."""
    await server.catch_up(min_version)
    if server.engine.state.snapshot(name).segment_set.may_wait:
        return json_reply(to_json(await server.reads.run(server.engine.get_point, name, id)))
    return json_reply(to_json(server.engine.get_point(name, id)))


@routes.serves()
async def patch_point(server: Server, name: DatasetName, id: PathId, body: PatchPoint) -> Written:
    """Merge changes into one point's label, target and metadata. The index is untouched."""
    change: Any = {"id": id} | {field: getattr(body, field) for field in body.model_fields_set}
    return await server.write_batcher.write(Write(name, "patch"), [change])
