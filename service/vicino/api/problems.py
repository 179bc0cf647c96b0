"""Every failure as an RFC 9457 problem document that names its cause."""

import errno
import logging
import os
from http import HTTPStatus

import orjson
from starlette.responses import Response

from vicino.api.logs import REQUEST_ID
from vicino.errors import OverloadedError, UnauthorizedError, UnavailableError, VicinoError

_log = logging.getLogger(__name__)
PROBLEM_TYPE = "application/problem+json"
_NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


def error_for(cause: Exception) -> VicinoError:
    """What the caller is told of an exception. One that is neither ours nor a passing shortage is logged as a bug."""
    if isinstance(cause, VicinoError):
        return cause
    number = cause.errno if isinstance(cause, OSError) else None
    if isinstance(cause, MemoryError) or number == errno.ENOMEM:
        return OverloadedError("the server ran out of memory; ask for less, or try again shortly")
    # A file's reader is imported on first use, and a compiled module that cannot be opened gives only the error's text.
    failed_to_load = isinstance(cause, ImportError) and str(cause).endswith(tuple(map(os.strerror, _NO_DESCRIPTORS)))
    if number in _NO_DESCRIPTORS or failed_to_load:
        return OverloadedError("the server ran out of file descriptors; try again shortly, or raise its ulimit -n")
    _log.error("a request failed", exc_info=cause)
    return VicinoError("the server failed; its log has the cause under this request_id")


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
