"""Reading a request into its model, with one error that names the first field that is wrong."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from vicino.errors import InvalidError, UnreadableError, VicinoError, quoted
from vicino.spec import INDEX_SPECS, NAME_PATTERN

_ModelT = TypeVar("_ModelT", bound=BaseModel)
_MAX_LISTED_FAULTS = 1_000
# The parser stops at these, but the JSON is well formed, so it is the value that is refused.
_REFUSED_JSON = {
    "recursion limit": "the body is nested too deep",
    "surrogate": "a string holds a lone surrogate, which is not text",
    "end of hex escape": "a string holds a lone surrogate, which is not text",
    "number out of range": "a number is too long",
}
_UNION_MEMBERS = ("list[", "dict[", "union[", "constrained-", "function-")
_SCALAR_MEMBERS = {"str", "int", "float", "bool"}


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
            or (step in INDEX_SPECS and at and steps[at - 1] == "index")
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


def failures_of(error: ValidationError) -> list[Any]:
    # Lists stop at their first fault, so only unknown fields come in such numbers.
    if (count := error.error_count()) > _MAX_LISTED_FAULTS:
        raise InvalidError(f"the body has {count} fields that are unknown or wrong") from None
    return error.errors(include_url=False)[:100]


def parse_body(model: type[_ModelT], body: bytes | bytearray) -> _ModelT:
    try:
        parsed: _ModelT = model.__pydantic_validator__.validate_json(body)
    except ValidationError as error:
        raise refusal(failures_of(error)) from None
    return parsed


_adapter = cache(TypeAdapter)


def parse_value(kind: Any, value: object, name: str | None = None) -> Any:
    """A value that is no part of a body, checked against its type as a route's parameter is."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        where = (name,) if name else ()
        raise refusal([failure | {"loc": (*where, *failure["loc"])} for failure in error.errors()]) from None
