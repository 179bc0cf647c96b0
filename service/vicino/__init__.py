"""Vicino: a nearest-neighbour service, to run as a server or inside a Python process."""

from importlib.metadata import version
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vicino.in_process import InProcessClient

__version__ = version("vicino")


def open(path: str | PathLike[str] | None = None, **settings: Any) -> "InProcessClient":
    """An engine in this process, with the methods of `vicino.client.Client`. Close it, or use it in a `with`.

    `path` is a data folder, which `vicino serve` opens too. Without one, nothing is kept. `settings` are the
    server's, such as `max_memory_mb`.
    """
    # Imported here, so that a program that only uses the HTTP client loads no kernel.
    from vicino.in_process import InProcessClient

    return InProcessClient(path, **settings)
