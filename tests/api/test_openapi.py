import json

import jsonschema_rs
import pytest

from tests.api.compatibility import SNAPSHOT, breaks
from tests.api.operations import JSON, document_of, operations_in


def faults(value, schema, document):
    validator = jsonschema_rs.Draft202012Validator(schema | {"components": document["components"]})
    return [fault.message for fault in validator.iter_errors(value)]


def test_every_route_is_described_with_examples_that_fit_its_schemas(server):
    document = document_of(server)
    for operation in operations_in(document):
        assert operation.spec["description"], str(operation)
        for parameter in operation.spec.get("parameters", ()):
            assert "examples" in parameter["schema"] or not parameter["required"], str(operation)
            for example in parameter["schema"].get("examples", ()):
                assert not faults(example, parameter["schema"], document), str(operation)
        replies = [response["content"] for response in operation.spec["responses"].values() if "content" in response]
        for content in filter(None, [operation.bodies, *replies]):
            assert any("example" in body for body in content.values()), str(operation)
            for media_type, body in content.items():
                if media_type in (JSON, "application/problem+json"):
                    assert not faults(body["example"], body["schema"], document), str(operation)


def test_every_example_works_on_the_demo_and_its_reply_fits_the_schema(launch):
    server = launch("--demo")
    document = document_of(server)

    def turn(operation):
        """Reads first, then writes; deletions last, and of those the dataset's own at the very end."""
        return operation.method != "GET", operation.method == "DELETE", operation.spec["operationId"] == "drop_dataset"

    for operation in sorted(operations_in(document), key=turn):
        if operation.spec["operationId"] == "drop_dataset":
            server.http.post("/v1/aliases", json={"remove": list(server.http.get("/v1/aliases").json()["aliases"])})
        response = operation.send_example(server.http)
        assert response.is_success, (str(operation), response.text)
        documented = operation.spec["responses"][str(response.status_code)].get("content", {})
        if response.content:
            assert response.headers["content-type"].partition(";")[0] in documented, str(operation)
        if JSON in documented:
            assert not faults(response.json(), documented[JSON]["schema"], document), str(operation)


def test_nothing_in_the_snapshot_is_removed_or_narrowed(server):
    """After an addition, or a break made on purpose: python -m tests.api.compatibility"""
    assert breaks(json.loads(SNAPSHOT.read_text()), document_of(server)) == []


REMOVED = object()
REQUEST, HNSW = "components.schemas.NeighborsRequest", "components.schemas.HnswSpec.properties"
LIST = "paths./v1/datasets.get"


def edited(path, value):
    document = part = json.loads(SNAPSHOT.read_text())
    *steps, last = (int(step) if step.isdecimal() and len(step) == 1 else step for step in path.split("."))
    for step in steps:
        part = part[step]
    if value is REMOVED:
        del part[last]
    else:
        part[last] = value
    return document


@pytest.mark.parametrize(
    ("path", "value", "reported"),
    [
        (LIST, REMOVED, "GET /v1/datasets: is removed"),
        (f"{LIST}.operationId", "renamed", "operationId changed"),
        (f"{LIST}.parameters", [], "min_version: is removed"),
        (f"{LIST}.parameters.0.required", True, "min_version: is now required"),
        (f"{LIST}.responses.200", REMOVED, "200: is removed"),
        (f"{REQUEST}.properties.radius", REMOVED, "body.radius: is removed"),
        (f"{REQUEST}.required", ["k"], "body.k: is now required"),
        (f"{REQUEST}.properties.k.anyOf.0.maximum", 100, "body.k: maximum changed"),
        (f"{REQUEST}.properties.vector.anyOf", [{"type": "string"}], "body.vector: is no longer of type array"),
        (f"{HNSW}.m.default", 32, "body.index.m: default changed"),
        ("components.schemas.CreateDataset.properties.metric.enum", ["cosine"], "body.metric: choices changed"),
        ("components.schemas.Neighbor.required", ["id"], "neighbors[].distance: is no longer promised"),
        (
            "components.schemas.Written.properties.count",
            {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "type null",
        ),
    ],
)
def test_the_comparison_notices_a_break(path, value, reported):
    assert any(reported in loss for loss in breaks(json.loads(SNAPSHOT.read_text()), edited(path, value)))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("paths./v1/later", {"get": {}}),
        (f"{LIST}.description", "Reworded."),
        (f"{REQUEST}.properties.later", {"type": "string"}),
        (f"{REQUEST}.properties.k.anyOf.0.maximum", 1_000_000),
        ("components.schemas.Neighbor.properties.later", {"type": "string"}),
    ],
)
def test_the_comparison_lets_an_addition_pass(path, value):
    assert breaks(json.loads(SNAPSHOT.read_text()), edited(path, value)) == []
