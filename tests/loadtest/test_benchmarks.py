"""The commands from end to end, on small generated sets. Their times are not judged."""

import gzip
import json
import re
import sys

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def test_fashion_classifies_as_scikit_learn_does(tool, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (700, 3, 3))
    labels = images[:, 0, 0] // 64
    for part, rows in {"train": slice(600), "t10k": slice(600, None)}.items():
        write_idx(tmp_path / f"{part}-images-idx3-ubyte.gz", images[rows])
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte.gz", labels[rows])
    flat = images.reshape(700, 9)
    accuracy = KNeighborsClassifier(10).fit(flat[:600], labels[:600]).score(flat[600:], labels[600:])

    output = tool("fashion", "--folder", tmp_path).stdout
    assert f"accuracy {accuracy:.4f} by hnsw, {accuracy:.4f} by exact search" in output
    assert "met    recall@10" in output
    assert re.search(r"p50 .* p95 .* p99 .*x hnswlib", output, re.DOTALL)


def test_missing_images_get_a_remedy(tool, tmp_path):
    assert "dataset-fashion-mnist" in tool("fashion", "--folder", tmp_path).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark chooses cores")
def test_the_report_shows_what_the_sections_measured(tool, bench_data, tmp_path):
    vectors = np.random.default_rng(0).random((1_100, 16), np.float32)
    np.savez(bench_data / "minilm.npz", X=vectors[100:], Q=vectors[:100])
    quick = ["--sets", "minilm", "--no-peers", "--rounds", 1, "--seconds", 0.2]
    assert tool("benchmark", "--only", "walk,exact,ingest,http,filter,batches", *quick).returncode == 0
    assert tool("report", "--out", tmp_path / "out").returncode == 0

    report = (tmp_path / "out" / "results.md").read_text()
    single, walk = (
        json.loads((bench_data / "results" / f"{name}.json").read_text())["result"] for name in ("http", "walk")
    )
    assert all(recall >= 0.98 for _, recall in single["efforts"].values())
    (ours,), (theirs,) = (single["speeds"]["rounds"][name] for name in ("Vicino", "plain FastAPI"))
    shown = re.search(r"\| ([\d.]+) x plain FastAPI \| (met|\*\*missed\*\*)", report)
    assert float(shown[1]) == pytest.approx(ours / theirs, rel=0.01)
    assert (shown[2] == "met") == (ours / theirs >= 3)
    assert "Chroma was skipped" in report
    assert "not run: client, rebuild, growth, large" in report

    assert tool("benchmark", "--only", "walk", "--reuse", *quick).returncode == 0
    again = json.loads((bench_data / "results" / "walk.json").read_text())["result"]
    efforts = [[sample[:2] for sample in each["curves"]["minilm"]["Vicino"]["defaults"]] for each in (walk, again)]
    assert efforts[0] == efforts[1]
