"""Every failure as an RFC 9457 problem document that names its cause."""

from http import HTTPStatus

import orjson
from starlette.responses import Response

from vicino.api.logs import REQUEST_ID
from vicino.errors import UnauthorizedError, UnavailableError, VicinoError

PROBLEM_TYPE = "application/problem+json"


def problem(error: VicinoError, headers: dict[str, str] | None = None) -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "code": error.code,
        "detail": error.detail.encode(errors="backslashreplace").decode(),
        "request_id": REQUEST_ID.get().decode(),
    }
    if isinstance(error, UnavailableError):
        headers = {"Retry-After": "1"}
    elif isinstance(error, UnauthorizedError):
        headers = {"WWW-Authenticate": "Bearer"}
    return Response(orjson.dumps(document), error.status, headers, PROBLEM_TYPE)
