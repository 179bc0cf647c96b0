"""A worker's queries on one dataset wait for no other dataset's writes. Two catalogs on one folder are two workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from vicino.catalog import loader
from vicino.catalog.catalog import Catalog
from vicino.messages.aliases import ChangeAliases
from vicino.settings import ServerSettings
from vicino.spec import DatasetSettings
from vicino.writes import aliases, datasets, points

LARGE = 200


@pytest.fixture
def workers(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_QUICKLY_READ_ROWS", LARGE // 2)
    writer, reader = (Catalog(ServerSettings(data_dir=tmp_path)) for _ in range(2))
    writer.open()
    for name in ("bulk", "served", "other"):
        datasets.create(writer, name, DatasetSettings(dim=2))
    aliases.change(writer, ChangeAliases(set={"live": "served"}))
    reader.open()
    yield writer, reader
    for catalog in (writer, reader):
        catalog.database.close()


def add(catalog, name, count=1):
    return points.upsert(catalog, name, [{"vector": [at, 0]} for at in range(count)]).version


def seen_by_a_query(catalog, name):
    catalog.catch_up(name)
    assert not catalog.is_behind_on(name)
    state = catalog.state_for(name)
    return state.snapshot(name).table.count, state.stamp.version


def test_only_the_names_that_a_write_concerns_are_behind(workers):
    writer, reader = workers

    def behind():
        names = [name for name in ("bulk", "served", "other", "live", "new") if reader.is_behind_on(name)]
        reader.catch_up()
        return names

    add(writer, "bulk")
    assert behind() == ["bulk"]
    add(writer, "served")
    assert behind() == ["served", "live"]
    aliases.change(writer, ChangeAliases(set={"live": "other"}))
    assert behind() == ["live"]
    datasets.create(writer, "new", DatasetSettings(dim=2))
    assert behind() == ["new"]
    datasets.drop(writer, "served")
    assert behind() == ["served"]
    datasets.build(writer, "bulk", must_refit=False)
    assert behind() == ["bulk"]


def test_a_query_leaves_another_datasets_long_read_to_the_background(workers):
    writer, reader = workers
    add(writer, "bulk", LARGE)
    version = add(writer, "served")
    assert seen_by_a_query(reader, "served") == (1, version)
    assert reader.state.snapshot("bulk").table.count == 0
    assert seen_by_a_query(reader, "bulk") == (LARGE, version)
    assert reader.state.snapshot("served").table.count == 1


def test_queries_see_their_own_writes_while_another_dataset_is_being_read(workers, monkeypatch):
    (writer, reader), advance = workers, loader.advance
    reading, released = threading.Event(), threading.Event()

    def held_up(snapshot, store, head):
        if head.name == "bulk":
            reading.set()
            assert released.wait(60)
        return advance(snapshot, store, head)

    add(writer, "bulk", LARGE)
    monkeypatch.setattr(loader, "advance", held_up)
    with ThreadPoolExecutor(1) as background:
        following = background.submit(reader.catch_up)
        try:
            assert reading.wait(60)
            for count, name in enumerate(["served", "live", "served"], 1):
                version = add(writer, "served")
                assert seen_by_a_query(reader, name) == (count, version)
        finally:
            released.set()
        following.result()
    assert reader.state.stamp.version == version
    version = add(reader, "served")
    assert [seen_by_a_query(reader, name) for name in ("live", "bulk")] == [(4, version), (LARGE, version)]
