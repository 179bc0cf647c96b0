"""The errors that the server reports and the client raises."""

import difflib
import reprlib
from collections.abc import Sequence
from typing import ClassVar


class VicinoError(Exception):
    """A failure whose `detail` names the field or row, what came and what was expected."""

    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal"

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail


class UnreadableError(VicinoError):
    status, code = 400, "unreadable"


class UnauthorizedError(VicinoError):
    status, code = 401, "unauthorized"


class ForbiddenError(VicinoError):
    status, code = 403, "forbidden"


class NotFoundError(VicinoError):
    status, code = 404, "not_found"


class MethodNotAllowedError(VicinoError):
    status, code = 405, "method_not_allowed"


class ConflictError(VicinoError):
    status, code = 409, "conflict"


class TooLargeError(VicinoError):
    status, code = 413, "too_large"


class ContentTypeError(VicinoError):
    status, code = 415, "unsupported_content_type"


class InvalidError(VicinoError):
    status, code = 422, "invalid"


class UnavailableError(VicinoError):
    """The same request may succeed shortly."""

    status, code = 503, "unavailable"


class OverloadedError(UnavailableError):
    code = "overloaded"


class StoreUnavailableError(UnavailableError):
    code = "store_unavailable"


class ShardUnavailableError(UnavailableError):
    code = "shard_unavailable"


class ShardMovedOnError(ShardUnavailableError):
    """A shard no longer has what the version of a request needs. At a newer version it can answer."""


class VersionNotReachedError(UnavailableError):
    code = "version_not_reached"


class DiskFullError(VicinoError):
    status, code = 507, "disk_full"


class MemoryFullError(VicinoError):
    status, code = 507, "memory_full"


class StartupError(VicinoError):
    """The server cannot start with these settings or on this store."""

    code = "cannot_start"


_LONGEST_COMPARED = 1_024
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60
_brief.maxlevel = 2


def quoted(value: object) -> str:
    """A user's value, cut short and escaped, so that it can neither flood nor forge a message."""
    return _brief.repr(value)


def nearest_name(name: str, known: Sequence[str]) -> str | None:
    """The known name that is most like this one, whatever their letter case. None when none is much like it."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name[:_LONGEST_COMPARED].lower(), by_lower_case, n=1, cutoff=0.5)
    return by_lower_case[nearest[0]] if nearest else None


def unknown_name(name: str, known: Sequence[str], what: str) -> str:
    """A message for a name that is not among the known ones, with the nearest that is."""
    nearest = nearest_name(name, known)
    hint = f"there are {quoted(list(known))}" if nearest is None else f"did you mean {quoted(nearest)}?"
    return f"no {what} is named {quoted(name)}; {hint}"
