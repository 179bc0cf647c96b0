"""Other people's HTTP clients, at their defaults, each create, write, query and read an error."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.conftest import needs

HERE = Path(__file__).parent
WRONG_LENGTH = "vector: got 3 values; expected 2"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def name(server):
    chosen = f"c{uuid.uuid4().hex}"
    yield chosen
    server.http.delete(f"/v1/datasets/{chosen}")


def with_java(posts):
    needs(shutil.which("javac"), "a Java development kit")
    return run("java", HERE / "Post.java", *(part for post in posts for part in post))


def with_node(posts):
    node = needs(shutil.which("node"), "Node.js")
    return run(node, "--no-warnings", HERE / "post.mjs", *(part for post in posts for part in post))


def with_curl(posts):
    curl, options = needs(shutil.which("curl"), "curl"), ["--http2", "--noproxy", "*", "-w", r" %{http_code}\n"]
    calls = [["--next", *options, "-H", "Content-Type: application/json", "-d", body, url] for url, body in posts]
    return run(curl, "--silent", "--show-error", *[part for call in calls for part in call][1:])


@pytest.mark.parametrize("client", [with_java, with_node, with_curl])
def test_a_client_creates_writes_queries_and_reads_an_error(server, name, client):
    points = [{"id": at, "vector": [at, 0], "label": "ab"[at % 2]} for at in range(2_000)]
    posts = [
        ("", {"name": name, "metric": "manhattan"}),
        (f"/{name}/points", {"points": points}),
        (f"/{name}/neighbors", {"vector": [7.25, 1], "k": 2}),
        (f"/{name}/points/get", {"ids": [3]}),
        (f"/{name}/classify", {"vector": [1, 2, 3]}),
    ]
    printed = client([(f"{server.url}/v1/datasets{path}", json.dumps(body)) for path, body in posts])
    replies, statuses = zip(*(line.rsplit(" ", 1) for line in printed.splitlines()), strict=True)
    created, written, found, got, refusal = map(json.loads, replies)
    assert statuses == ("201", "200", "200", "200", "422")
    assert (created["metric"], written["count"]) == ("manhattan", 2_000)
    assert [(each["id"], each["distance"]) for each in found["neighbors"]] == [(7, 1.25), (8, 1.75)]
    assert got["points"] == [points[3]]
    assert refusal["detail"] == WRONG_LENGTH


def test_a_client_generated_from_the_openapi_document_works(server, name, tmp_path):
    """To install the generator: python -m venv .venv/generator, and give that pip `-r tests/clients/generator.txt`."""
    tools = Path(sys.prefix, "generator", "bin")
    generator = needs(shutil.which("openapi-python-client", path=tools), "openapi-python-client")
    document, config = tmp_path / "openapi.json", tmp_path / "config.json"
    document.write_bytes(server.http.get("/openapi.json").content)
    config.write_text('{"post_hooks": []}')
    where = ["--path", document, "--config", config, "--output-path", tmp_path / "generated"]
    report = run(generator, "generate", "--meta", "none", *where)
    # All that it leaves out is text/csv as a second name for an imported file's type.
    assert report.count("WARNING") == report.count("Unsupported content type text/csv") == 1, report
    assert "Unable to" not in report
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert json.loads(run(tools / "python", HERE / "use_generated.py", server.url, name, env=env)) == {
        "index": "brute",
        "written": [0, 1],
        "label": "b",
        "labels": ["a", "b"],
        "nearest": [1, 0],
        "refusal": [422, WRONG_LENGTH],
        "exported": [{"id": 0, "vector": [0, 0], "label": "a"}, {"id": 1, "vector": [1, 0], "label": "b"}],
        "imported": 2,
        "classes": ["a", "b", "c,d"],
    }
