"""Servers in processes of their own, on loopback and on chosen cores."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import httpx
import orjson
import psutil

from loadtest.generator import Wire, http_wire

Cores = Collection[int] | None
_STARTUP_SECONDS, _STOP_SECONDS, _REPLY_SECONDS = 600, 60, 3_700


def split_cores() -> tuple[list[int], list[int]]:
    """One core for a server, and the others for its clients. They share the core where there is only one."""
    first, *others = sorted(os.sched_getaffinity(0))
    return [first], others or [first]


@contextmanager
def pinned(cores: Cores) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts, on these cores. Choosing cores needs Linux."""
    if cores is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def peak_rise(pid: int) -> Callable[[], int]:
    """A function that tells by how many bytes the process's resident memory has been above what it is now."""

    def status_bytes(field: str) -> int:
        (kilobytes,) = re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        return int(kilobytes) << 10

    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    return lambda: status_bytes("VmHWM") - before


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def call(http: httpx.Client, method: str, path: str, body: Any = None, **params: Any) -> Any:
    """The JSON reply to a JSON request. An error carries what the server said."""
    content = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    reply = http.request(method, path, content=content, params=params, headers={"content-type": "application/json"})
    if not reply.is_success:
        message = f"{method} {path} answered {reply.status_code}: {reply.text[:500]}"
        raise httpx.HTTPStatusError(message, request=reply.request, response=reply)
    return orjson.loads(reply.content) if reply.content else None


class Server:
    """Any server, as a context manager. `folder` is a scratch folder that lasts as long.

    One that does not speak HTTP replaces `wire` and `is_ready`.
    """

    ready_path = "/readyz"

    def __init__(self, cores: Cores = None, env: Mapping[str, str] | None = None) -> None:
        self.cores, self.port = cores, free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("VICINO_")} | {
            **(env or {})
        }
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=_REPLY_SECONDS, trust_env=False)
        self._scratch = tempfile.TemporaryDirectory(prefix="vicino-bench-")
        self.folder = Path(self._scratch.name)
        self.log = self.folder / "server.log"

    def command(self) -> Sequence[object]:
        raise NotImplementedError

    @property
    def wire(self) -> Wire:
        return http_wire(self.http)

    def is_ready(self) -> bool:
        try:
            return self.http.get(self.ready_path).is_success
        except httpx.TransportError:
            return False

    def start(self) -> float:
        """Returns the seconds from launch until ready."""
        started = time.perf_counter()
        with self.log.open("ab") as log, pinned(self.cores):
            self.process = subprocess.Popen(list(map(str, self.command())), stdout=log, stderr=log, env=self.env)
        while self.process.poll() is None and time.perf_counter() - started < _STARTUP_SECONDS:
            if self.is_ready():
                return time.perf_counter() - started
            time.sleep(0.02)
        raise RuntimeError(f"{type(self).__name__} did not become ready:\n{self.log.read_text()[-3_000:]}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()
        if hasattr(self, "process"):
            self.stop()
        self._scratch.cleanup()

    def call(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        return call(self.http, method, path, body, **params)

    def processes(self) -> list[psutil.Process]:
        """The server and its descendants: workers, and builds."""
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def _summed(self, read: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += read(process)
        return total

    def pss_bytes(self) -> int:
        """The proportional memory of all its processes, in which a shared page counts once."""
        return int(self._summed(lambda process: process.memory_full_info().pss))

    def rss_bytes(self) -> int:
        """The resident memory of all its processes. Unlike PSS, it does not shrink when others map the same library."""
        return int(self._summed(lambda process: process.memory_info().rss))

    def anonymous_bytes(self) -> int:
        """The memory of all its processes that belongs to no file on disk, and so cannot be evicted. It needs Linux."""

        def anonymous(process: psutil.Process) -> float:
            with suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                return sum(int(size) << 10 for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+) kB", status))
            return 0

        return int(self._summed(anonymous))

    def cpu_seconds(self) -> float:
        """The CPU time of all its processes so far, ended ones included."""
        return self._summed(lambda process: sum(process.cpu_times()[:4]))

    def move_to(self, cores: Collection[int]) -> None:
        """Put every thread of the running server on these cores, such as one after a build on all."""
        self.cores = cores
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                for thread in process.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cores)


class Vicino(Server):
    """`vicino serve`, on a scratch data folder unless given one. `env` holds further `VICINO_*` settings."""

    def __init__(
        self, data_dir: Path | None = None, cores: Cores = None, workers: int = 1, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(cores, env)
        self.data_dir, self.workers = data_dir or self.folder / "data", workers

    def command(self) -> Sequence[object]:
        flags = ["--host", "127.0.0.1", "--port", self.port, "--data-dir", self.data_dir, "--workers", self.workers]
        return [sys.executable, "-m", "vicino", "serve", *flags]
