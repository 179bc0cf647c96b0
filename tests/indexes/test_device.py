"""Exact batches on a device. They run on a GPU where there is one, and else on PyTorch's CPU device."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

import vicino
from tests import oracle
from tests.conftest import needs
from tests.indexes.awkward import KINDS, awkward
from tests.servers import eventually, free_port, ok
from vicino.errors import StartupError
from vicino.indexes.base import CodedVectors, Demand
from vicino.indexes.device import scanner
from vicino.indexes.device.bounds import Factors, Frame, has_product
from vicino.indexes.device.choice import using_device
from vicino.indexes.flat import FlatIndex
from vicino.indexes.held_out import HeldOut, Listed
from vicino.indexes.registry import coded
from vicino.indexes.runner import search_index
from vicino.metrics import METRICS
from vicino.steps import advance, finish

SERVED = [name for name, metric in METRICS.items() if has_product(metric)]


@pytest.fixture(scope="module")
def torch():
    needs(find_spec("torch"), "PyTorch")
    import torch

    torch.set_num_threads(1)
    return torch


@pytest.fixture
def name(torch):
    return "cuda" if torch.cuda.is_available() else "torch-cpu"


@pytest.fixture
def device(name, monkeypatch):
    # A GPU would leave batches as small as these to the CPU.
    monkeypatch.setattr(scanner, "_WORTHWHILE_NANOSECONDS", 0)
    with using_device(name) as started:
        yield started


def searched(index, queries, k, rows=None):
    """The answers of a batch, which must be those of the CPU's scan to the last bit."""
    allowed = None if rows is None else Listed(rows.astype(np.int32))
    hits = finish(search_index(index, queries, Demand(k, len(index.vectors if rows is None else rows)), allowed))
    for found, scanned in zip(hits, index.scan(queries, k, allowed), strict=False):
        np.testing.assert_array_equal(found, scanned)
    return hits


PROVABLE = ["plain", "huge", "tiny", "a few far rows"]


@pytest.mark.parametrize("metric", SERVED)
@pytest.mark.parametrize("kind", KINDS)
def test_answers_and_ties_are_the_scans_on_awkward_values(device, metric, kind, caplog):
    random = np.random.default_rng(0)
    values = awkward(kind, random, (9_040, 13))
    queries = np.concatenate([values[-40:], values[:8], np.zeros((1, 13)), np.full((1, 13), 3e38)])
    for dtype in (np.float32, np.float64):
        index = FlatIndex(CodedVectors(values[:-40].astype(dtype), METRICS[metric]))
        searched(index, queries, 10)
        searched(index, queries, 3, np.flatnonzero(random.random(9_000) < 0.3))
    assert "CPU" not in "".join(record.message for record in caplog.records if record.levelname == "WARNING")
    if kind in PROVABLE or (kind, metric) == ("far from the origin", "euclidean"):
        assert device.proven >= 4 * 45


@pytest.mark.parametrize("metric", SERVED)
@pytest.mark.parametrize("bits", [7, 10, 23])
def test_no_rounding_of_the_factors_takes_a_bound_past_the_distance(device, metric, bits):
    """Each factor is cut toward zero, as TF32 hardware may do, with values that lose the most by it."""
    random = np.random.default_rng(bits)
    points = (1 + 2.0**-bits * 0.999) * random.choice([-1.0, 0.5, 1.0], (600, 40))
    frame, cut = Frame.around(points, METRICS[metric]), np.uint32(0xFFFFFFFF << (23 - bits) & 0xFFFFFFFF)
    factors = Factors.of(frame, points[:50], 2.0**-bits)
    sides = factors.values, device._tiles.placed(frame, points, 1 << 20).cpu().numpy()
    left, right = ((side.view(np.uint32) & cut).view(np.float32) for side in sides)
    least, true = factors.least_distances(left @ right.T), oracle.distances(points[:50], points, metric)
    assert (least <= true + 1e-12).all()
    assert np.median(true - least) < 2.0**-bits * 200 * np.abs(true).max()


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_a_host_program_may_lower_pytorchs_precision(torch, device, precision, caplog):
    points = oracle.clustered(9_064, 128, dtype=np.float32)
    torch.set_float32_matmul_precision(precision)
    try:
        with torch.autocast(device._device, torch.bfloat16):
            searched(FlatIndex(coded(points[:-64], METRICS["euclidean"])), points[-64:].astype(float), 10)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert device.proven > 32
    assert "failed" not in caplog.text


@pytest.fixture
def batch():
    """A search of 64 queries that is held to the oracle."""
    points, queries = oracle.clustered(9_001, 24), oracle.clustered(64, 24, seed=1)
    index = FlatIndex(coded(points, METRICS["euclidean"]))

    def search(allowed=None):
        found = searched(index, queries, 5, None if allowed is None else np.flatnonzero(allowed))
        np.testing.assert_array_equal(found.rows, oracle.nearest(queries, points, 5, allowed=allowed)[0])

    return search


def fail_above(monkeypatch, torch, function, size_of, most, error=None):
    real = getattr(torch, function)

    def limited(*arguments, **options):
        if size_of(*arguments) > most:
            raise error or torch.OutOfMemoryError("out of memory")
        return real(*arguments, **options)

    monkeypatch.setattr(torch, function, limited)


def products(left, right):
    return len(left) * right.shape[1]


def test_a_full_device_takes_smaller_tiles(torch, device, batch, monkeypatch, caplog):
    monkeypatch.setitem(scanner._LARGEST_TILE_BYTES, device._device, 1 << 24)
    fail_above(monkeypatch, torch, "mm", products, 20_000)
    batch()
    batch(np.arange(9_001) % 3 > 0)
    assert device.proven == 128
    assert "tiles shrink" in caplog.text


def test_rows_that_do_not_fit_are_sent_with_each_batch(torch, device, batch, monkeypatch, caplog):
    monkeypatch.setitem(scanner._LARGEST_TILE_BYTES, device._device, 1 << 22)
    fail_above(monkeypatch, torch, "zeros", lambda shape: shape[0], 5_000)
    batch()
    batch(np.arange(9_001) % 3 > 0)
    assert device.proven == 128
    assert caplog.text.count("too full to keep 9001 rows") == 1


@pytest.mark.parametrize("error", [None, RuntimeError("CUDA error: unspecified launch failure")])
def test_the_cpu_answers_while_the_device_cannot(torch, device, batch, monkeypatch, caplog, error):
    with monkeypatch.context() as broken:
        fail_above(broken, torch, "mm", products, 0, error)
        batch()
        batch()
    assert device.proven == 0
    assert caplog.text.count(f"run on the CPU for 60 seconds, since the device failed: {error or 'it is full'}") == 1
    later = scanner.time.monotonic() + 61
    monkeypatch.setattr(scanner.time, "monotonic", lambda: later)
    batch()
    assert device.proven == 64


def test_a_device_that_rounds_worse_than_it_says_is_not_believed(torch, device, batch, monkeypatch, caplog):
    real = torch.mm
    monkeypatch.setattr(torch, "mm", lambda left, right, out: real(left, right, out=out).bfloat16().float())
    batch()
    assert device.proven == 0
    assert "less precise" in caplog.text


def test_other_metrics_and_small_batches_stay_on_the_cpu(device):
    points = np.abs(oracle.clustered(2_000, 2))
    for metric in METRICS.keys() - SERVED:
        searched(FlatIndex(CodedVectors(points, METRICS[metric])), points[:40], 5)
    searched(FlatIndex(coded(points, METRICS["euclidean"])), points[:16], 5)
    assert device.proven == 0


def test_the_event_loop_never_waits_for_the_device(device):
    points = oracle.clustered(200, 2)
    assert advance(search_index(FlatIndex(coded(points, METRICS["dot"])), points[:32], Demand(1, 200)), 16e6) is None


def test_calibration_gets_its_truth_from_the_device(device):
    points, held = oracle.clustered(3_000, 16), np.arange(0, 3_000, 30)
    # Copies of one row cannot be told apart by any shortlist, so the CPU takes some of the queries.
    points[1_000:2_000] = points[0]
    truth = HeldOut.of(coded(points, METRICS["euclidean"]), held, np.arange(3_000), 100).truth
    np.testing.assert_allclose(truth, oracle.nearest(points[held], np.delete(points, held, 0), 100)[1], atol=1e-12)
    assert 0 < device.proven < len(held)


@pytest.mark.parametrize("metric", SERVED)
def test_a_dataset_with_copies_deletes_a_filter_and_a_tail(name, device, metric):
    points, queries = oracle.clustered(3_000, 16), oracle.clustered(50, 16, seed=1)
    points[1_000:1_500] = points[:500]
    labels, live = np.arange(3_000) % 2, np.arange(3_000) % 7 > 0
    with vicino.open(device=name) as db:
        db.create("d", metric=metric, dtype="float64", index={"kind": "brute"})
        db.upsert("d", points[:2_000], ids=range(2_000), labels=labels[:2_000])
        db.build("d", wait=60)
        db.upsert("d", points[2_000:], ids=range(2_000, 3_000), labels=labels[2_000:])
        db.delete("d", ids=np.flatnonzero(~live).tolist())
        for filter, allowed in [(None, live), ({"$label": 1}, live & (labels == 1))]:
            before, found = device.proven, db.neighbors_batch("d", queries, k=7, filter=filter)
            rows, distances = oracle.nearest(queries, points, 7, metric, allowed=allowed)
            np.testing.assert_array_equal(oracle.ids_of(found), rows)
            np.testing.assert_allclose(oracle.distances_of(found), distances, atol=1e-12)
            assert device.proven >= before + len(queries)


@pytest.mark.parametrize("cv", ["loo", {"folds": 3}])
def test_evaluate_scores_as_it_does_on_the_cpu(db, name, monkeypatch, cv):
    points = oracle.clustered(900, 6).round(1)
    db.create("d")
    db.upsert("d", points, labels=(points[:, 0] + points[:, 1] > 0).astype(int))
    options = {"k": [1, 5], "metric": ["euclidean", "cosine", "manhattan"], "cv": cv}
    expected = db.evaluate("d", **options)
    monkeypatch.setattr(scanner, "_WORTHWHILE_NANOSECONDS", 0)
    with using_device(name) as device:
        assert db.evaluate("d", **options) == expected
    assert device.proven >= 1_700


def has_torch(process):
    return any("libtorch" in each.path for each in process.memory_maps())


def test_forked_workers_start_the_device_and_answer_alike(name, launch):
    server = launch("--device", name, "--workers", 2)
    points, queries = oracle.clustered(1_000, 8), oracle.clustered(40, 8, seed=1)
    dataset = server.create(dtype="float64")
    ok(server.http.post(f"{dataset.path}/points", json={"points": [{"vector": each} for each in points.tolist()]}))
    found = ok(server.http.post(f"{dataset.path}/neighbors/batch", json={"vectors": queries.tolist(), "k": 4}))
    np.testing.assert_array_equal(oracle.ids_of(found["results"]), oracle.nearest(queries, points, 4)[0])
    eventually(lambda: server.log.read_text().count("exact batches run on") == 2)
    assert "failed" not in server.log.read_text()


def test_a_build_process_uses_its_parents_device(torch):
    def build_has_torch():
        return any(has_torch(each) for each in psutil.Process().children() if "vicino.builds.process" in each.cmdline())

    with vicino.open(device="torch-cpu") as db:
        db.create("d", index={"kind": "hnsw", "builder": "hnswlib", "ef_construction": 4_096, "m": 4})
        db.upsert("d", oracle.clustered(2_000, 8))
        eventually(build_has_torch)


def test_without_a_device_pytorch_is_not_imported(server):
    ok(server.http.post("/v1/datasets/digits/neighbors/batch", json={"vectors": np.ones((64, 64)).tolist()}))
    assert not has_torch(psutil.Process(server.process.pid))


def test_a_missing_extra_stops_the_start_and_names_the_remedy(tmp_path):
    hidden = "import sys; sys.modules['torch'] = None; from vicino.cli import main; main()"
    flags = ["--device", "cuda", "--port", str(free_port()), "--data-dir", tmp_path]
    run = subprocess.run([sys.executable, "-c", hidden, "serve", *flags], capture_output=True, text=True, timeout=60)
    assert run.returncode == 1
    assert run.stderr.startswith("error: the device cuda needs PyTorch")
    assert 'pip install ".[gpu]"' in run.stderr


@pytest.mark.parametrize(("is_built", "cause"), [(False, "a build of PyTorch with CUDA"), (True, "an NVIDIA GPU")])
def test_a_missing_gpu_stops_the_start(torch, monkeypatch, is_built, cause):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(StartupError, match=cause):
        vicino.open(device="cuda")
