import itertools

import pytest

from tests.postgres import database_url, postgres, shared_cluster
from vicino.catalog.catalog import Catalog
from vicino.settings import ServerSettings

__all__ = ["database_url", "postgres", "shared_cluster"]


@pytest.fixture
def open_catalog(tmp_path, database_url):
    """Followers of one store, without background threads: workers on SQLite, replicas on PostgreSQL."""
    opened, numbers = [], itertools.count()

    def open_one():
        folder = tmp_path / f"follower{next(numbers) if database_url else ''}"
        opened.append(Catalog(ServerSettings(data_dir=folder, database_url=database_url)))
        opened[-1].open()
        return opened[-1]

    yield open_one
    for catalog in opened:
        catalog.database.close()
