"""Hearing of other replicas' commits through PostgreSQL's LISTEN."""

import logging
import threading
from collections.abc import Callable

from vicino.store.sql.database import CHANGES_CHANNEL, Database

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 0.5


def listen(database: Database, heard: Callable[[int], None], stopped: threading.Event) -> None:
    """Call `heard` with each commit's version until stopped. A lost notice only delays a replica, which also polls."""
    import psycopg

    assert database.server
    while not stopped.is_set():
        try:
            with database.server.connect(autocommit=True) as connection:
                connection.execute(f"LISTEN {CHANGES_CHANNEL}")
                while not stopped.is_set():
                    for notice in connection.notifies(timeout=_RETRY_SECONDS):
                        if notice.payload.isdecimal():
                            heard(int(notice.payload))
        except psycopg.Error as error:
            _log.debug("not listening for changes: %s", error)
            stopped.wait(_RETRY_SECONDS)
