"""Importing and exporting files."""

import asyncio
from collections.abc import AsyncIterator
from typing import IO, Annotated

from fastapi import Path, Query, Request
from fastapi.responses import StreamingResponse

from vicino.api.bodies import file_chunks
from vicino.api.routing import DatasetName, MinVersion, Routes, Server, replying
from vicino.errors import ContentTypeError
from vicino.files.scratch import scratch_file
from vicino.messages.tables import MEDIA_TYPES, ExportFormat, Imported, ImportOptions, ImportPreview
from vicino.spec import Name

routes = Routes("tables")

_WRITE_BYTES = 1 << 20
_FILE = {"schema": {"type": "string", "format": "binary"}}
_CSV = _FILE | {"example": "length,width,label\n5.1,3.5,setosa\n7.0,3.2,versicolor\n"}
_BODY = {"required": True, "content": {"text/csv": _CSV, "application/octet-stream": _FILE}}
_IMPORTED = {
    "imported": 2,
    "count": 2,
    "version": 5,
    "columns": [
        {"name": "length", "type": "number", "role": "feature", "missing": 0},
        {"name": "width", "type": "number", "role": "feature", "missing": 0},
        {"name": "label", "type": "text", "role": "label", "missing": 0},
    ],
    "settings": {"features": [{"name": "length"}, {"name": "width"}], "scaler": "standard", "missing": "median"},
    "warnings": [],
}
_ANY_FILE = "application/octet-stream"
_EXPORTED = {
    # It comes first, since generators of clients take the first type that they know, and would read text/csv as text.
    _ANY_FILE: _FILE | {"example": "PAR1..."},
    MEDIA_TYPES["parquet"]: _FILE | {"example": "PAR1..."},
    MEDIA_TYPES["jsonl"]: _FILE | {"example": '{"id":0,"label":"setosa","vector":[5.1,3.5]}\n'},
    MEDIA_TYPES["csv"]: _FILE | {"example": '"id","label","v0","v1"\r\n0,"setosa",5.1,3.5\r\n'},
}


async def _save(pieces: AsyncIterator[bytes], file: IO[bytes]) -> None:
    pending = bytearray()
    async for piece in pieces:
        pending += piece
        if len(pending) >= _WRITE_BYTES:
            await asyncio.to_thread(file.write, pending)
            pending.clear()
    await asyncio.to_thread(file.write, pending)


@routes.serves(
    responses=replying(_IMPORTED),
    openapi_extra={"requestBody": _BODY},
)
async def import_file(
    server: Server,
    name: Annotated[Name, Path(examples=["flowers"])],
    options: Annotated[ImportOptions, Query()],
    request: Request,
) -> Imported | ImportPreview:
    """Store the rows of a table or a matrix in any `format`, all or none. A missing dataset is created."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type.startswith("multipart/"):
        raise ContentTypeError("Content-Type: got a form; send the file itself as the body, as curl --data-binary does")
    pieces = file_chunks(server, request)
    with scratch_file(server.engine.catalog.folder.root, int(request.headers.get("content-length", 0))) as file:
        await _save(pieces, file)
        work = server.engine.import_file
        return await server.measurements.run_while_caller_waits(request.receive, work, name, file, media_type, options)


@routes.serves(
    response_class=StreamingResponse,
    responses={200: {"content": _EXPORTED}},
)
async def export_file(
    server: Server,
    request: Request,
    name: DatasetName,
    format: ExportFormat = "parquet",
    min_version: MinVersion = None,
) -> StreamingResponse:
    """Every point at one version, in write order. Import reads Parquet and JSON Lines back whole."""
    await server.catch_up(min_version)
    file_name, pieces = server.engine.export_file(name, format)
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    media_type = _ANY_FILE if request.headers.get("accept") == _ANY_FILE else MEDIA_TYPES[format]
    return StreamingResponse(pieces, media_type=media_type, headers=headers)
