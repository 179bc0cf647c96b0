"""Connections to PostgreSQL that give up on a server which has stopped answering.

A paused server still acknowledges packets, so TCP's timeouts never fire, and its own timeouts are paused with it. A
deadline on each statement would fail the ones that are merely slow. So when a reply is late, a probe asks for a new
connection, and only if that gets no answer either is the server taken to be silent.
"""

import re
import threading
import time
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout
from sqlalchemy import Engine, create_engine, event

from vicino.errors import StartupError

_ResultT = TypeVar("_ResultT")

_LATE_SECONDS = 0.5
# For one frozen session of a server that answers others. It must be longer than the session's lock_timeout.
_ABANDON_SECONDS = 60
_SILENT = "the database does not answer"
# A silent network must look like a failure within seconds, and a frozen replica must not keep the write lock.
_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "application_name": "vicino",
    "client_encoding": "utf8",
}
_SESSION = (
    "SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '60s';"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


def _parameters(url: str) -> dict[str, Any]:
    # SQLAlchemy's URLs are taken too. They may name a driver, and leave a slash in a password unescaped.
    url = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url)
    url = re.sub(r"^(\w+://[^:/@]*:)([^@?]*)@", lambda found: f"{found[1]}{quote(unquote(found[2]), safe='')}@", url)
    try:
        return _DEFAULTS | conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # libpq's own message quotes the URL, password and all.
        raise StartupError(
            "the database URL must look like postgresql://user:password@host/database or host=... dbname=..., "
            "with only options that libpq knows"
        ) from None


class _Connection(psycopg.Connection[Any]):
    server: "PostgresServer"

    def wait(self, gen: PQGen[_ResultT], *arguments: Any, **options: Any) -> _ResultT:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: PQGen[_ResultT]) -> PQGen[_ResultT]:
        """psycopg resumes an exchange whenever its socket is ready, and ten times a second while it is not."""
        heard_at = probed_at = time.monotonic()
        silences = self.server.silences
        try:
            wanted = next(exchange)
            while True:
                ready, now = (yield wanted), time.monotonic()
                if ready:
                    heard_at = probed_at = now
                elif self.server.is_silent or self.server.silences != silences or now - heard_at > _ABANDON_SECONDS:
                    self.close()
                    raise psycopg.OperationalError(_SILENT)
                elif now - probed_at > _LATE_SECONDS:
                    probed_at = now
                    self.server.probe(host=self.info.host, hostaddr=self.info.hostaddr, port=self.info.port)
                wanted = exchange.send(ready)
        except StopIteration as finished:
            result: _ResultT = finished.value
            return result


class PostgresServer:
    """While it `is_silent`, every attempt to use it fails at once, and only the probe waits for it."""

    def __init__(self, url: str) -> None:
        self._parameters = _parameters(url)
        self._probing, self._closed = threading.Lock(), False
        self.is_silent, self.silences = False, 0

    @property
    def is_late(self) -> bool:
        """Whether it is silent, or a probe is finding that out."""
        return self._probing.locked()

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        if self.is_silent:
            raise psycopg.OperationalError(_SILENT)
        try:
            connection = _Connection.connect(**self._parameters, **options)
        except ConnectionTimeout:
            self.probe(timed_out=True)
            raise
        connection.server = self
        return connection

    def probe(self, timed_out: bool = False, **address: Any) -> None:
        """Find out in the background whether the host at `address` answers. One probe runs at a time."""
        if self._probing.acquire(blocking=False):
            self.is_silent = timed_out
            try:
                threading.Thread(target=self._await_answer, args=(address,), name="probe", daemon=True).start()
            except RuntimeError:
                self._end_probe()

    def _await_answer(self, address: dict[str, Any]) -> None:
        try:
            while not self._closed and self._times_out(address):
                # From here on any host of the URL will do, since another may have taken over.
                self.is_silent, self.silences, address = True, self.silences + 1, {}
        finally:
            self._end_probe()

    def _end_probe(self) -> None:
        self.is_silent = False
        self._probing.release()

    def _times_out(self, address: dict[str, Any]) -> bool:
        """A refusal is an answer: whoever connects next gets it without waiting."""
        try:
            psycopg.connect(**self._parameters | address).close()
        except psycopg.Error as error:
            return isinstance(error, ConnectionTimeout)
        return False

    def engine(self) -> Engine:
        # Under a stricter default, a write that had waited for the lock would fail instead of seeing the one before.
        engine = create_engine(
            "postgresql+psycopg://", isolation_level="READ COMMITTED", pool_pre_ping=True, pool_size=4, max_overflow=-1
        )

        @event.listens_for(engine, "do_connect", named=True)
        def connect(cparams: dict[str, Any], **_others: Any) -> Any:
            connection = self.connect(**cparams)
            connection.execute(_SESSION)
            connection.commit()
            return connection

        @event.listens_for(engine, "before_cursor_execute", named=True)
        def choose_format(cursor: Any, context: Any, **_others: Any) -> None:
            # As text, bytes travel in hexadecimal, and take three times as long to read.
            if context.execution_options.get("returns_bytes"):
                cursor.format = psycopg.pq.Format.BINARY

        return engine

    def close(self) -> None:
        self._closed = True
