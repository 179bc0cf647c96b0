"""Comparing indexes on a sample."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests import oracle
from tests.indexes.kinds import installed
from vicino.errors import InvalidError
from vicino.indexes import extras
from vicino.indexes.registry import KINDS
from vicino.spec import INDEX_SPECS


def filled(db, points, **settings):
    db.create("d", index={"kind": "brute"}, **settings)
    db.upsert("d", points)


def kinds_of(comparison):
    return [result.index.kind for result in comparison.results]


def test_every_kind_is_measured_at_the_target_and_nothing_changes(db):
    filled(db, oracle.clustered(1_500, 16))
    before = db.build("d")
    comparison = db.compare("d", [installed(kind) for kind in INDEX_SPECS], k=5, target_recall=0.9)
    assert kinds_of(comparison) == list(INDEX_SPECS)
    assert (comparison.points, comparison.sample, comparison.queries) == (1_500, 1_350, 150)
    vector_bytes = 1_350 * 16 * 8
    for result in comparison.results:
        assert getattr(result.index, "target_recall", 0.9) == 0.9
        assert result.recall == 1 if result.exact else result.recall > 0.85
        assert min(result.build_seconds, result.queries_per_second) > 0
        assert (result.memory_bytes < vector_bytes) == result.index.on_disk
    assert db.describe("d") == before


def test_recall_is_what_new_queries_get_from_the_index_once_it_is_chosen(db):
    random = np.random.default_rng(0)
    points, queries = random.normal(size=(3_000, 48)), random.normal(size=(300, 48))
    filled(db, points)
    weak, strong = db.compare("d", [{"kind": "hnsw", "m": 4, "ef_search": ef} for ef in (10, 200)]).results
    assert (weak.strategy, weak.effort, weak.index.target_recall) == ("hnsw", 10, None)
    assert weak.recall_ci[0] < weak.recall < weak.recall_ci[1] < strong.recall

    db.change("d", index=weak.index.model_dump())
    true = oracle.recall(db.neighbors_batch("d", queries, k=10), oracle.nearest(queries, points, 10)[0])
    assert true < 0.8
    assert weak.recall == pytest.approx(true, abs=0.07)


def test_the_sample_is_of_live_points_in_the_searched_space(db):
    filled(db, oracle.clustered(1_000, 40), pca=4)
    db.delete("d", range(400))
    whole, part = (db.compare("d", [{"kind": "brute"}], sample=sample) for sample in (10**8, 100))
    assert (whole.points, whole.sample, whole.warnings) == (600, 540, [])
    assert 540 * 4 * 8 < whole.results[0].memory_bytes < 540 * 40 * 8
    assert part.sample == 100
    assert "for 100 of 600 points" in part.warnings[0]


@pytest.mark.parametrize(("metric", "width"), [("dot", 4), ("manhattan", 4), ("euclidean", 40), ("hamming", 4)])
def test_by_default_the_kinds_that_suit_the_dataset_take_part(db, metric, width):
    filled(db, oracle.clustered(40, width).round(), metric=metric)
    comparison = db.compare("d")
    hopeless = {"kd_tree", "ball_tree"} if width == 40 else set()
    assert kinds_of(comparison) == [kind for kind in KINDS if kind not in hopeless and accepts(db, kind)]
    assert all(result.recall == 1 for result in comparison.results)
    assert "answered by scanning" in comparison.warnings[-1]


def accepts(db, kind):
    try:
        return bool(db.change("d", index={"kind": kind}))
    except InvalidError:
        return False


def test_a_kind_without_its_extra_is_left_out_or_refused(db, monkeypatch):
    filled(db, oracle.clustered(40, 4))
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    comparison = db.compare("d")
    assert kinds_of(comparison) == [kind for kind in KINDS if not INDEX_SPECS[kind].extra]
    assert "ivf was left out, since the extra faiss is not installed." in comparison.warnings
    with pytest.raises(InvalidError, match="pip install"):
        db.compare("d", [{"kind": "ivf"}])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"indexes": []}, "indexes"),
        ({"indexes": [{"kind": "brute"}] * 17}, "16"),
        ({"indexes": [{"kind": ["hnsw"]}, 7]}, r"indexes\[0\]"),
        ({"indexes": [{"kind": "hnsw", "m": 1}]}, r"indexes\[0\].*m"),
        ({"indexes": [{"kind": "brute"}, {"kind": "kd_tree"}]}, r"indexes\[1\]: kd_tree cannot search by dot"),
        ({"indexes": [{"kind": "hnsw"}], "target_recall": 2}, "^target_recall"),
        ({"indexes": [{"kind": "hnsw", "m": 128, "ef_construction": 4_096}] * 16}, "CPU minutes"),
        ({"k": 11, "sample": 10}, "k: got 11, but the sample has only 10"),
        ({"sample": 0}, "sample"),
    ],
)
def test_a_bad_request_names_its_cause(db, options, cause):
    filled(db, oracle.clustered(5_000, 2), metric="dot")
    with pytest.raises(InvalidError, match=cause):
        db.compare("d", **options)


def test_there_must_be_dense_points(db):
    db.create("empty")
    with pytest.raises(InvalidError, match="the dataset is empty"):
        db.compare("empty")


def test_the_command_takes_kinds_and_settings(server):
    def run(*flags):
        command = [sys.executable, "-m", "vicino", "compare", "digits", "--url", server.url, *flags]
        return subprocess.run(command, capture_output=True, text=True)

    shown = run("--index", "brute,kd_tree", "--index", '{"kind": "hnsw", "m": 8}', "--sample", "600")
    assert [line.split()[0] for line in shown.stdout.splitlines()[2:5]] == ["brute", "kd_tree", "hnsw"]
    assert "hnsw m=8" in shown.stdout
    assert "warning: The figures are for 600 of 1,797 points" in shown.stderr
    reply = json.loads(run("--index", "auto", "--target-recall", "0.9", "--json").stdout)
    assert reply["results"][0]["index"] == {"kind": "auto", "target_recall": 0.9}
    assert run("--index", "{kind").stderr.startswith("error: --index: is not JSON")
