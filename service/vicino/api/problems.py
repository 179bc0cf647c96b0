"""Every failure as an RFC 9457 problem document that names its cause."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import orjson
from starlette.responses import Response

from vicino.api.logs import REQUEST_ID
from vicino.errors import InvalidError, UnauthorizedError, UnavailableError, UnreadableError, VicinoError, quoted
from vicino.spec import NAME_PATTERN

PROBLEM_TYPE = "application/problem+json"
# The parser stops at these, but the JSON is well formed, so it is the value that is refused.
_REFUSED_JSON = {
    "recursion limit": "the body is nested too deep",
    "surrogate": "a string holds a lone surrogate, which is not text",
    "end of hex escape": "a string holds a lone surrogate, which is not text",
    "number out of range": "a number is too long",
}
_UNION_MEMBERS = ("list[", "dict[", "union[", "constrained-", "function-")
_SCALAR_MEMBERS = {"str", "int", "float", "bool"}
_INDEX_KINDS = {"auto", "brute", "kd_tree", "ball_tree", "hnsw"}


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


def _path(failure: Any) -> tuple[int | str, ...]:
    """Where the failure is in the request, without the names that pydantic gives to the members of a union."""
    steps = failure["loc"]
    last_is_a_name = failure["type"] in ("extra_forbidden", "missing")
    return tuple(
        step
        for at, step in enumerate(steps)
        if isinstance(step, int)
        or (last_is_a_name and at == len(steps) - 1)
        or not (
            step.startswith(_UNION_MEMBERS)
            or step in _SCALAR_MEMBERS
            or (step in _INDEX_KINDS and at and steps[at - 1] == "index")
        )
    )


def _written(path: tuple[int | str, ...]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{quoted(step)[1:-1]}" for step in path)
    return "".join(steps).removeprefix(".")


def _expectation(failures: list[Any]) -> str:
    """What the members of a union wanted; only those of the right type, if any were."""
    near_misses = [failure for failure in failures if not failure["type"].endswith("_type")]
    wishes = []
    for failure in near_misses or failures:
        if failure.get("ctx", {}).get("pattern") == NAME_PATTERN:
            return "expected 1 to 64 letters, digits, _ . or -, starting with a letter or digit"
        message = failure["msg"][:200]
        wishes.append(message.removeprefix("Input should be ") if message.startswith("Input") else message.lower())
    joined = " or ".join(dict.fromkeys(wishes))
    return f"expected {joined}" if (near_misses or failures)[0]["msg"].startswith("Input should be ") else joined


def refusal(failures: Sequence[Any]) -> VicinoError:
    """pydantic's list of failures as one error about the first field that is wrong."""
    first = failures[0]
    if first["type"] == "json_invalid":
        reason = first["ctx"]["error"]
        for sign, cause in _REFUSED_JSON.items():
            if sign in reason:
                return InvalidError(f"{cause} (at{reason.rpartition(' at')[2]})")
        return UnreadableError(f"the body is not JSON in UTF-8: {reason}")
    # The member of a union that got farthest into the value is the one that was meant.
    start = _path(first)
    path = max((_path(failure) for failure in failures if _path(failure)[: len(start)] == start), key=len)
    failures, where = [failure for failure in failures if _path(failure) == path], _written(path)
    kind = failures[0]["type"]
    if kind == "missing":
        return InvalidError(f"{where}: is required")
    if kind == "union_tag_not_found":
        return InvalidError(f"{where}.kind: is required")
    if kind == "union_tag_invalid":
        context = failures[0]["ctx"]
        return InvalidError(f"{where}.kind: got {quoted(context['tag'])}; expected {context['expected_tags']}")
    if kind == "extra_forbidden":
        return InvalidError(f"{where}: is not a known field")
    if kind == "value_error":
        return InvalidError(f"{where}: {failures[0]['ctx']['error']}".removeprefix(": "))
    return InvalidError(f"{where or 'the body'}: got {quoted(failures[0]['input'])}; {_expectation(failures)}")
