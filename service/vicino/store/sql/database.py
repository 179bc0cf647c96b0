"""Connections and transactions on SQLite or PostgreSQL. The drivers' errors are translated here, and only here."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from vicino.errors import DiskFullError, OverloadedError, StartupError, StoreUnavailableError
from vicino.store.disk.folder import DataFolder, FileLock

CHANGES_CHANNEL = "vicino_changes"
_WRITE_WAIT_SECONDS = 30
_POSTGRES_DISK_FULL = "53100"
# A missing right, schema or table is the state of the database, and no fault in a statement.
_POSTGRES_NOT_SET_UP = ("42501", "3F000", "42P01")
_POSTGRES_BINARY = 1
_POSTGRES_VACUUM_LOCK = 0x76616375756D
_WAL_BYTES = 16 << 20
_PAGES_PER_STEP = 2_048
# A silent network must look like a failure within seconds, and a frozen replica must not keep the write lock.
_POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "application_name": "vicino",
    "client_encoding": "utf8",
}
_POSTGRES_SESSION = (
    "SET lock_timeout = '30s'; SET idle_in_transaction_session_timeout = '60s';"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


def _sqlite_engine(folder: DataFolder) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(folder.database)),
        connect_args={"isolation_level": None, "timeout": _WRITE_WAIT_SECONDS},
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            with folder.lock("setup"):
                connection.executescript(
                    "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
                )
        # Anything less than FULL can lose an acknowledged commit when the power goes.
        connection.executescript(
            f"PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = {_WAL_BYTES};"
            "PRAGMA secure_delete = FAST"
        )

    return engine


def _postgres_engine(address: str) -> Engine:
    try:
        url = make_url(address)
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise ValueError(address)
        url = url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
        # Under a stricter default, a write that had waited for the lock would fail instead of seeing the one before.
        engine = create_engine(url, isolation_level="READ COMMITTED", pool_pre_ping=True, pool_size=4, max_overflow=-1)
    except (exc.ArgumentError, ValueError):
        raise StartupError("the database URL must look like postgresql://user:password@host/database") from None
    except ImportError:
        raise StartupError('PostgreSQL needs its driver: run pip install ".[postgres]" in the checkout') from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute(_POSTGRES_SESSION)
        connection.commit()

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def choose_format(cursor: Any, context: Any, **_others: Any) -> None:
        # As text, bytes travel in hexadecimal, and take three times as long to read.
        if context.execution_options.get("returns_bytes"):
            cursor.format = _POSTGRES_BINARY

    return engine


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.DatabaseError) as error:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        if isinstance(error, exc.IntegrityError | exc.ProgrammingError) and code not in _POSTGRES_NOT_SET_UP:
            raise
        if code in ("SQLITE_FULL", _POSTGRES_DISK_FULL):
            raise DiskFullError("the store's disk is full, so nothing was changed; free some space") from error
        reason = str(cause).strip().partition("\n")[0]
        raise StoreUnavailableError(f"the store cannot be used just now: {reason}") from error


class Database:
    def __init__(self, folder: DataFolder, url: str | None = None) -> None:
        self.url, self.embedded = url, url is None
        self.engine = _sqlite_engine(folder) if url is None else _postgres_engine(url)
        self._turn = threading.Lock()
        self._folder_lock: FileLock = folder.lock("write")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees the store at one moment."""
        with translated(), self.engine.connect() as connection:
            if self.embedded:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            # It wrote nothing, but a rollback would make psycopg drop its prepared statements.
            connection.commit()

    @contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """This data folder's one write transaction; it is rolled back unless the caller commits.

        SQLite before 3.51.3 can corrupt its log when two connections write and checkpoint at once, hence the file lock.
        """
        if not self._turn.acquire(timeout=_WRITE_WAIT_SECONDS):
            raise OverloadedError(f"waited {_WRITE_WAIT_SECONDS} seconds behind other writes; nothing was changed")
        try:
            with self._folder_lock, translated(), self.engine.connect() as connection:
                if self.embedded:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._turn.release()

    @contextmanager
    def turn_to_vacuum(self) -> Iterator[bool]:
        """False while another replica has it. An embedded store has one folder, where one process vacuums."""
        if self.embedded:
            yield True
            return
        with translated(), self.engine.connect() as connection:
            try:
                granted = connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_POSTGRES_VACUUM_LOCK})").scalar()
                connection.commit()
                yield bool(granted)
            finally:
                # The lock is the session's, and must not go back into the pool with it.
                connection.invalidate()

    def return_free_pages(self) -> bool:
        """Shrink an SQLite file by one step, and say whether more remain. PostgreSQL reuses its free pages itself."""
        if not self.embedded:
            return False
        with self.exclusive() as connection:
            free: int = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
            # A script, because the pragma frees one page each time it is stepped. The log is cut only if nobody reads.
            driver: Any = connection.connection.driver_connection
            driver.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP}); PRAGMA busy_timeout = 0")
            try:
                driver.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                driver.executescript(f"PRAGMA busy_timeout = {_WRITE_WAIT_SECONDS * 1000}")
        return free > _PAGES_PER_STEP

    def close(self) -> None:
        with self._turn, self._folder_lock:
            self.engine.dispose()
