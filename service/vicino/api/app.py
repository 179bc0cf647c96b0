"""Putting the application together."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.routing import Match, Mount
from starlette.types import ASGIApp

from vicino.api import routes
from vicino.api.fast_path import FastPath
from vicino.api.openapi import document_of
from vicino.api.pages import page_routes
from vicino.api.problems import problem
from vicino.api.runtime import Runtime
from vicino.errors import MethodNotAllowedError, NotFoundError, UnreadableError, VicinoError, quoted
from vicino.messages.validation import refusal
from vicino.settings import ServerSettings

_FILE_METHODS = ("GET", "HEAD")


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # The fast path answers for every failure, so none may be turned into a plain-text 500 on its way there.
        stack = super().build_middleware_stack()
        return stack.app if isinstance(stack, ServerErrorMiddleware) else stack


async def _bad_parameter(_request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    raise refusal([failure | {"loc": failure["loc"][1:]} for failure in error.errors()])


def _allowed_methods(request: Request) -> str:
    """Those of every route on the path. The router itself names only the first one's."""
    asked = {name: request.scope[name] for name in ("type", "path", "headers")}
    return ", ".join(
        method
        for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
        if any(
            route.matches(asked | {"method": "GET" if method == "HEAD" else method})[0] == Match.FULL
            and (method in _FILE_METHODS or not isinstance(route, Mount))
            for route in request.app.routes
        )
    )


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path = quoted(request.scope["path"])
    failure: VicinoError
    headers = {}
    if error.status_code == MethodNotAllowedError.status:
        failure = MethodNotAllowedError(f"{path} does not take {request.method}; /docs lists the routes")
        headers["Allow"] = _allowed_methods(request)
    elif error.status_code == NotFoundError.status:
        failure = NotFoundError(f"there is no route {path}; /docs lists them")
    else:
        failure = UnreadableError(error.detail)
    request.app.state.runtime.engine.refusals.count(failure.status)
    return problem(failure, headers)


def create_app(settings: ServerSettings | None = None) -> FastPath:
    """The ASGI application; by default with settings from the environment."""
    runtime = Runtime(settings or ServerSettings())
    app = _Application(
        title="Vicino",
        version=version("vicino"),
        summary="Nearest neighbours, classification and regression, with measured recall.",
        lifespan=lambda _app: runtime.running(),
        exception_handlers={RequestValidationError: _bad_parameter, HTTPException: _no_such_route},
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
    )
    app.state.runtime = runtime
    endpoints: dict[str, Callable[..., Any]] = {}
    for module in iter_modules(routes.__path__, f"{routes.__name__}."):
        router = import_module(module.name).routes
        app.include_router(router)
        endpoints |= {route.name: route.endpoint for route in router.routes}
    app.router.routes += page_routes()
    app.openapi = cache(partial(document_of, app))  # type: ignore[method-assign]
    return FastPath(app, runtime, endpoints)
