"""What a client can do, written once: an operation yields its HTTP calls, and each client makes them in its own way."""

import functools
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload
from urllib.parse import quote

from vicino.client.transport import Call
from vicino.errors import InvalidError

_Arguments = ParamSpec("_Arguments")
_ResultT = TypeVar("_ResultT")
Calls = Generator[Call, Any, _ResultT]
"""Yields calls, and is sent each reply's JSON or thrown its error."""


class _Blocking(Protocol):
    def __enter__(self) -> Any: ...


class _Asynchronous(Protocol):
    def __aenter__(self) -> Any: ...


class operation(Generic[_Arguments, _ResultT]):  # noqa: N801
    """Makes a generator of calls a plain method of a blocking client, and a coroutine method of `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Any, _Arguments], Calls[_ResultT]]) -> None:
        self._steps, self.__doc__ = steps, steps.__doc__

    @overload
    def __get__(self, client: _Blocking, owner: object = None) -> Callable[_Arguments, _ResultT]: ...
    @overload
    def __get__(self, client: _Asynchronous, owner: object = None) -> Callable[_Arguments, Awaitable[_ResultT]]: ...
    def __get__(self, client: Any, owner: object = None) -> Any:
        if client is None:
            return self._steps
        steps = self._steps.__get__(client)
        return functools.wraps(steps)(lambda *arguments, **options: client.run(steps(*arguments, **options)))


def path_of(name: str, route: str = "") -> str:
    if not isinstance(name, str) or not name.strip("."):
        raise InvalidError(f"name: got {name!r}; expected a dataset's name")
    return f"/v1/datasets/{quote(name, safe='')}{route and '/'}{route}"
