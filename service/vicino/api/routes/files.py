"""Importing and exporting files, and predicting for their rows."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager
from typing import IO, Annotated

from fastapi import Path, Query, Request
from fastapi.responses import StreamingResponse

from vicino.api.bodies import file_chunks
from vicino.api.examples import REPLIES
from vicino.api.routing import DatasetName, MinVersion, Routes, Server, replying, require_write
from vicino.api.runtime import Runtime
from vicino.errors import ContentTypeError
from vicino.files.scratch import scratch_file
from vicino.messages.predictions import SUMMARY_HEADER, EvaluateFileOptions, Predicted, PredictOptions
from vicino.messages.quality import Evaluation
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
_FLOWERS_CSV = "sepal_length,sepal_width,petal_length,petal_width,species\n5.1,3.5,1.4,0.2,setosa\n"
_FLOWERS = {"required": True, "content": {_ANY_FILE: _FILE | {"example": _FLOWERS_CSV}}}
_PREDICTED_CSV = _FILE | {"example": '"length","prediction","probability_setosa"\r\n5.1,"setosa",1.0\r\n'}
_PREDICTED = {
    _ANY_FILE: _PREDICTED_CSV,
    MEDIA_TYPES["csv"]: _PREDICTED_CSV,
    MEDIA_TYPES["jsonl"]: _FILE | {"example": '{"length":5.1,"prediction":"setosa","probability_setosa":1.0}\n'},
}
_SUMMARY = {SUMMARY_HEADER: {"description": "JSON: `task`, `rows` and `warnings`", "schema": {"type": "string"}}}
# nginx gives all the headers of a reply 4 kB by default.
_LONGEST_HEADER = 3_000


def _sent_as(request: Request, format: ExportFormat) -> str:
    return _ANY_FILE if request.headers.get("accept") == _ANY_FILE else MEDIA_TYPES[format]


async def _save(pieces: AsyncIterator[bytes], file: IO[bytes]) -> None:
    pending = bytearray()
    async for piece in pieces:
        pending += piece
        if len(pending) >= _WRITE_BYTES:
            await asyncio.to_thread(file.write, pending)
            pending.clear()
    await asyncio.to_thread(file.write, pending)


@asynccontextmanager
async def _uploaded(server: Runtime, request: Request) -> AsyncIterator[tuple[IO[bytes], str]]:
    """The request's body in a working file, and its media type."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type.startswith("multipart/"):
        raise ContentTypeError("Content-Type: got a form; send the file itself as the body, as curl --data-binary does")
    pieces = file_chunks(server, request)
    with scratch_file(server.engine.catalog.folder.root, int(request.headers.get("content-length", 0))) as file:
        await _save(pieces, file)
        yield file, media_type


def _pieces_of(file: IO[bytes], closer: ExitStack) -> Iterator[bytes]:
    with closer:
        file.seek(0)
        while piece := file.read(_WRITE_BYTES):
            yield piece


def _summary_header(predicted: Predicted) -> str:
    while len(text := predicted.model_dump_json(ensure_ascii=True).replace("\x7f", "\\u007f")) > _LONGEST_HEADER:
        predicted.warnings.pop()
    return text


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
    async with _uploaded(server, request) as (file, media_type):
        work = server.engine.import_file
        return await server.measurements.run_while_caller_waits(request.receive, work, name, file, media_type, options)


@routes.serves(
    response_class=StreamingResponse,
    responses={200: {"content": _PREDICTED, "headers": _SUMMARY}},
    openapi_extra={"requestBody": _FLOWERS},
)
async def predict_file(
    server: Server, name: DatasetName, options: Annotated[PredictOptions, Query()], request: Request
) -> StreamingResponse:
    """The rows of a file in any `format`, in their order, each with its `prediction`. Nothing is stored."""
    await server.catch_up(options.min_version)
    # The reply is made whole before any of it is sent, so that a fault in the last row is an error and no short file.
    with ExitStack() as closer:
        out = closer.enter_context(scratch_file(server.engine.catalog.folder.root))
        async with _uploaded(server, request) as (file, media_type):
            predicted = await server.measurements.run_while_caller_waits(
                request.receive, server.engine.predict_file, name, file, media_type, options, out
            )
        headers = {SUMMARY_HEADER: _summary_header(predicted), "Content-Length": str(out.tell())}
        return StreamingResponse(
            _pieces_of(out, closer.pop_all()), headers=headers, media_type=_sent_as(request, options.output)
        )


@routes.serves(responses=replying(REPLIES["evaluate"]), openapi_extra={"requestBody": _FLOWERS})
async def evaluate_file(
    server: Server, name: DatasetName, options: Annotated[EvaluateFileOptions, Query()], request: Request
) -> Evaluation:
    """Score the dataset's predictions for the rows of a file that holds their true labels or targets."""
    if options.apply:
        require_write(request)
    await server.catch_up(options.min_version)
    async with _uploaded(server, request) as (file, media_type):
        work = server.engine.evaluate_file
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
    return StreamingResponse(pieces, media_type=_sent_as(request, format), headers=headers)
