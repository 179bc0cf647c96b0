"""Knowing that the server was told to stop, so that a request which only waits can answer at once."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType

_begun = False


def has_begun() -> bool:
    return _begun


def _note(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
    global _begun
    _begun = True
    handler(number, frame)


def watch_signals() -> None:
    """ASGI tells an application of a shutdown only after its requests end, so the server's handlers are wrapped."""
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(_note, handler))
