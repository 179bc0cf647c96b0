import pytest

import vicino


@pytest.fixture
def db():
    with vicino.open() as client:
        yield client
