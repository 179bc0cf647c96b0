"""Ending the connections on which the server has waited too long.

One sweep a second looks at them all, so a request costs no timer. Time is counted in sweeps: while the event loop is
held up, nothing is read, and that must not count against the callers.
"""

import asyncio
import resource

from vicino.server.http_protocol import Connection, Wait
from vicino.settings import ServerSettings

# Once connections hold this share of the descriptors, those without a request make room for the store's files.
_CROWDED_SHARE, _CROWDED_SECONDS = 0.5, 2


class Timeouts:
    def __init__(self, settings: ServerSettings, connections: set[Connection]) -> None:
        self._connections = connections
        self._usual = dict.fromkeys(Wait, settings.stall_seconds) | {Wait.REQUEST: settings.idle_seconds}
        self._crowded = self._usual | dict.fromkeys((Wait.REQUEST, Wait.HEAD), _CROWDED_SECONDS)
        # For each connection that owes something: what the last sweep saw, and for how many seconds it has been so.
        self._waits: dict[Connection, tuple[object, int]] = {}

    def sweep(self) -> None:
        asyncio.get_running_loop().call_later(1, self.sweep)
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        allowed = self._crowded if len(self._connections) > _CROWDED_SHARE * descriptors > 0 else self._usual
        before, self._waits = self._waits, {}
        for connection in list(self._connections):
            if waiting := connection.waiting_for():
                seen, seconds = before.get(connection, (None, 0))
                seconds = seconds + 1 if waiting == seen else 0
                if seconds >= allowed[waiting[0]]:
                    connection.time_out(waiting[0], seconds)
                else:
                    self._waits[connection] = waiting, seconds
