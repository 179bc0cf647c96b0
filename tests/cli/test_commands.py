"""The commands that talk to a server, run as a user runs them."""

import json
import uuid

import numpy as np
import pandas as pd
import pytest

from tests.forks import run_vicino
from tests.servers import free_port
from tests.tuning.tables import checkers


@pytest.fixture
def vicino(server):
    def run(*arguments, succeeds=True, warns=False, fresh=False):
        done = run_vicino(*arguments, env={"VICINO_URL": server.url}, fresh=fresh)
        assert (done.returncode == 0) == succeeds, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout if succeeds and not warns else done.stderr

    return run


@pytest.fixture
def name(server):
    chosen = f"t{uuid.uuid4().hex}"
    yield chosen
    server.http.delete(f"/v1/datasets/{chosen}")


def test_from_a_table_to_a_score_to_a_prediction(vicino, name, tmp_path):
    rows = [f"{'north' if row < 20 else 'south'},{row - 20},{'[red]cold' if row < 20 else 'warm'}" for row in range(40)]
    (table := tmp_path / "weather.csv").write_text("\n".join(["side,degrees,feel", *rows]))
    assert "nothing to predict" in vicino("import", name, table, warns=True)
    vicino("drop", name)
    assert "Imported 40 rows" in vicino("import", name, table, "--label", "feel")
    assert "accuracy 1.0000 against a baseline of 0.5000" in vicino("evaluate", name, "--k", "1,3", "--apply")
    assert vicino("query", name, "side=north", "degrees=-7").startswith("[red]cold  ([red]cold 100%)")
    assert json.loads(vicino("query", name, "south,12", "--json"))["label"] == "warm"
    assert "did you mean 'degrees'" in vicino("query", name, "side=north", "degres=1", succeeds=False)
    assert "never saw 'North', so it matches no point; did you mean 'north'?" in vicino(
        "query", name, "side=North", "degrees=1", warns=True
    )
    assert vicino("export", name, tmp_path / "absent" / "back.jsonl", succeeds=False).endswith("absent'\n")
    vicino("export", name, tmp_path / "back.jsonl")
    assert len((tmp_path / "back.jsonl").read_text().splitlines()) == 40


def test_embeddings_are_searched_and_their_recall_measured(vicino, name, tmp_path):
    np.save(vectors := tmp_path / "vectors.npy", -np.arange(40.0).reshape(20, 2))
    assert json.loads(vicino("import", name, vectors, "--json"))["count"] == 20
    assert json.loads(vicino("query", name, "-4,-5", "-k", 1, "--json"))["neighbors"] == [{"id": 2, "distance": 0}]
    assert "over 20 given queries" in vicino("recall", name, "--queries", vectors, "--ef-search", "8,16")


def test_targets_are_regressed_and_findings_listed(vicino, server):
    expected = server.dataset("diabetes").call("regress", id=0)["value"]
    assert vicino("query", "diabetes", "--id", 0).startswith(f"{expected:g}  (spread")
    assert "constant_feature: " in vicino("diagnose", "digits", fresh=True)


def test_a_label_cannot_drive_the_terminal(vicino, create):
    dataset = create()
    dataset.add(np.zeros((1, 1)), label=["\x1b[2Jgone"])
    shown = vicino("query", dataset.name, "0")
    assert "\x1b" not in shown
    assert "\\x1b[2Jgone" in shown


def test_a_failure_exits_with_its_cause(vicino):
    assert "no dataset is named 'nowhere'" in vicino("diagnose", "nowhere", succeeds=False, fresh=True)
    assert "no such file" in vicino("import", "d", "absent.csv", succeeds=False)
    assert "vicino serve" in vicino("diagnose", "iris", "--url", f"http://127.0.0.1:{free_port()}", succeeds=False)


def test_from_two_files_to_a_file_of_predictions(vicino, name, tmp_path):
    train, test, out, saved = (tmp_path / each for each in ("train.csv", "test.csv", "out.csv", "tuning.json"))
    frame, colours = checkers(500)
    frame.assign(colour=colours)[:400].to_csv(train, index=False)
    frame.assign(colour=colours)[400:].to_csv(test, index=False)
    vicino("import", name, train, "--label", "colour")
    saved.write_text(vicino("tune", name, "--apply", "--json"))
    assert "Wrote 100 predictions" in vicino("predict", name, test, "--out", out, "--coverage", 0.9)
    accuracy = (pd.read_csv(out).prediction == colours[400:]).mean()
    assert accuracy > 0.9
    assert f"accuracy {accuracy:.4f} against" in vicino("evaluate", name, "--test", test)
    assert "is not what tune --json prints" in vicino("tune", name, "--undo", out, succeeds=False)
    vicino("tune", name, "--undo", saved)
    assert "--apply adopts this" in vicino("tune", name)
    plain = vicino("evaluate", name, "--test", test)
    assert "--reset" in vicino("tune", name, "--apply")
    assert "no other option" in vicino("tune", name, "--reset", "--apply", succeeds=False)
    assert vicino("evaluate", name, "--test", test) != plain
    vicino("tune", name, "--reset")
    assert vicino("evaluate", name, "--test", test) == plain


def test_outliers_and_duplicates_are_listed(vicino):
    assert "label=virginica" in vicino("outliers", "iris", "--limit", 1)
    assert "101, 142" in vicino("duplicates", "iris")
