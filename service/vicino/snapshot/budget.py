"""Telling the work that may run on the event loop from the work that needs a thread."""

import math

INLINE_NANOSECONDS = 1_000_000


class OverBudgetError(Exception):
    """Raised before a costly step, while nothing has changed, so the caller can start again on a thread."""


class Budget:
    """Estimated nanoseconds that a query may still spend."""

    __slots__ = ("_left",)

    def __init__(self, nanoseconds: float) -> None:
        self._left = nanoseconds

    def spend(self, nanoseconds: float) -> None:
        self._left -= nanoseconds
        if self._left < 0:
            raise OverBudgetError

    def spend_a_lot(self) -> None:
        if self is not UNLIMITED:
            raise OverBudgetError


UNLIMITED = Budget(math.inf)
