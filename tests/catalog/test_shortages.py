"""Running out of descriptors or memory damages nothing, and undoes no stored write."""

import errno
import os
import resource
from contextlib import closing, contextmanager

import numpy as np
import pytest

from tests import oracle
from tests.servers import eventually
from vicino.builds.scheduler import BuildScheduler
from vicino.catalog.catalog import Catalog
from vicino.errors import StoreUnavailableError
from vicino.settings import ServerSettings
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import DatasetSettings
from vicino.store.disk import segment_file
from vicino.writes import datasets
from vicino.writes.points import upsert

POINTS = oracle.clustered(500, 8)


@pytest.fixture
def catalogs(tmp_path):
    """Two workers of one folder, whose dataset has points and no segment yet."""
    first, second = (Catalog(ServerSettings(data_dir=tmp_path)) for _ in range(2))
    with closing(first.database), closing(second.database):
        first.open()
        points = [{"vector": vector} for vector in POINTS.tolist()]
        datasets.create(first, "d", DatasetSettings(index={"kind": "kd_tree"}), points)
        second.open()
        yield first, second


def build(catalog):
    scheduler = BuildScheduler(catalog)
    datasets.build(catalog, "d", must_refit=False)
    eventually(lambda: scheduler.step() or built_files(catalog))
    scheduler.stop()


def built_files(catalog):
    return [segment.data.info.file for segment in catalog.state.snapshot("d").segment_set.built]


def files_on_disk(catalog):
    return {path.name: path.stat().st_mtime_ns for path in catalog.state.snapshot("d").cache.path.iterdir()}


@contextmanager
def no_descriptors(_monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@contextmanager
def no_room_to_map(monkeypatch):
    def refuse(*_arguments, **_options):
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    with monkeypatch.context() as patched:
        patched.setattr(segment_file.mmap, "mmap", refuse)
        yield


@pytest.mark.parametrize("shortage", [no_descriptors, no_room_to_map])
def test_a_segment_that_cannot_be_opened_just_now_is_kept_and_used_later(catalogs, shortage, monkeypatch):
    builder, follower = catalogs
    build(builder)
    before, uid = files_on_disk(builder), builder.state.snapshot("d").head.uid

    with shortage(monkeypatch):
        follower.catch_up()
        assert not follower.is_behind
        assert not built_files(follower)
        with pytest.raises(StoreUnavailableError, match=r"Too many open files|Cannot allocate memory"):
            follower.reload(uid)
    follower.poll()

    assert files_on_disk(builder) == before
    assert built_files(follower) == built_files(builder)
    assert follower.store_problem is None


def test_a_builder_without_descriptors_removes_no_segment_and_a_write_gets_503(catalogs):
    builder, _ = catalogs
    build(builder)
    before, scheduler = files_on_disk(builder), BuildScheduler(builder)

    with no_descriptors(None):
        with pytest.raises(StoreUnavailableError):
            scheduler.step()
        with pytest.raises(StoreUnavailableError, match="Too many open files"):
            upsert(builder, "d", [{"vector": [0.0] * 8}])

    assert files_on_disk(builder) == before
    assert upsert(builder, "d", [{"vector": [0.0] * 8}]).ids == [len(POINTS)]


def test_running_out_of_memory_after_the_commit_is_a_success(catalogs, monkeypatch):
    catalog, other = catalogs

    def exhausted(*_arguments):
        raise MemoryError

    with monkeypatch.context() as patched:
        patched.setattr(Snapshot, "after", exhausted)
        written = upsert(catalog, "d", [{"vector": [7.0] * 8}])

    for worker in (catalog, other):
        worker.catch_up()
        snapshot = worker.state.snapshot("d")
        assert (worker.state.stamp.version, snapshot.table.count) == (written.version, len(POINTS) + 1)
        np.testing.assert_array_equal(snapshot.segment_set.raw(snapshot.table.find(written.ids)), [[7.0] * 8])
