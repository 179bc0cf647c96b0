"""Redis's vector sets, on loopback and in Redis's own protocol. They rank only by cosine."""

import asyncio
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from loadtest.connection import Connection
from loadtest.generator import Traffic, Wire
from loadtest.peers.builds import Make, built_once
from loadtest.servers import Cores, Server
from loadtest.sets import VectorSet
from vicino.arrays import Floats

_KEY = "points"
_FIRST_WITH_VECTOR_SETS = 8
_STORAGE, _MAKE = "Q8", Make(16, 300)


def installed() -> bool:
    found = all(map(shutil.which, ("redis-server", "redis-cli")))
    return found and int(version().split(".")[0]) >= _FIRST_WITH_VECTOR_SETS


def version() -> str:
    return str(re.findall(r"v=(\S+)", subprocess.check_output(["redis-server", "--version"], text=True))[0])


def _command(*words: object) -> bytes:
    texts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(texts) + b"".join(b"$%d\r\n%s\r\n" % (len(text), text) for text in texts)


def searches(queries: Floats, k: int, ef: int) -> Traffic:
    # On one core, handing each search to a thread only adds to its time.
    options = ("WITHSCORES", "COUNT", k, "EF", ef, "NOTHREAD")
    return Traffic("VSIM", _KEY, [_command("VSIM", _KEY, "FP32", query.tobytes(), *options) for query in queries])


def rows_of(reply: bytes) -> list[int]:
    """After the array's length, each neighbour has four lines: its name and its score, each after its own length."""
    return list(map(int, reply.split()[2::4]))


class RedisConnection(Connection):
    """It reads an error, or an array of strings that hold no line break."""

    _received = b""

    def data_received(self, data: bytes) -> None:
        reply = self._received = self._received + data
        if not reply.endswith(b"\n"):
            return
        is_array = reply.startswith(b"*")
        if not is_array or reply.count(b"\n") == 1 + 2 * int(reply[1 : reply.index(b"\r")]):
            self._received = b""
            self.finish(200 if is_array else 500, reply)


class Redis(Server):
    def __init__(self, data_dir: Path, cores: Cores = None) -> None:
        super().__init__(cores)
        self.data_dir = data_dir

    def command(self) -> Sequence[object]:
        return ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", self.data_dir, "--save", ""]

    def cli(self, *arguments: str, commands: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        command = ["redis-cli", "-e", "-h", "127.0.0.1", "-p", str(self.port), *arguments]
        return subprocess.run(command, input=commands, capture_output=True)

    def is_ready(self) -> bool:
        return self.cli("PING").stdout == b"PONG\n"

    @property
    def wire(self) -> Wire:
        async def connect() -> Connection:
            return (await asyncio.get_running_loop().create_connection(RedisConnection, "127.0.0.1", self.port))[1]

        return Wire(connect, lambda traffic: list(traffic.bodies))


def filled(vectors: VectorSet) -> Path:
    """A data folder with the points."""

    def build(path: Path) -> float:
        path.mkdir()
        options = (_STORAGE, "M", _MAKE.m, "EF", _MAKE.ef_construction)
        adds = [
            _command("VADD", _KEY, "FP32", point.tobytes(), row, *options) for row, point in enumerate(vectors.points)
        ]
        with Redis(path) as server:
            started = time.perf_counter()
            server.cli("--pipe", "--pipe-timeout", "0", commands=b"".join(adds)).check_returncode()
            seconds = time.perf_counter() - started
            server.cli("SAVE").check_returncode()
        return seconds

    return built_once(f"redis-{version()}-{_STORAGE}-{_MAKE.tag}", vectors, build).path
