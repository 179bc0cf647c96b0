"""Fixtures for a real PostgreSQL, started on loopback."""

import pytest

from loadtest.postgres import Cluster, find_programs
from tests.conftest import needs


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
