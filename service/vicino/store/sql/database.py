"""Connections and transactions on SQLite or PostgreSQL. The drivers' errors are translated here, and only here."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

from vicino.errors import DiskFullError, OverloadedError, StartupError, StoreUnavailableError
from vicino.store.disk.folder import DataFolder, FileLock, file_errors

if TYPE_CHECKING:
    from vicino.store.part import Part
    from vicino.store.sql.postgres import PostgresServer

CHANGES_CHANNEL = "vicino_changes"
_WRITE_WAIT_SECONDS = 30
_POSTGRES_DISK_FULL = "53100"
# A missing right, schema or table is the state of the database, and no fault in a statement.
_POSTGRES_NOT_SET_UP = ("42501", "3F000", "42P01")
_POSTGRES_VACUUM_LOCK = 0x76616375756D
_WAL_BYTES = 16 << 20
_PAGES_PER_STEP = 2_048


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


def _postgres_server(url: str) -> "PostgresServer":
    try:
        from vicino.store.sql.postgres import PostgresServer
    except ImportError:
        raise StartupError('PostgreSQL needs its driver: run pip install ".[postgres]" in the checkout') from None
    return PostgresServer(url)


@contextmanager
def translated(outcome: str = "") -> Iterator[None]:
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
        raise StoreUnavailableError(f"the store cannot be used just now: {reason}{outcome}") from error


class Database:
    def __init__(self, folder: DataFolder, url: str | None = None, part: "Part | None" = None) -> None:
        """With a `part`, readers see no other dataset, and no other points of that one."""
        self.url, self.embedded = url, url is None
        self.server = None if url is None else _postgres_server(url)
        self.engine = self.server.engine() if self.server else _sqlite_engine(folder)
        self.engine.update_execution_options(part=part)
        self._turn = threading.Lock()
        self._folder_lock: FileLock = folder.lock("write")

    @property
    def is_late(self) -> bool:
        """Whether a reply is overdue, so that whoever can do without the store should."""
        return self.server is not None and self.server.is_late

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
            with file_errors("the write lock cannot be taken"):
                self._folder_lock.acquire()
            with translated(), self.engine.connect() as connection:
                if self.embedded:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._folder_lock.release()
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
        if self.server:
            self.server.close()
        with self._turn, self._folder_lock:
            self.engine.dispose()
