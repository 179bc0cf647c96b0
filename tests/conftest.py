import itertools
import os

import pytest
from threadpoolctl import threadpool_limits

import vicino
from tests.servers import Server
from vicino.settings import usable_cores

# The slowest come first, so that no worker begins a long file when the others are nearly done.
SLOWEST = ("tests/cluster/", "tests/loadtest/", "tests/proofs/", "tests/console/", "tests/store/", "tests/indexes/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*map(item.nodeid.startswith, SLOWEST), True].index(True))


def pytest_xdist_auto_num_workers():
    # Many tests wait for a timeout, a poll or the disk, and the extra worker uses that time.
    return usable_cores() + 1


def pytest_configure():
    # Idle BLAS threads spin, and take the cores from the server under test.
    threadpool_limits(1)


def needs(program, what):
    """Skip where a program is missing, except in CI, where that is a failure."""
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return program


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with the demo datasets, for every test that need not stop it. Do not change those datasets."""
    shared = Server(tmp_path_factory.mktemp("shared") / "data", "--demo", fresh=True)
    try:
        yield shared.start()
    finally:
        shared.close()
    assert "Traceback" not in shared.log.read_text()


@pytest.fixture
def create(server):
    """Makes datasets on the shared server, and drops them afterwards."""
    made = []

    def make(**settings):
        made.append(server.create(**settings))
        return made[-1]

    yield make
    for dataset in made:
        server.http.delete(dataset.path)


@pytest.fixture
def launch(tmp_path):
    """Starts servers of the test's own, each on a new data folder unless given one."""
    started, numbers = [], itertools.count()

    def start(*flags, data_dir=None, wait=True, **options):
        started.append(Server(data_dir or tmp_path / f"data{next(numbers)}", *flags, **options))
        return started[-1].start(wait)

    yield start
    for each in started:
        each.close()


@pytest.fixture
def db():
    """The service in this process, with nothing stored."""
    with vicino.open() as client:
        yield client
