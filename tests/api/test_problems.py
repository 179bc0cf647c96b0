import http.client
from contextlib import closing
from http import HTTPStatus

import pytest

from tests.api.compatibility import choices
from tests.api.operations import document_of, operations_in
from tests.api.wire import begun, reply_on
from tests.servers import ok, refused

IRIS = "/v1/datasets/iris"
# The first is served by the gateway itself, and the others through FastAPI.
ROUTES = [f"{IRIS}/neighbors", f"{IRIS}/neighbors?min_version=0", f"{IRIS}/points/get"]
HUGE = 99_999_999_999_999_999
# Whole numbers that are names or values, not sizes.
NOT_SIZES = {
    "order",
    "values",
    "min_version",
    "if_count",
    "id",
    "ids",
    "exclude",
    "label",
    "positive_label",
    "positive",
    "negative",
}


def post(server, path, content, content_type="application/json"):
    return server.http.post(path, content=content, headers={"content-type": content_type})


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code", "named"),
    [
        ("POST", f"{IRIS}/neighbors", "{", 400, "unreadable", "line 1 column 1"),
        ("GET", "/v1/datasets/absent", None, 404, "not_found", "'absent'"),
        ("POST", "/v1/datasets/absent/neighbors", '{"id": 0}', 404, "not_found", "'absent'"),
        ("GET", "/v2/datasets", None, 404, "not_found", "'/v2/datasets'"),
        ("GET", f"{IRIS}/neighbors", None, 405, "method_not_allowed", "GET"),
        ("POST", "/v1/datasets", '{"name": "iris"}', 409, "conflict", "'iris'"),
        ("POST", f"{IRIS}/neighbors", '{"id": 0, "k": 0}', 422, "invalid", "k: got 0; expected greater than or equal"),
    ],
)
def test_a_failure_is_a_problem_document_that_names_its_cause(server, method, path, body, status, code, named):
    response = server.http.request(method, path, content=body, headers={"content-type": "application/json"})
    detail = refused(response, status)
    assert named in detail
    assert response.json() == {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        "request_id": response.headers["x-request-id"],
    }


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"", 400, "not JSON"),
        (b'{"filter": {}} trailing', 400, "not JSON"),
        (b'{"filter": {"a": "\xff"}}', 400, "UTF-8"),
        ('{"filter": {}}'.encode("utf-16"), 400, "UTF-8"),
        (b"[]", 422, "the body: got []"),
        (b"null", 422, "the body: got None"),
        (b'{"filter": {"a": "\\ud800"}}', 422, "surrogate"),
        (b'{"filter": ' + b"[" * 100_000, 422, "nested too deep"),
        (b'{"min_version": ' + b"9" * 5_000 + b"}", 422, "too long"),
        (b'{"min_version": NaN}', 422, "min_version: got nan"),
        (b'{"min_version": "1"}', 422, "min_version: got '1'"),
        (b'{"min_version": true}', 422, "min_version: got True"),
        (b"{" + b",".join(b'"x%d": 0' % at for at in range(5_000)) + b"}", 422, "5000 fields"),
        (b'{"' + b"x" * 100_000 + b'": 0}', 422, "is not a known field"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_gets_a_short_answer(server, path, body, status, named):
    detail = refused(post(server, path, body), status)
    assert named in detail
    assert len(detail) < 300


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_body_must_be_declared_as_json(server, path, padding):
    body = ('{"id": 0}' if "neighbors" in path else "{}") + " " * padding
    for wrong in ("text/plain", "application/x-www-form-urlencoded", ""):
        assert f"got {wrong!r}" in refused(post(server, path, body, wrong), 415)
    for right in ("Application/JSON; charset=utf-8", "application/merge-patch+json"):
        ok(post(server, path, body, right))


@pytest.mark.parametrize(
    ("point", "detail"),
    [
        ({"vector": [1, "2"]}, "points[1].vector[1]: got '2'; expected a valid number"),
        ({"vector": [1], "lable": 1}, "points[1].lable: is not a known field"),
        ({"vector": [1], "label": 1.5}, "points[1].label: got 1.5; expected a boolean, a 64-bit integer or a string"),
        ({"features": {"a": [1]}}, "points[1].features.a: got [1]; expected a finite number, a boolean, null or a"),
    ],
)
def test_a_nested_fault_is_named_by_its_path(create, point, detail):
    assert refused(create().post("points", points=[{"vector": [1]}, point])).startswith(detail)


def test_every_route_refuses_unknown_parameters_and_fields(server):
    for operation in operations_in(document_of(server)):
        response = server.http.request(operation.method, operation.path, params={"colour": "red"})
        assert "'colour' is not a known query parameter" in refused(response), str(operation)
        if operation.json_body:
            body = operation.json_body["example"] | {"colour": "red"}
            response = server.http.request(operation.method, operation.path, json=body)
            assert refused(response) == "colour: is not a known field", str(operation)


def with_huge_integers(schema, schemas, name=None):
    """For each integer that the schema allows: its field's name, and the least value that has it at `HUGE`."""
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    if name in NOT_SIZES:
        return
    if schema.get("type") == "integer":
        yield name, HUGE
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from with_huge_integers(member, schemas, name)
    if "items" in schema:
        yield from ((field, [value]) for field, value in with_huge_integers(schema["items"], schemas, name))
    properties = schema.get("properties", {})
    # The route's example supplies what the body itself requires. A nested object needs its own.
    needed = {key: (choices(properties[key]) or [0])[0] for key in schema.get("required", ()) if name}
    for key, member in properties.items():
        yield from ((field, needed | {key: value}) for field, value in with_huge_integers(member, schemas, key))


def test_every_size_has_a_bound(server):
    document, tried = document_of(server), set()
    schemas = document["components"]["schemas"]
    for operation in operations_in(document):
        body = operation.json_body or {"schema": {}, "example": None}
        requests = [
            (field, {"json": body["example"] | value}) for field, value in with_huge_integers(body["schema"], schemas)
        ] + [
            (field, {"json": body["example"], "params": {field: value}})
            for parameter in operation.spec.get("parameters", ())
            for field, value in with_huge_integers(parameter["schema"], schemas, parameter["name"])
        ]
        for field, request in requests:
            detail = refused(server.http.request(operation.method, operation.path, **request))
            assert field in detail, (str(operation), detail)
            assert str(HUGE) in detail, (str(operation), detail)
            tried.add(field)
    assert tried >= {"k", "ef_search", "dim", "pca", "m", "ef_construction", "leaf_size", "limit", "sample"}


@pytest.mark.parametrize(
    ("path", "headers", "named"),
    [
        pytest.param("/healthz?" + "a" * 70_000, {}, "path and query have over 65,535", id="a long query"),
        pytest.param("/healthz?" + "a" * 9_000_000, {}, "path and query have over 65,535", id="an endless query"),
        pytest.param("/healthz", {"x": "a" * 9_000_000}, "headers have over 1,048,576", id="an endless header"),
        pytest.param("/healthz", {"content-length": "many"}, "not well-formed HTTP", id="a malformed header"),
    ],
)
def test_a_head_that_cannot_be_read_gets_a_problem_document_too(server, path, headers, named):
    with begun(server, path, 0, method="GET", **headers) as connection:
        assert named in refused(reply_on(connection), 400)


def test_large_heads_on_one_connection_do_not_add_up(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        for _ in range(5):
            connection.request("GET", "/healthz", headers={"x": "a" * 900_000})
            assert reply_on(connection).status_code == 200
