"""Serving the console and the API reference from the package's own files."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).parents[1] / "console"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Trusted types with no policy make the browser refuse every assignment of markup, so a label cannot become any.
_CONSOLE_POLICY = f"{_POLICY}; img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
# Swagger UI renders sanitised Markdown, and keeps its icons in its style sheet.
_REFERENCE_POLICY = f"{_POLICY}; img-src 'self' data:"
_REFERENCE_PAGE = "reference/index.html"


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(
            {
                "content-security-policy": _REFERENCE_POLICY if path == _REFERENCE_PAGE else _CONSOLE_POLICY,
                "x-content-type-options": "nosniff",
                "referrer-policy": "no-referrer",
                # Revalidated on each visit, so that an upgrade never mixes old modules with new.
                "cache-control": "no-cache",
            }
        )
        return response


def page_routes() -> list[BaseRoute]:
    """`/`, `/docs`, and the files of both under `/console`. None of them is part of the OpenAPI document."""
    files = _Files(directory=_FOLDER)

    async def console(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    async def reference(request: Request) -> Response:
        return await files.get_response(_REFERENCE_PAGE, request.scope)

    return [Route("/", console), Route("/docs", reference), Mount("/console", files)]
