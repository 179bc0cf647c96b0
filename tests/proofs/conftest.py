from contextlib import closing

import pytest

from tests.postgres import postgres, shared_cluster
from tests.proofs.outages import FlakyDatabase
from tests.servers import Server

__all__ = ["postgres", "shared_cluster"]


@pytest.fixture
def flaky_database(request):
    """None when the test's parameter asks for SQLite."""
    if request.param == "sqlite":
        yield None
        return
    with closing(FlakyDatabase(request.getfixturevalue("postgres"))) as database:
        yield database


@pytest.fixture
def forked_server(tmp_path, flaky_database):
    """Not started yet, so that the test can add to its flags."""
    flags = ["--database-url", flaky_database.url] if flaky_database else []
    with closing(Server(tmp_path / "data", *flags)) as server:
        yield server
    assert "Traceback" not in server.log.read_text()
