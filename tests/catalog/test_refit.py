import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import vicino
from tests import oracle
from tests.files.files import npy, send
from tests.servers import eventually, ok, refused
from vicino.features.fit import fit
from vicino.snapshot import fit_policy

BRUTE = {"kind": "brute"}


def shifted(count, dim, shift):
    return np.random.default_rng(shift).normal(shift, 1 + shift, size=(count, dim))


def assert_fitted_on(dataset, source, points=None):
    """With `points`, also that queries are answered in that fit's space."""
    fitted, scaler = dataset.get()["fitted"], StandardScaler().fit(source)
    assert fitted["count"] == len(source)
    np.testing.assert_allclose([fitted["center"], fitted["scale"]], [scaler.mean_, scaler.scale_], atol=1e-9)
    if points is not None:
        queries = shifted(3, source.shape[1], 9)
        expected = oracle.nearest(scaler.transform(queries), scaler.transform(points), 5)[1]
        np.testing.assert_allclose(oracle.distances_of(dataset.batch("neighbors", queries)), expected)


def test_auto_follows_every_change_of_a_small_dataset(create):
    dataset, points = create(scaler="standard"), np.vstack([shifted(30, 4, 0), shifted(30, 4, 5)])
    dataset.add(points[:30])
    assert_fitted_on(dataset, points[:30], points[:30])
    dataset.add(points[30:])
    assert_fitted_on(dataset, points, points)
    dataset.delete(range(20))
    assert_fitted_on(dataset, points[20:], points[20:])


@pytest.mark.parametrize(
    "write",
    [lambda dataset, rows: dataset.add(rows), lambda dataset, rows: ok(send(dataset, npy(rows), mode="append"))],
    ids=["points", "import"],
)
def test_manual_keeps_the_first_fit_until_asked(create, write):
    dataset, points = create(scaler="standard", refit="manual"), np.vstack([shifted(30, 4, 0), shifted(30, 4, 5)])
    assert "at least 2" in refused(dataset.post("points", points=[{"vector": [1, 2, 3, 4]}]))
    assert "at least 2" in refused(send(dataset, npy(points[:1])))
    write(dataset, points[:30])
    write(dataset, points[30:])
    dataset.build()
    assert_fitted_on(dataset, points[:30], points)
    dataset.build(refit=True)
    assert_fitted_on(dataset, points, points)


def test_auto_stores_the_fit_of_a_large_dataset(create):
    dataset = create(scaler="standard", dtype="float64", index=BRUTE)
    points = np.vstack([shifted(count, 500, shift) for shift, count in enumerate([1_001, 10, 10, 1_021])])
    dataset.add(points[:1_001])
    dataset.add(points[1_001:1_011])
    assert_fitted_on(dataset, points[:1_001], points[:1_011])
    dataset.build()
    assert_fitted_on(dataset, points[:1_011], points[:1_011])
    ok(send(dataset, npy(points[1_011:1_021]), mode="append"))
    eventually(lambda: dataset.get()["status"] == "ready" and dataset.get()["fitted"]["count"] == 1_021)
    assert_fitted_on(dataset, points[:1_021], points[:1_021])
    dataset.add(points[1_021:])
    eventually(lambda: dataset.get()["status"] == "ready" and dataset.get()["fitted"]["count"] == len(points))
    assert_fitted_on(dataset, points, points)
    dataset.delete(range(1_500))
    assert_fitted_on(dataset, points[1_500:], points[1_500:])


def test_queries_that_wait_for_a_fit_share_one(monkeypatch):
    fits = []
    monkeypatch.setattr(
        fit_policy, "fit", lambda settings, raw, _: fits.append(len(raw)) or time.sleep(0.05) or fit(settings, raw)
    )
    points = oracle.clustered(2_001, 8)
    with vicino.open() as engine, ThreadPoolExecutor(8) as callers:
        engine.create("d", scaler="standard")
        engine.upsert("d", points)
        answers = list(callers.map(lambda _: engine.neighbors("d", points[0] + 1)["neighbors"], range(8)))
    scale = points.std(axis=0)
    expected = oracle.nearest((points[0] + 1) / scale, points / scale, 5)[0][0].tolist()
    assert [[neighbor["id"] for neighbor in answer] for answer in answers] == [expected] * 8
    assert fits.count(len(points)) == 1
