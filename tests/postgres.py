"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.conftest import needs
from tests.servers import free_port


def find_programs():
    """The folder of `initdb`: on the PATH, or where Debian keeps it."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


class Cluster:
    def __init__(self, programs):
        self.programs, self.port = programs, free_port()
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's own temporary folder.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="vicino-postgres-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--username=vicino", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata", self.folder / "data", *arguments]
        result = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -c port={self.port} -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--timeout=180", "--log", self.folder / "log", "--options", options)
        return self

    def crash(self):
        """No checkpoint is made, so the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @property
    def is_running(self):
        return (self.folder / "data" / "postmaster.pid").exists()

    def close(self):
        if self.is_running:
            self.crash()
        shutil.rmtree(self.folder)

    def url(self, database, user="vicino"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"d{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


@pytest.fixture(scope="session")
def shared_cluster():
    cluster = Cluster(needs(find_programs(), "PostgreSQL"))
    try:
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def postgres(shared_cluster):
    """A running cluster, which a test may crash."""
    return shared_cluster if shared_cluster.is_running else shared_cluster.start()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Runs a test on both stores: None for the embedded one."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


def flags_for(database_url):
    return ["--database-url", database_url] if database_url else []
