import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import ok

SCRIPT = Path(__file__).parents[2] / "examples" / "recommender.py"


@pytest.fixture
def run(server):
    def run_example(*arguments):
        command = [sys.executable, SCRIPT, "--url", server.url, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    yield run_example
    for alias, name in ok(server.http.get("/v1/aliases"))["aliases"].items():
        if alias.startswith("shop-"):
            ok(server.http.delete(f"/v1/aliases/{alias}"), 204)
            server.dataset(name).drop()


def test_generated_ratings_give_items_of_the_users_taste(run, server):
    result = run()
    assert result.returncode == 0, result.stderr
    assert "generated" in result.stdout
    lines = [list(map(int, re.findall(r"-(\d+)", line))) for line in result.stdout.splitlines() if "For " in line]
    assert [[item % 8 == user % 8 for item in items] for user, *items in lines] == [[True] * 5] * 3
    assert lines[1][1:5] == lines[0][2:], "the item that sold out must leave, and the rest move up"
    names = [dataset["name"] for dataset in ok(server.http.get("/v1/datasets"))["datasets"]]
    assert [name for name in names if name.startswith("shop-")] == [
        server.dataset(alias).get()["name"] for alias in ("shop-items", "shop-users")
    ]


def test_a_file_is_read_by_its_column_names(run, server, tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("stars;film;who\n1;007;ann\n4;7;bo\n5;007;ann\n2.5;007;bo\n")
    assert "--columns" in run(path).stderr
    result = run(path, "--columns", "who", "film", "stars")
    assert result.returncode == 0, result.stderr
    answer = server.dataset("shop-items").call("recommend", positive=["bo"], lookup_from="shop-users")
    assert {item["id"]: item["score"] for item in answer["neighbors"]} == pytest.approx({"7": 4, "007": 2.5})


def test_a_neighbourhood_method_is_served_and_retrained_too(run, server):
    result = run("--method", "users")
    assert result.returncode == 0, result.stderr
    lines = [list(map(int, re.findall(r"-(\d+)", line))) for line in result.stdout.splitlines() if "For " in line]
    assert [[item % 8 == user % 8 for item in items] for user, *items in lines] == [[True] * 5] * 3
    assert lines[1][1:5] == lines[0][2:], "the item that sold out must leave, and the rest move up"
