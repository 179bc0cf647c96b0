"""Vacuum against a dictionary. These run in process, since the order of two followers' steps is the point."""

import numpy as np
import orjson
import pytest
from sqlalchemy import func, select

from tests.servers import eventually
from vicino.catalog import loader
from vicino.messages.points import DeletePoints
from vicino.spec import DatasetSettings
from vicino.store.sql import schema, vacuum, writer
from vicino.store.sql.reader import Reader
from vicino.writes import datasets
from vicino.writes.points import delete, patch, upsert


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    """So that a few hundred points make many blocks, and a vacuum takes many steps."""
    for module in (writer, vacuum):
        monkeypatch.setattr(module, "BLOCK_BYTES", 4_096)
    monkeypatch.setattr("vicino.store.sql.reader._FETCH_BYTES", 3_000)


class Model:
    """Makes random changes to the dataset `d`, and remembers what it must hold, in write order."""

    def __init__(self, catalog):
        self.catalog, self.points, self.random = catalog, {}, np.random.default_rng(0)
        datasets.create(catalog, "d", DatasetSettings())

    def _some(self, count):
        known = list(self.points)
        return [known[at] for at in self.random.permutation(len(known))[:count]]

    def upsert(self, count):
        ids = [int(n) if n % 2 else f"p{n}" for n in self.random.permutation(400)[:count]]
        points = [{"id": id_, "vector": self.random.normal(size=3).tolist(), "label": "new"} for id_ in ids]
        upsert(self.catalog, "d", points)
        for point in points:
            self.points.pop(point["id"], None)
            self.points[point["id"]] = (point["vector"], "new", None)

    def patch(self, count):
        mark, ids = int(self.random.integers(10**9)), self._some(count)
        patch(self.catalog, "d", [{"id": id_, "label": f"l{mark}", "metadata": {"m": mark}} for id_ in ids])
        self.points |= {id_: (self.points[id_][0], f"l{mark}", {"m": mark}) for id_ in ids}

    def delete(self, count):
        ids = self._some(count)
        delete(self.catalog, "d", DeletePoints(ids=ids))
        for id_ in ids:
            del self.points[id_]

    def churn(self, rounds=1):
        for _ in range(rounds):
            self.upsert(int(self.random.integers(1, 60)))
            self.patch(20)
            self.delete(int(self.random.integers(1, 15)))

    def check(self, catalog):
        catalog.refresh()
        snapshot = catalog.state.snapshot("d")
        rows = snapshot.table.rows_in(snapshot.table.live)
        attributes = snapshot.table.attributes(rows)
        metadata = [text and orjson.loads(text) for text in attributes.metadata]
        values = zip(snapshot.segment_set.raw(rows).tolist(), attributes.labels, metadata, strict=True)
        assert list(zip(snapshot.table.ids.of_rows(rows), values, strict=True)) == list(self.points.items())


def head_of(catalog):
    with catalog.database.reading() as connection:
        return Reader(connection).heads()[0]


def total(catalog, expression):
    with catalog.database.reading() as connection:
        return connection.scalar(select(expression))


def test_vacuum_keeps_every_point_and_patch_and_nothing_else(open_catalog):
    model = Model(open_catalog())
    model.churn(12)
    version = model.catalog.state.stamp.version

    vacuum.vacuum(model.catalog.database, head_of(model.catalog))

    fresh = open_catalog()
    model.check(fresh)
    assert fresh.state.stamp.version == version
    assert total(fresh, func.sum(schema.blocks.c.rows)) == len(model.points)
    assert total(fresh, func.count(schema.edits.c.version)) == 0


def test_writes_and_readers_between_the_steps_of_a_vacuum_are_right(open_catalog, monkeypatch):
    model, follower, steps = Model(open_catalog()), open_catalog(), []
    model.churn(8)
    older_head = head_of(model.catalog)
    model.churn(2)

    def between_steps(_seconds):
        steps.append(1)
        model.churn()
        model.check(follower if len(steps) % 3 else open_catalog())

    with monkeypatch.context() as patched:
        patched.setattr(vacuum, "time", type("Clock", (), {"sleep": between_steps}))
        vacuum.vacuum(model.catalog.database, older_head)

    assert len(steps) > 2
    assert head_of(follower).purged_version == older_head.version
    model.check(open_catalog())


def test_a_vacuum_that_was_cut_short_is_finished_by_the_next(open_catalog):
    model = Model(open_catalog())
    model.churn(10)
    answers = iter([False, False, True])

    vacuum.vacuum(model.catalog.database, head_of(model.catalog), lambda: next(answers))
    assert head_of(model.catalog).purged_version == 0
    model.check(open_catalog())
    model.churn()
    vacuum.vacuum(model.catalog.database, head_of(model.catalog))

    model.check(open_catalog())
    assert total(model.catalog, func.sum(schema.blocks.c.rows)) == len(model.points)


@pytest.mark.parametrize("by_writing", [False, True])
def test_a_follower_that_missed_purged_edits_catches_up(open_catalog, by_writing):
    model = Model(open_catalog())
    model.churn(3)
    absent = open_catalog()
    model.churn(3)
    vacuum.vacuum(model.catalog.database, head_of(model.catalog))
    assert head_of(absent).purged_version > absent.state.stamp.version

    if by_writing:
        model.catalog = absent
        model.churn()

    model.check(absent)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_second_replica_does_not_take_a_running_vacuum_over(open_catalog):
    model, rival = Model(open_catalog()), open_catalog()
    model.churn(6)
    head = head_of(rival)

    with model.catalog.database.turn_to_vacuum() as granted:
        assert granted
        vacuum.vacuum(rival.database, head)
        assert head_of(rival).purged_version == 0
    eventually(lambda: vacuum.vacuum(rival.database, head) or head_of(rival).purged_version == head.version)

    model.check(open_catalog())


def test_a_reload_goes_on_from_writes_that_came_while_it_read(open_catalog, monkeypatch):
    model = Model(open_catalog())
    model.churn(2)
    load = loader.load

    def slow_load(*arguments):
        snapshot = load(*arguments)
        # This would wait for ever if the load held a lock that writes need.
        model.churn()
        return snapshot

    monkeypatch.setattr(loader, "load", slow_load)
    model.catalog.reload(head_of(model.catalog).uid)

    model.check(model.catalog)
    model.churn()
    model.check(model.catalog)


def test_a_large_change_is_read_without_the_write_lock(open_catalog, monkeypatch):
    model, behind = Model(open_catalog()), open_catalog()
    monkeypatch.setattr("vicino.catalog.loader._QUICKLY_READ_ROWS", 100)
    model.upsert(300)
    advance, readers = loader.advance, []

    def noting_the_reader(snapshot, reader, head):
        readers.append(type(reader))
        return advance(snapshot, reader, head)

    monkeypatch.setattr(loader, "advance", noting_the_reader)
    model.catalog = behind
    model.churn()

    assert readers == [Reader]
    model.check(behind)


@pytest.mark.parametrize("kind", ["patch", "upsert", "delete"])
def test_large_metadata_counts_as_garbage_by_its_bytes(open_catalog, kind):
    catalog, follower, text = open_catalog(), open_catalog(), "x" * 50_000
    datasets.create(catalog, "d", DatasetSettings(), [{"vector": [float(number)]} for number in range(2_000)])
    large = [{"id": f"p{number}", "vector": [0.5], "metadata": {"text": text, "count": 0}} for number in range(10)]
    upsert(catalog, "d", large)
    live_bytes, garbage = sum(len(orjson.dumps(point["metadata"])) for point in large), head_of(catalog).garbage

    for count in range(1, 9):
        if kind == "patch":
            patch(catalog, "d", [{"id": point["id"], "metadata": {"count": count}} for point in large])
        else:
            if kind == "delete":
                delete(catalog, "d", DeletePoints(ids=[point["id"] for point in large]))
            upsert(catalog, "d", large)
        if count % 3 == 0:
            follower.refresh()

    follower.refresh()
    for table in (each.state.snapshot("d").table for each in (catalog, follower, open_catalog())):
        held = sum(len(text or b"") for text in table.log.metadata.values)
        assert (table.metadata_bytes, table.dead_bytes) == (live_bytes, held - live_bytes)
        assert held < 3 * live_bytes
    assert head_of(catalog).garbage - garbage >= 8 * (live_bytes // 1_024)
    # Blocks are cut by their bytes, so that a vacuum does not rewrite all of the large rows for the sake of one.
    assert total(catalog, func.max(schema.blocks.c.bytes)) < 2 * len(text)
