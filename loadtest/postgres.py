"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from loadtest.servers import free_port


def find_programs() -> Path | None:
    """The folder of `initdb`: on the PATH, or where Debian keeps it."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


class Cluster:
    """It begins empty, or with a copy of the `data` of a cluster that was stopped."""

    def __init__(self, programs: Path, data: Path | None = None) -> None:
        self.programs, self.port = programs, free_port()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="vicino-postgres-"))
        self.data = self.folder / "data"
        if data:
            shutil.copytree(data, self.data)
        if self.user:
            for path in (self.folder, *self.folder.rglob("*")):
                shutil.chown(path, self.user)
        if not data:
            self._run("initdb", "--username=vicino", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self.programs / program), f"--pgdata={self.data}", *arguments]
        result = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")

    def start(self) -> Self:
        options = f"-c listen_addresses=127.0.0.1 -c port={self.port} -c unix_socket_directories={self.folder}"
        self._run("pg_ctl", "start", "--wait", "--timeout=180", f"--log={self.folder / 'log'}", "--options", options)
        return self

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--timeout=180")

    def crash(self) -> None:
        """No checkpoint is made, so the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Every process of the cluster stands still, while the system goes on accepting connections for it."""
        postmaster = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [*postmaster.children(), postmaster]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @property
    def is_running(self) -> bool:
        return (self.data / "postmaster.pid").exists()

    def close(self) -> None:
        if self.is_running:
            self.crash()
        shutil.rmtree(self.folder)

    def url(self, database: str) -> str:
        return f"postgresql://vicino@127.0.0.1:{self.port}/{database}"

    def execute(self, statement: str) -> None:
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options: str = "") -> str:
        """The URL of an empty database."""
        name = f"d{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)
