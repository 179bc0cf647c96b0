"""Idle datasets cost the background threads nothing. Calls are counted, since times are no matter for a test."""

import threading
import time
from contextlib import closing

from tests import oracle
from tests.servers import eventually
from vicino.engine.engine import Engine
from vicino.settings import ServerSettings
from vicino.spec import DatasetSettings
from vicino.writes import datasets


class CallCounter:
    """Counts the Python calls of the threads that start after it is installed."""

    def __init__(self):
        self.calls = 0

    def __call__(self, _frame, event, _argument):
        self.calls += event in ("call", "c_call")

    def calls_a_second(self):
        before, started = self.calls, time.monotonic()
        time.sleep(1)
        return (self.calls - before) / (time.monotonic() - started)


def add_built_datasets(engine, numbers):
    points = [{"vector": vector} for vector in oracle.clustered(10, 4).tolist()]
    for number in numbers:
        datasets.create(engine.catalog, f"d{number}", DatasetSettings(index={"kind": "hnsw"}), points)
    eventually(lambda: all(snapshot.segment_set.built for snapshot in engine.state.snapshots.values()))


def test_idle_work_does_not_grow_with_the_datasets(tmp_path):
    counter = CallCounter()
    with closing(Engine(ServerSettings(data_dir=tmp_path))) as engine:
        threading.setprofile(counter)
        try:
            engine.open()
            # As many as have their files checked in one turn.
            add_built_datasets(engine, range(16))
            few = min(counter.calls_a_second() for _ in range(2))
            add_built_datasets(engine, range(16, 64))
            eventually(lambda: counter.calls_a_second() < 1.3 * few, 15)
        finally:
            threading.setprofile(None)
