"""PostgreSQL with pgvector, on loopback: a prepared statement, with values in binary both ways."""

import asyncio
import itertools
import os
import re
import shutil
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from loadtest.connection import Connection
from loadtest.curves import seconds_of
from loadtest.generator import Traffic, Wire
from loadtest.peers.builds import Make, built_once
from loadtest.postgres import Cluster, find_programs
from loadtest.servers import Cores, pinned
from loadtest.sets import VectorSet
from vicino.arrays import Floats
from vicino.settings import usable_cores

_MAKE = Make(16, 300)
_STATEMENT = "nearest"
# The table and its graph stay in memory, and the plan is made once.
_SETTINGS = """
shared_buffers = 1GB
maintenance_work_mem = 1GB
autovacuum = off
jit = off
enable_seqscan = off
plan_cache_mode = force_generic_plan
"""


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack(">i", 4 + len(body)) + body


_BOUND, _READY = _message(b"2"), _message(b"Z", b"I")
# A row has a header, and a length before each of its two values. Only the id is read.
_ROW = struct.Struct(">11xi12x")


def _programs() -> Path:
    if (programs := find_programs()) is None:
        raise FileNotFoundError("PostgreSQL is not installed")
    return programs


def version() -> str:
    shared = subprocess.check_output([_programs() / "pg_config", "--sharedir"], text=True).strip()
    (extension,) = re.findall(r"default_version = '(.+)'", Path(shared, "extension", "vector.control").read_text())
    return f"{extension}-on-{subprocess.check_output([_programs() / 'pg_config', '--version'], text=True).split()[1]}"


def installed() -> bool:
    try:
        return bool(version())
    except FileNotFoundError:
        return False


def _halfvec(vector: Floats) -> bytes:
    return struct.pack(">hh", len(vector), 0) + vector.astype(">f2").tobytes()


def _execution(value: bytes) -> bytes:
    """Bind, Execute and Sync, as a driver sends them for a prepared statement with one parameter."""
    parameters, results = struct.pack(">hhhi", 1, 1, 1, len(value)) + value, struct.pack(">hh", 1, 1)
    bind = _message(b"B", b"\0%s\0%s%s" % (_STATEMENT.encode(), parameters, results))
    return bind + _message(b"E", bytes(5)) + _message(b"S")


def rows_of(reply: bytes) -> list[int]:
    """The ids in the rows of an id and a distance."""
    end = reply.rindex(b"SELECT") - len(_message(b"C"))
    return [row for (row,) in _ROW.iter_unpack(reply[len(_BOUND) : end])]


class PostgresConnection(Connection):
    _received = b""

    def data_received(self, data: bytes) -> None:
        reply = self._received = self._received + data
        if reply.endswith(_READY):
            self._received = b""
            self.finish(200 if re.search(rb"SELECT \d+\0Z", reply[-32:]) else 500, reply)


class Pgvector:
    """psycopg opens the sessions, and the generator borrows their sockets.

    Each session is a process with caches of its own, so they last from turn to turn, as those of a pool would.
    """

    def __init__(self, sessions: list[Any]) -> None:
        self._sessions = sessions

    @property
    def wire(self) -> Wire:
        sessions = itertools.cycle(self._sessions)

        async def connect() -> Connection:
            borrowed = socket.socket(fileno=os.dup(next(sessions).fileno()))
            return (await asyncio.get_running_loop().create_connection(PostgresConnection, sock=borrowed))[1]

        return Wire(connect, lambda traffic: list(traffic.bodies))

    def searches(self, queries: Floats, k: int, ef: int) -> Traffic:
        select = f"SELECT id, embedding <-> $1 AS distance FROM points ORDER BY distance LIMIT {k}"
        for session in self._sessions:
            session.execute(f"SET hnsw.ef_search = {ef}; DEALLOCATE ALL; PREPARE {_STATEMENT} AS {select}")
        return Traffic("select", _STATEMENT, [_execution(_halfvec(query)) for query in queries])


def _session(cluster: Cluster) -> Any:
    import psycopg

    return psycopg.connect(cluster.url("postgres"), autocommit=True, prepare_threshold=None, sslmode="disable")


def _filled(vectors: VectorSet) -> Path:
    def build(path: Path) -> float:
        with closing(Cluster(_programs())) as cluster:
            (cluster.data / "postgresql.auto.conf").write_text(_SETTINGS)
            with _session(cluster.start()) as session:
                session.execute("CREATE EXTENSION vector")
                session.execute(f"CREATE TABLE points (id int, embedding halfvec({vectors.points.shape[1]}))")
                session.execute("ALTER TABLE points ALTER embedding SET STORAGE PLAIN")
                with session.cursor().copy("COPY points FROM STDIN (FORMAT BINARY)") as copy:
                    copy.set_types(["int4", "bytea"])
                    for row, point in enumerate(vectors.points):
                        copy.write_row((row, _halfvec(point)))
                session.execute(f"SET max_parallel_maintenance_workers = {usable_cores() - 1}")
                index = "CREATE INDEX ON points USING hnsw (embedding halfvec_l2_ops)"
                graph = f"m = {_MAKE.m}, ef_construction = {_MAKE.ef_construction}"
                seconds = seconds_of(lambda: session.execute(f"{index} WITH ({graph})"))
                session.execute("VACUUM (FREEZE, ANALYZE) points")
            cluster.stop()
            shutil.copytree(cluster.data, path)
        return seconds

    return built_once(f"pgvector-{version()}-halfvec-{_MAKE.tag}", vectors, build).path


@contextmanager
def serving(vectors: VectorSet, cores: Cores, sessions: int) -> Iterator[Pgvector]:
    with closing(Cluster(_programs(), _filled(vectors))) as cluster, ExitStack() as stack:
        with pinned(cores):
            cluster.start()
        yield Pgvector([stack.enter_context(_session(cluster)) for _ in range(sessions)])
