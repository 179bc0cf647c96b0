"""What the clients share: all the operations, and the way that a blocking client runs them."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeVar, cast

from vicino.client.datasets import DatasetOperations
from vicino.client.files import FileOperations
from vicino.client.operations import Calls
from vicino.client.points import PointOperations
from vicino.client.queries import QueryOperations
from vicino.client.transport import Call
from vicino.errors import VicinoError

_ResultT = TypeVar("_ResultT")


class Operations(DatasetOperations, FileOperations, PointOperations, QueryOperations):
    pass


class BlockingClient(Operations, ABC):
    @abstractmethod
    def _make(self, call: Call) -> Any:
        """The reply as plain JSON values, or its error raised."""

    @abstractmethod
    def close(self) -> None: ...

    def run(self, steps: Calls[_ResultT]) -> _ResultT:
        try:
            call = next(steps)
            while True:
                try:
                    reply = self._make(call)
                except VicinoError as error:
                    call = steps.throw(error)
                else:
                    call = steps.send(reply)
        except StopIteration as end:
            return cast(_ResultT, end.value)
        finally:
            steps.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
