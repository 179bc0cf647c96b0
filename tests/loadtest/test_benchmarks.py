"""The commands from end to end, on small generated sets. Their times are not judged."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from loadtest.benchmark.results import Checks, Record
from loadtest.benchmark.sections import SECTIONS
from loadtest.targets import Target
from tests.indexes.kinds import installed

ROOT = Path(__file__).parents[2]
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark chooses cores")


@pytest.fixture
def minilm(bench_data):
    vectors = np.random.default_rng(0).random((1_100, 16), np.float32)
    np.savez(bench_data / "minilm.npz", X=vectors[100:], Q=vectors[:100])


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


@needs_linux
def test_the_report_shows_what_the_sections_measured(tool, minilm, bench_data, tmp_path):
    quick = ["--sets", "minilm", "--no-peers", "--rounds", 1, "--seconds", 0.2]
    assert (
        tool("benchmark", "--only", "walk,build,exact,ingest,http,filter,batches,memory-speed", *quick).returncode == 0
    )
    assert tool("report", "--out", tmp_path / "out").returncode == 0

    report = (tmp_path / "out" / "results.md").read_text()
    single, filtered, walk = (
        json.loads((bench_data / "results" / f"{name}.json").read_text())["result"]
        for name in ("http", "filter", "walk")
    )
    assert all(recall >= 0.98 for _, recall in single["efforts"].values())
    for speeds, peer, floor in [
        (single["speeds"], "plain FastAPI", 6),
        (single["one_connection"], "plain FastAPI, async route", 3),
        (filtered["speeds"], "Vicino without the filter", 0.6),
    ]:
        (ours,), (theirs,) = speeds["rounds"]["Vicino"], speeds["rounds"][peer]
        shown = re.search(rf"\| ([\d.]+) x {peer} \| (met|\*\*missed\*\*)", report)
        assert float(shown[1]) == pytest.approx(ours / theirs, rel=0.01)
        assert (shown[2] == "met") == (ours / theirs >= floor)
    for peer in ("Chroma", "pgvector", "Redis", "Qdrant", "Intel SVS"):
        assert f"{peer} was skipped" in report
    assert "share of the bare rate" in report
    assert report.count("x the builder hnswlib |") == 6
    assert "not run: estimators, client, rebuild, growth, large" in report

    assert tool("benchmark", "--only", "walk", "--reuse", *quick).returncode == 0
    again = json.loads((bench_data / "results" / "walk.json").read_text())["result"]
    efforts = [[sample[:2] for sample in each["curves"]["minilm"]["Vicino"]["defaults"]] for each in (walk, again)]
    assert efforts[0] == efforts[1]


@needs_linux
def test_the_report_replaces_only_the_sections_that_were_run(tool, tmp_path):
    page = Path(shutil.copy(ROOT / "docs" / "benchmarks" / "results.md", tmp_path))
    introduction, *before = page.read_text().split("\n## ")
    result = Checks.of([Target.at_least("rows", 12, 34, "a second")])
    record = Record[Checks](result=result, scale=1, notes=[], machine="another machine")
    (tmp_path / "import.json").write_text(record.model_dump_json())

    assert tool("report", "--results", tmp_path, "--out", tmp_path).returncode == 0
    new_introduction, *after = page.read_text().split("\n## ")
    not_run = [name for name in SECTIONS if not any(text.startswith(f"{name}\n") for text in before)]
    assert new_introduction == re.sub("not run: .*", f"not run: {', '.join(not_run)}.", introduction)
    (changed,) = [new for old, new in zip(before, after, strict=True) if old != new]
    assert changed.startswith("import\n\nanother machine; ")
    assert changed.endswith("| rows | at least 34 a second | 12 a second | **missed** |  |\n")


@pytest.fixture
def other(tmp_path):
    """A second checkout, which notes each command that imports it in the file `ran` beside it."""
    root, package = tmp_path / "other", ROOT / "service" / "vicino"
    (root / "service" / "vicino").mkdir(parents=True)
    (root / "loadtest").symlink_to(ROOT / "loadtest")
    # It takes its modules from this checkout, since a copy would compile the kernels again.
    (root / "service" / "vicino" / "__init__.py").write_text(
        f"{(package / '__init__.py').read_text()}import io, sys\n__path__ = [{str(package)!r}]\n"
        f"with io.open({str(tmp_path / 'ran')!r}, 'a') as ran: print(*sys.orig_argv, file=ran)\n"
    )
    return root


@needs_linux
def test_startup_times_the_other_checkout_after_a_turn_that_warms_it(tool, other, tmp_path):
    run = tool("benchmark", "--only", "startup", "--baseline", other, "--rounds", 1)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("x the time of other") >= 2
    ran = (tmp_path / "ran").read_text()
    assert ran.count("vicino --help") == 2
    assert ran.count(" serve --host") >= 2


@needs_linux
def test_release_runs_the_other_checkout_on_the_same_graphs(tool, minilm, other, bench_data, tmp_path):
    options = ["--baseline", other, "--sets", "minilm", "--rounds", 2, "--seconds", 0.2]
    assert tool("benchmark", "--only", "release", *options).returncode == 0
    ran = (tmp_path / "ran").read_text()
    # Each kind of process ran once to build, and once to be timed.
    assert ran.count(" serve --host") >= 2
    assert ran.count("walker.py") >= 2
    pairs = json.loads((bench_data / "results" / "release.json").read_text())["result"]["pairs"]
    assert len(pairs) == 4
    for pair in pairs.values():
        assert pair["ours"]["effort"] == pair["theirs"]["effort"]
        assert len(pair["ours"]["rounds"]) == len(pair["theirs"]["rounds"]) == 2


@needs_linux
def test_an_older_command_runs_its_section_and_exits_by_its_targets(tool, bench_data, tmp_path):
    vectors = np.random.default_rng(0).random((200, 2))
    table = np.column_stack([vectors, vectors[:, 0] > 0.5])
    np.savetxt(tmp_path / "halves.csv", table, delimiter=",", header="x,y,label")

    run = tool("bench_evaluate", "--label", 2, tmp_path / "halves.csv", "--quick")
    assert "halves (200)" in run.stdout
    assert "met    the largest gap in accuracy" in run.stdout
    assert run.returncode == ("MISSED" in run.stdout)
    assert not (bench_data / "results").exists()


@needs_linux
def test_estimators_are_compared_on_digits_and_a_missing_table_is_noted(tool):
    output = tool("benchmark", "--only", "estimators", "--sets", "minilm", "--rounds", 1, "--seconds", 0.1).stdout
    assert "met    predictions that differ, digits (1,438 and 359 rows): 0 " in output
    assert output.count("x scikit-learn's speed (target") == 2
    assert "Letter was skipped" in output


def test_every_section_is_documented():
    manual = (ROOT / "docs" / "loadtest.md").read_text()
    assert [name for name in SECTIONS if f"\n| `{name}` |" not in manual] == []


@needs_linux
def test_the_compressed_kinds_are_measured(tool, minilm):
    for kind in ("ivf", "forest"):
        installed(kind)
    options = ["--sets", "minilm", "--size", 600, "--rounds", 1]
    run = tool("benchmark", "--only", "kinds,compressed", *options)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("recall under its target") == 6
    assert "x FAISS (target: at least 0.8" in run.stdout
