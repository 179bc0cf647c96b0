import threading

import pytest

from vicino.api.query_batcher import INLINE_NANOSECONDS
from vicino.catalog.catalog import Catalog
from vicino.engine.column_warmer import ColumnWarmer
from vicino.settings import ServerSettings
from vicino.spec import DatasetSettings
from vicino.writes import datasets
from vicino.writes.points import patch

COUNT = 4_000


@pytest.fixture
def catalog(tmp_path):
    opened = Catalog(ServerSettings(data_dir=tmp_path / "data"))
    opened.open()
    yield opened
    opened.database.close()


def fill_and_warm(catalog, metadata_of):
    points = [{"vector": [0.0], "metadata": metadata_of(row)} for row in range(COUNT)]
    datasets.create(catalog, "shop", DatasetSettings(), points)
    warmer = ColumnWarmer(catalog, threading.Event())
    # The first round takes the new records for a load in progress.
    warmer.step()
    warmer.step()


def quickly_matching(catalog, conditions):
    """The rows, if the filter is cheap enough for the event loop, which reading a column is not."""
    snapshot = catalog.state.snapshot("shop")
    if snapshot.matching_nanoseconds(conditions) > INLINE_NANOSECONDS:
        return None
    return snapshot.table.rows_in(snapshot.matching(conditions)).tolist()


def test_common_fields_are_read_before_any_query_and_stay_cheap_under_patches(catalog):
    def metadata_of(row):
        return {"stock": {"left": row}, "tags": ["a", f"t{row % 7}"], "story": f"{row} " * 200} | (
            {"rare": 1} if row % 500 == 0 else {}
        )

    fill_and_warm(catalog, metadata_of)
    conditions = {"stock.left": {"$lt": 20}, "tags": "t3"}
    assert quickly_matching(catalog, conditions) == [3, 10, 17]
    patch(catalog, "shop", [{"id": 10, "metadata": {"stock": {"left": 50}}}])
    assert quickly_matching(catalog, conditions) == [3, 17]
    assert quickly_matching(catalog, {"stock.left": 50}) == [10, 50]
    for cold in ("rare", "story"):
        assert quickly_matching(catalog, {cold: 1}) is None


def test_only_so_many_fields_are_warmed(catalog):
    fill_and_warm(catalog, lambda row: {f"f{field}": row for field in range(100)})
    assert len(catalog.state.snapshot("shop").table.log.columns.values()) == 16
