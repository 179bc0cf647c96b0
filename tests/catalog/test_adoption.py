"""Workers agree on a dataset's segments, whichever order they learn of builds and changes of settings in."""

import numpy as np
import pytest

from tests import oracle
from vicino.builds.merge_policy import MergePolicy
from vicino.builds.segment_builder import build_segment
from vicino.builds.status import build_status
from vicino.catalog.catalog import Catalog
from vicino.indexes.base import EXACT
from vicino.messages.datasets import ChangeDataset
from vicino.search.executor import nearest
from vicino.settings import ServerSettings
from vicino.snapshot import fit_policy
from vicino.spec import DatasetSettings
from vicino.steps import finish
from vicino.store.disk.manifest import Manifest
from vicino.writes import datasets, points

VECTORS, QUERIES = oracle.clustered(300, 8), oracle.clustered(20, 8, seed=1)


@pytest.fixture
def workers(tmp_path, monkeypatch):
    """Two catalogs on one folder. The dataset counts as large, so it keeps its space until a build is published."""
    monkeypatch.setattr(fit_policy, "SMALL_VALUES", 0)
    builder, other = (Catalog(ServerSettings(data_dir=tmp_path)) for _ in range(2))
    builder.open()
    datasets.create(builder, "d", DatasetSettings(dim=8, index={"kind": "kd_tree"}))
    points.upsert(builder, "d", [{"vector": vector} for vector in VECTORS.tolist()])
    publish(builder, *built(builder))
    other.open()
    yield builder, other
    for catalog in (builder, other):
        catalog.database.close()


def built(catalog):
    snapshot = catalog.state.snapshot("d")
    (job,) = MergePolicy(snapshot).due()
    return job, build_segment(catalog.database, snapshot.cache.new_segment_path(), job, lambda _: None)


def publish(catalog, job, segment):
    cache = catalog.state.snapshot("d").cache
    cache.write(job.manifest_with(segment, cache.read(Manifest)))
    catalog.folder.signals.announce_build("d")
    catalog.catch_up()
    cache.remove_unlisted_segments()


def check_answers(catalog, metric):
    catalog.catch_up()
    snapshot = catalog.state.snapshot("d")
    hits = finish(nearest(snapshot.select(None, None), QUERIES, 10, EXACT))
    np.testing.assert_array_equal(hits.rows, oracle.nearest(QUERIES, VECTORS, 10, metric=metric)[0])


def test_a_change_undone_as_its_build_is_published_has_the_old_space_built_again(workers):
    builder, other = workers
    datasets.change(builder, "d", ChangeDataset(metric="manhattan"))
    job, segment = built(builder)
    datasets.change(other, "d", ChangeDataset(metric="euclidean"))
    publish(builder, job, segment)
    for catalog in workers:
        check_answers(catalog, "euclidean")
        assert build_status(catalog.state.snapshot("d")).status == "building"
    publish(builder, *built(builder))
    for catalog in workers:
        check_answers(catalog, "euclidean")
        assert build_status(catalog.state.snapshot("d")).status == "ready"


def test_a_build_that_a_worker_passed_over_serves_there_once_its_settings_return(workers):
    builder, other = workers
    datasets.change(builder, "d", ChangeDataset(metric="manhattan"))
    publish(builder, *built(builder))
    datasets.change(builder, "d", ChangeDataset(metric="chebyshev"))
    check_answers(other, "euclidean")
    datasets.change(builder, "d", ChangeDataset(metric="manhattan"))
    for catalog in workers:
        check_answers(catalog, "manhattan")
        assert build_status(catalog.state.snapshot("d")).status == "ready"
