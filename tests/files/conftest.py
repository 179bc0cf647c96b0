import uuid

import pytest


@pytest.fixture
def unborn(server):
    """Names datasets that do not exist yet, and drops them afterwards."""
    named = []

    def name():
        named.append(server.dataset(f"t{uuid.uuid4().hex[:12]}"))
        return named[-1]

    yield name
    for dataset in named:
        server.http.delete(dataset.path)


@pytest.fixture
def fresh(unborn):
    return unborn()
