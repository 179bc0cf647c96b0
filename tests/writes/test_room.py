"""What a dataset has room for: category values, and the memory that its settings take."""

from contextlib import closing

import numpy as np
import pytest

from vicino.engine.engine import Engine
from vicino.errors import InvalidError, MemoryFullError
from vicino.messages.datasets import ChangeDataset, CreateDataset
from vicino.messages.points import DeletePoints, WritePoints
from vicino.messages.tables import ImportOptions
from vicino.settings import ServerSettings

FEATURES = [{"name": "size"}, {"name": "town", "type": "category"}]


@pytest.fixture
def engine(tmp_path):
    """Without background threads, so that no wide one-hot space is ever built."""
    with closing(Engine(ServerSettings(data_dir=tmp_path, max_memory_mb=400))) as opened:
        opened.catalog.open()
        yield opened


def write_towns(engine, prefix, ids):
    points = [{"id": number, "features": {"size": 1.0, "town": f"{prefix}{number}"}} for number in ids]
    engine.write_points("d", WritePoints(points=points))


@pytest.mark.parametrize("refit", ["auto", "manual"])
@pytest.mark.parametrize("how", ["delete", "upsert", "replace"])
def test_dead_category_values_make_room_for_new_ones(engine, how, refit, monkeypatch, tmp_path):
    monkeypatch.setattr("vicino.limits.MAX_ONE_HOT_WIDTH", 100)
    engine.create_dataset(CreateDataset(name="d", features=FEATURES, refit=refit))
    write_towns(engine, "old", range(80))
    staying = range(0) if how == "replace" else range(70, 80)

    if how == "replace":
        table = tmp_path / "towns.csv"
        table.write_text("id,size,town\n" + "".join(f"{number},1.5,new{number}\n" for number in range(70)))
        with table.open("rb") as file:
            engine.import_file("d", file, "text/csv", ImportOptions(mode="replace", id="id"))
    else:
        if how == "delete":
            engine.delete_points("d", DeletePoints(ids=list(range(70))))
        write_towns(engine, "new", range(70))

    expected = {number: f"new{number}" for number in range(70)} | {number: f"old{number}" for number in staying}
    assert {number: engine.get_point("d", number)["features"]["town"] for number in expected} == expected
    fitted = expected.values() if refit == "auto" else [f"old{number}" for number in staying]
    assert engine.describe_dataset("d").fitted.categories == {"town": sorted(fitted)}
    with pytest.raises(InvalidError, match=f"would make {len(expected) + 31} one-hot columns"):
        write_towns(engine, "more", range(100, 131))


@pytest.mark.parametrize(
    "change",
    [{"scaler": "standard"}, {"index": {"kind": "hnsw", "m": 128}}, {"index": {"kind": "kd_tree", "leaf_size": 1}}],
)
def test_settings_that_cannot_fit_in_memory_are_refused(engine, change):
    engine.settings.max_memory_mb = 4
    engine.create_dataset(CreateDataset(name="d", dtype="float64", index={"kind": "brute"}))
    engine.write_points("d", WritePoints(points=[{"vector": vector} for vector in np.eye(3_000, 100).tolist()]))
    before = engine.describe_dataset("d")

    with pytest.raises(MemoryFullError, match=r"these settings need .* the limit is 4 MB"):
        engine.change_dataset("d", ChangeDataset(**change))

    assert engine.describe_dataset("d") == before
    assert engine.change_dataset("d", ChangeDataset(metric="manhattan")).metric == "manhattan"
    engine.delete_points("d", DeletePoints(ids=list(range(2_500))))
    assert engine.change_dataset("d", ChangeDataset(**change)).version == before.version + 3
