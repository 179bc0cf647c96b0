"""Writing, patching, reading and deleting points."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import Path, Query, Response
from pydantic import BaseModel

from vicino import limits
from vicino.api.bodies import json_reply, to_json
from vicino.api.routing import DATASET, DatasetName, MinVersion, Server, latest, router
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
from vicino.snapshot.points import page, points_at, rows_of
from vicino.writes.group_commit import Write
from vicino.writes.points import delete

routes = router("points")

POINTS = f"{DATASET}/points"
PathId = Annotated[str, Path(min_length=1, max_length=limits.MAX_TEXT, examples=["0"], description="A point's id")]


@routes.post(POINTS, name="upsert", operation_id="write_points")
async def write_points(server: Server, name: DatasetName, body: WritePoints) -> Written:
    """Add or replace points, all or none. They are on disk and searchable when the reply comes."""
    return await server.write_batcher.write(Write(name, body.mode), body.points)


@routes.patch(POINTS, name="patch", operation_id="patch_points")
async def patch_points(server: Server, name: DatasetName, body: PatchPoints) -> Written:
    """Merge changes into the labels, targets and metadata of several points, all or none."""
    return await server.write_batcher.write(Write(name, "patch"), body.points)


@routes.get(POINTS, name="get", operation_id="list_points", response_model=PointPage)
async def list_points(
    server: Server,
    name: DatasetName,
    limit: Annotated[PageSize, Query()] = 100,
    cursor: Annotated[Cursor | None, Query()] = None,
    min_version: MinVersion = None,
) -> Response:
    """One page of points, in write order."""
    return await get_points(server, name, GetPoints(limit=limit, cursor=cursor), min_version)


@routes.post(f"{POINTS}/get", name="get", operation_id="get_points", response_model=PointPage)
async def get_points(server: Server, name: DatasetName, body: GetPoints, min_version: MinVersion = None) -> Response:
    """The points with these ids, or one page of those that pass a filter."""
    snapshot = (await server.state(latest(min_version, body.min_version))).snapshot(name)
    return json_reply(await server.reads.run(lambda: to_json(page(snapshot, body))))


@routes.post(f"{POINTS}/delete", name="delete", operation_id="delete_points")
async def delete_points(server: Server, name: DatasetName, body: DeletePoints) -> Deleted:
    """Delete the points with these ids, or those that pass a filter."""
    return await server.writes.run(delete, server.catalog, name, body)


@routes.get(f"{POINTS}/{{id:path}}", name="get", operation_id="get_point", response_model=Point)
async def get_point(server: Server, name: DatasetName, id: PathId, min_version: MinVersion = None) -> Response:
    """One point as it was written."""
    snapshot = (await server.state(min_version)).snapshot(name)
    return json_reply(to_json(points_at(snapshot, rows_of(snapshot, [id]))[0]))


@routes.patch(f"{POINTS}/{{id:path}}", name="patch", operation_id="patch_point")
async def patch_point(server: Server, name: DatasetName, id: PathId, body: PatchPoint) -> Written:
    """Merge changes into one point's label, target and metadata. The index is untouched."""
    change: Any = {"id": id} | {field: getattr(body, field) for field in body.model_fields_set}
    return await server.write_batcher.write(Write(name, "patch"), [change])


class WriteRoute(NamedTuple):
    operation: str
    request: type[BaseModel]
    endpoint: Callable[..., Awaitable[Written]]


_FREQUENT = {
    "POST": WriteRoute("upsert", WritePoints, write_points),
    "PATCH": WriteRoute("patch", PatchPoints, patch_points),
}


def frequent_write(method: str, rest: str) -> WriteRoute | None:
    """The writes that come by the hundred a second, which the fast path serves as it does queries."""
    if rest == "points":
        return _FREQUENT.get(method)
    route, _, point_id = rest.partition("/")
    if method == "PATCH" and route == "points" and 0 < len(point_id) <= limits.MAX_TEXT:
        return WriteRoute("patch", PatchPoint, partial(patch_point, id=point_id))
    return None
