"""What all routes share: strict bodies, refusal of unknown parameters, counting, and their common arguments."""

import time
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from vicino import limits
from vicino.api.auth import NO_WRITES
from vicino.api.bodies import BODIES
from vicino.api.runtime import Runtime
from vicino.engine.operations import OPERATIONS
from vicino.errors import ForbiddenError, InvalidError, quoted

_EndpointT = TypeVar("_EndpointT", bound=Callable[..., Any])


class _ParsedRequest(Request):
    """Hands FastAPI a model that is validated already. Its own parsing is slow, and crashes on some bad input."""

    parsed: BaseModel | None = None

    async def body(self) -> bytes:
        return b"{}" if self.parsed is not None else b""

    async def json(self) -> Any:
        return self.parsed


class StrictRoute(APIRoute):
    """A route that parses its body strictly, refuses unknown parameters, and is counted if its operation says so."""

    def _body_model(self) -> type[BaseModel] | None:
        annotation = self.body_field.field_info.annotation if self.body_field else None
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None

    def _parameters(self) -> set[str]:
        names: set[str] = set()
        for parameter in self.dependant.query_params:
            model = parameter.field_info.annotation
            if isinstance(model, type) and issubclass(model, BaseModel):
                names |= model.model_fields.keys()
            else:
                names.add(parameter.alias)
        return names

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, model, known = super().get_route_handler(), self._body_model(), self._parameters()
        body_is_optional = bool(self.body_field and not self.body_field.field_info.is_required())

        async def checked(request: Request) -> Response:
            if request.scope["query_string"] and (unknown := request.query_params.keys() - known):
                expected = f"this route takes {', '.join(sorted(known))}" if known else "this route takes none"
                raise InvalidError(f"{quoted(min(unknown))} is not a known query parameter; {expected}")
            if model is None:
                return await handle(request)
            scope = request.scope
            request = _ParsedRequest(scope, request.receive)
            request.parsed = await scope[BODIES].read(
                model, scope, dict(scope["headers"]), request.receive, body_is_optional
            )
            return await handle(request)

        async def counted(request: Request) -> Response:
            runtime, started, seconds = await _runtime(request), time.perf_counter(), None
            counter = OPERATIONS[self.name].counter
            try:
                response = await checked(request)
                seconds = time.perf_counter() - started
                return response
            except ClientDisconnect:
                # A request whose caller left neither failed nor was answered.
                counter = None
                raise
            finally:
                if counter:
                    runtime.engine.counters.record(request.path_params["name"], counter, seconds)

        return counted


class Routes(APIRouter):
    def __init__(self, tag: str) -> None:
        super().__init__(route_class=StrictRoute, tags=[tag], generate_unique_id_function=lambda route: route.name)

    def serves(self, **options: Any) -> Callable[[_EndpointT], _EndpointT]:
        """Make a function the route of the operation that has its name. `options` are FastAPI's."""

        def register(endpoint: _EndpointT) -> _EndpointT:
            operation = OPERATIONS[endpoint.__name__]
            self.add_api_route(operation.path, endpoint, methods=[operation.method], **options)
            return endpoint

        return register


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _ready_runtime(request: Request) -> Runtime:
    runtime = await _runtime(request)
    await runtime.ready()
    return runtime


def require_write(request: Request) -> None:
    """For a route that readers may call, at the point where the request turns out to change something."""
    if reason := request.scope[NO_WRITES]:
        raise ForbiddenError(reason)


def replying(example: Any, status: int = 200, media_type: str = "application/json") -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, with the example that the OpenAPI document shows."""
    return {status: {"content": {media_type: {"example": example}}}}


Server = Annotated[Runtime, Depends(_ready_runtime)]
StartingServer = Annotated[Runtime, Depends(_runtime)]
DatasetName = Annotated[str, Path(examples=["iris"], description="A dataset's name")]
MinVersion = Annotated[
    int | None, Query(ge=0, le=limits.MAX_INTEGER, description="Wait up to 5 seconds to reach this store version")
]
