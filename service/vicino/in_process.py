"""`vicino.open`: the client's methods, answered by an engine in this process, with no server and no socket."""

import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar, Unpack
from urllib.parse import unquote

import httpx
import orjson
from pydantic import BaseModel

from vicino.client.base import BlockingClient
from vicino.client.datasets import rows_for
from vicino.client.options import Search
from vicino.client.queries import parts_and_options
from vicino.client.transport import Call, Upload, json_of
from vicino.engine.engine import Engine, Neighbors
from vicino.engine.operations import OPERATIONS, Operation, match
from vicino.engine.queries import query_steps
from vicino.engine.waits import version_wanted
from vicino.errors import InvalidError, UnavailableError
from vicino.files.scratch import scratch_file
from vicino.messages.common import Read, Wait
from vicino.messages.predictions import EvaluateFileOptions, PredictOptions
from vicino.messages.queries import SearchOptions
from vicino.messages.tables import ExportFormat, ImportOptions
from vicino.messages.validation import parse_body, parse_value
from vicino.settings import ServerSettings
from vicino.snapshot.points import to_json
from vicino.spec import Name
from vicino.steps import finish

_ResultT = TypeVar("_ResultT")
_FILE_OPTIONS: dict[str, type[BaseModel]] = {
    "import_file": ImportOptions,
    "predict_file": PredictOptions,
    "evaluate_file": EvaluateFileOptions,
}


def _shut_down(engine: Engine | None, temporary: Path | None, owner: int) -> None:
    # A forked child that exits must leave its parent's engine and folder alone.
    if os.getpid() == owner:
        if engine:
            engine.close()
        if temporary:
            shutil.rmtree(temporary, ignore_errors=True)


class InProcessClient(BlockingClient):
    """Its methods, answers and errors are those of `vicino.client.Client`. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        if path == "" or "data_dir" in settings:
            raise InvalidError("path: give the data folder as the first argument, or nothing to keep no data")
        temporary = Path(tempfile.mkdtemp(prefix="vicino-")) if path is None else None
        self._owner, self._counting, engine = os.getpid(), threading.Lock(), None
        try:
            # Variables that were set for a server must not lead this engine to that server's data.
            chosen = {
                "database_url": None,
                "ray_address": None,
                "demo": False,
                **settings,
                "data_dir": temporary or Path(path or "").expanduser(),
            }
            self._engine = engine = Engine(parse_value(ServerSettings, chosen))
            engine.open()
        except BaseException:
            _shut_down(engine, temporary, self._owner)
            raise
        self._closer = weakref.finalize(self, _shut_down, engine, temporary, self._owner)

    def close(self) -> None:
        self._closer()

    def kneighbors(self, name: str, queries: Any, **options: Unpack[Search]) -> Neighbors:
        """As `neighbors_batch`, but the answer is two arrays, `distances` and `ids`, each (queries, k)."""
        queries, sparse, rest = parts_and_options(queries, options)
        rows = None if queries is None and sparse else self.run(rows_for(name, queries))

        def search() -> Neighbors:
            request = parse_body(SearchOptions, json_of(rest))
            self._engine.catch_up(request.min_version or 0, name)
            return self._engine.search(name, rows, request, sparse.checked() if sparse else None)

        return self._serve(OPERATIONS["neighbors_batch"], name, search)

    def _serve(self, operation: Operation, dataset: str | None, work: Callable[[], _ResultT]) -> _ResultT:
        """Refuses a call that cannot be answered, and counts one that is, as the server does."""
        if not self._closer.alive:
            raise UnavailableError("this engine is closed; call vicino.open again")
        if os.getpid() != self._owner:
            raise UnavailableError(
                "this engine's threads stayed in the parent process; call vicino.open after the fork"
            )
        started, seconds = time.perf_counter(), None
        try:
            result = work()
            seconds = time.perf_counter() - started
            return result
        finally:
            if dataset and operation.counter:
                with self._counting:
                    self._engine.counters.record(dataset, operation.counter, seconds)

    def _make(self, call: Call) -> Any:
        found = match(call.method, call.path)
        assert found, "every call of the client is an operation"
        operation, name = found.operation, unquote(found.arguments.get("name", ""))

        def perform() -> Any:
            request = _request_of(operation, call)
            wanted = version_wanted(request) if isinstance(request, Read) else 0
            self._engine.catch_up(wanted, name if operation.query else None)
            return self._perform(operation, call, name, request)

        reply = self._serve(operation, name, perform)
        # Through JSON, so that stored metadata is parsed and a reply shares nothing with the engine.
        return orjson.loads(reply.model_dump_json() if isinstance(reply, BaseModel) else to_json(reply))

    def _perform(self, operation: Operation, call: Call, name: str, request: BaseModel | None) -> Any:
        engine, params = self._engine, call.given_params
        if operation.query:
            return finish(query_steps(engine.catalog, operation, name, request))
        if call.upload:
            return self._send_file(operation, name, call.upload, params, call.download)
        if call.download:
            call.download.writelines(engine.export_file(name, parse_value(ExportFormat, params["format"], "format"))[1])
            return None
        if "wait" in params:
            params["wait"] = parse_value(Wait, params["wait"], "wait")
        return getattr(engine, operation.name)(*filter(None, (name, request)), **params)

    def _send_file(
        self, operation: Operation, name: str, upload: Upload, params: dict[str, Any], out: IO[bytes] | None
    ) -> Any:
        # The options are read as a query string's are, so a column's number or one name for a list will do.
        given, model = httpx.QueryParams(params), _FILE_OPTIONS[operation.name]
        lists = {name for name, field in model.model_fields.items() if isinstance(field.default, list)}
        name = parse_value(Name, name, "name") if operation.writes else name
        options = parse_value(model, {key: given.get_list(key) if key in lists else given[key] for key in given})
        self._engine.catch_up(getattr(options, "min_version", None) or 0)
        # A copy, since the readers pass over the file more than once, and it may be a pipe or change meanwhile.
        with scratch_file(self._engine.catalog.folder.root) as file:
            file.writelines(upload.pieces())
            work = getattr(self._engine, operation.name)
            return work(name, file, "application/octet-stream", options, *[out] * (out is not None))


def _request_of(operation: Operation, call: Call) -> BaseModel | None:
    """The body, checked as the server checks it. Its vectors skip that, and are checked as arrays by the engine."""
    if operation.body is None:
        return None
    request = parse_body(operation.body, call.json(form_of=lambda _: ""))
    if call.attached and not isinstance(call.attached.rows, list):
        call.attached.put(request.__dict__, form_of=lambda vector: vector)
    return request
