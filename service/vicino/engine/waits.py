"""How a caller waits for a version or a build. These only give the pauses, so a thread and an event loop share them."""

import time
from collections.abc import Iterator

from vicino.catalog.catalog import Catalog
from vicino.errors import VersionNotReachedError
from vicino.messages.common import Read

_VERSION_SECONDS, _VERSION_PAUSE_SECONDS = 5.0, 0.002
_FIRST_BUILD_PAUSE_SECONDS, _LONGEST_BUILD_PAUSE_SECONDS = 0.01, 0.2


def version_wanted(request: Read, min_version: int | None = None) -> int:
    """`min_version` may come in the query string, in the body, or in a batch's items."""
    wanted = max(request.min_version or 0, min_version or 0)
    for item in request.__dict__.get("queries") or ():
        wanted = max(wanted, getattr(item, "min_version", None) or 0)
    return wanted


def pauses_until_version(catalog: Catalog, version: int, name: str | None = None) -> Iterator[float]:
    deadline = time.monotonic() + _VERSION_SECONDS
    while catalog.state_for(name).stamp.version < version:
        if time.monotonic() > deadline:
            raise VersionNotReachedError(
                f"min_version: got {version}, but this server is at {catalog.state.stamp.version} "
                f"after waiting {_VERSION_SECONDS:g} seconds"
            )
        yield _VERSION_PAUSE_SECONDS


def pauses_within(seconds: float) -> Iterator[float]:
    """They grow, since a build that has taken long is unlikely to end in the next instant."""
    started = time.monotonic()
    while (waited := time.monotonic() - started) < seconds:
        yield min(_FIRST_BUILD_PAUSE_SECONDS + waited / 50, _LONGEST_BUILD_PAUSE_SECONDS, seconds - waited)
