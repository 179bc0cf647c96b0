"""A query that outgrows the event loop goes on in a thread from where it stood, and stops when its caller leaves."""

import numpy as np
import pytest

from tests import oracle
from vicino.engine.engine import Engine
from vicino.engine.operations import OPERATIONS
from vicino.indexes.base import Index
from vicino.messages.datasets import CreateDataset
from vicino.messages.points import WritePoints
from vicino.settings import ServerSettings
from vicino.snapshot.points import to_json
from vicino.steps import advance, finish

POINTS = oracle.clustered(2000, 4)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    opened = Engine(ServerSettings(data_dir=tmp_path_factory.mktemp("steps")))
    opened.catalog.open()
    opened.create_dataset(CreateDataset(name="d"))
    points = [
        {"vector": row, "label": at % 3, "target": 1.0 * at, "metadata": {"n": at}}
        for at, row in enumerate(POINTS.tolist())
    ]
    opened.write_points("d", WritePoints(points=points))
    yield opened
    opened.close()


@pytest.fixture
def scanned(monkeypatch):
    """How many queries each scan was for."""
    counts, scan = [], Index.scan
    monkeypatch.setattr(
        Index,
        "scan",
        lambda index, queries, *rest, **named: counts.append(len(queries)) or scan(index, queries, *rest, **named),
    )
    return counts


def steps_of(engine, name, **body):
    return OPERATIONS[name].query(engine.state, "d", OPERATIONS[name].body(**body))


@pytest.mark.parametrize("nanoseconds", [0, 1e3, 1e5, 1e6, 1e7])
@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("neighbors", {"id": 0, "k": 1500, "include": ["vector"]}),
        ("classify", {"id": 0, "class_weight": "balanced", "filter": {"n": {"$gt": 5}}}),
        ("regress", {"id": 0}),
        ("recommend", {"positive": [0], "diversity": 0.5, "k": 100}),
    ],
)
def test_no_query_is_searched_twice_wherever_it_is_handed_over(engine, scanned, name, body, nanoseconds):
    steps = steps_of(engine, name, **body)
    done = advance(steps, nanoseconds)
    answer = done.result if done else finish(steps)
    assert scanned == [1]
    assert to_json(answer | {"search": None}) == to_json(finish(steps_of(engine, name, **body)) | {"search": None})


def test_a_long_batch_stops_at_the_step_after_its_caller_left(engine, scanned, monkeypatch):
    monkeypatch.setattr("vicino.indexes.runner._NANOSECONDS_A_STEP", 1e6)

    def checkpoint():
        if scanned:
            raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        finish(steps_of(engine, "neighbors_batch", vectors=np.tile(POINTS, (5, 1)).tolist()), checkpoint)
    assert 0 < sum(scanned) < 10_000
