"""One worker's share of VICINO_MAX_REQUESTS_MB, from which large bodies and large replies claim their memory."""

from starlette.types import Scope

from vicino.errors import OverloadedError, TooLargeError
from vicino.settings import ServerSettings

# The key of a request's scope that holds the bytes it has claimed.
CLAIMED = "vicino.claimed"
# A body or reply up to this size claims nothing, which keeps the common request free of all bookkeeping.
SMALL_BYTES = 64 << 10
_NO_ROOM = "other large requests and replies hold the memory that this one needs; try again shortly"


class RequestMemory:
    def __init__(self, settings: ServerSettings) -> None:
        self._room, self._claimed = (settings.max_requests_mb << 20) // settings.workers, 0

    def claim_for_body(self, scope: Scope, size: int) -> None:
        if scope.get(CLAIMED, 0) + size > self._room:
            raise TooLargeError(
                f"parsing the body would take over {self._room >> 20} MB of memory; "
                "send smaller batches or vectors as base64, or raise VICINO_MAX_REQUESTS_MB"
            )
        if self._claimed + size > self._room:
            raise OverloadedError(_NO_ROOM)
        self.claim(scope, size)

    def check_room_for_reply(self, scope: Scope, size: int) -> None:
        """A reply that has the worker to itself is never refused, since trying again could not help."""
        others = self._claimed - scope.get(CLAIMED, 0)
        if others and others + size > self._room:
            raise OverloadedError(_NO_ROOM)

    def claim(self, scope: Scope, size: int) -> None:
        self._claimed, scope[CLAIMED] = self._claimed + size, scope.get(CLAIMED, 0) + size

    def release(self, scope: Scope) -> None:
        self._claimed -= scope.pop(CLAIMED, 0)
