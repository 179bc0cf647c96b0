"""Work that says what each step will cost before it takes that step.

The server runs a query on its event loop for as long as the steps are cheap, and hands the same, suspended work to a
thread when one is not. So nothing is done twice, and no function needs to know where it runs.
"""

from collections.abc import Callable, Generator
from typing import Generic, TypeVar

_ResultT = TypeVar("_ResultT")

Steps = Generator[float, None, _ResultT]
"""Yields the estimated nanoseconds of its next step, and returns the result."""

Checkpoint = Callable[[], None]
"""Called between the steps of long work. It raises to stop that work."""


def carry_on() -> None:
    """The checkpoint of work that nothing stops."""


def finish(steps: Steps[_ResultT], checkpoint: Checkpoint = carry_on) -> _ResultT:
    """Take all the steps that remain, whatever they cost."""
    while True:
        checkpoint()
        try:
            next(steps)
        except StopIteration as end:
            result: _ResultT = end.value
            return result


class Done(Generic[_ResultT]):
    __slots__ = ("result",)

    def __init__(self, result: _ResultT) -> None:
        self.result = result


def advance(steps: Steps[_ResultT], nanoseconds: float) -> Done[_ResultT] | None:
    """Take steps while their costs add up to no more than this. None means that the rest is left for `finish`."""
    try:
        while nanoseconds >= 0:
            nanoseconds -= next(steps)
    except StopIteration as end:
        return Done(end.value)
    return None
