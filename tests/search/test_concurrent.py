"""Queries that arrive together may be searched together, and none of them can tell."""

import http.client
import json
import signal
from contextlib import ExitStack, closing

import pytest

from tests import oracle
from tests.api.wire import reply_on
from tests.servers import b64

POINTS, QUERIES = oracle.clustered(3_000, 24), oracle.clustered(20, 24, seed=1)


def all_at_once(server, path, bodies):
    """The server is paused while they are sent, so it finds them all in one turn."""
    with ExitStack() as stack:
        connections = [
            stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)))
            for _ in bodies
        ]
        for connection in connections:
            connection.request("GET", "/healthz")
            reply_on(connection)
        server.process.send_signal(signal.SIGSTOP)
        try:
            for connection, body in zip(connections, bodies, strict=True):
                connection.request("POST", path, json.dumps(body).encode(), {"content-type": "application/json"})
        finally:
            server.process.send_signal(signal.SIGCONT)
        return list(map(reply_on, connections))


def essence(reply):
    document = reply.json()
    document.pop("request_id", None)
    document.get("search", {}).pop("took_ms", None)
    return reply.status_code, document


def check_as_alone(server, dataset, route, bodies):
    replies = all_at_once(server, f"{dataset.path}/{route}", bodies)
    assert list(map(essence, replies)) == [essence(dataset.post(route, **body)) for body in bodies]
    return replies


@pytest.fixture(scope="module")
def dataset(server):
    made = server.create(scaler="standard", pca=12, refit="manual", index={"kind": "hnsw", "ef_search": 12})
    flags = [{"flag": (True, 1)[row % 2]} for row in range(len(POINTS))]
    made.add(POINTS, label=POINTS[:, 0] > 0, target=POINTS[:, 1], metadata=flags)
    made.build()
    made.add(QUERIES[:5] + 0.01, label=[True] * 5, target=[0.5] * 5)
    yield made
    made.drop()


@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("neighbors", {"include": ["metadata", "vector"]}),
        ("neighbors", {"radius": 1.5, "exact": True}),
        ("neighbors", {"filter": {"flag": True}, "include": ["metadata"]}),
        ("neighbors", {"filter": {"$target": {"$gt": 1}}, "k": 300, "include": ["vector"]}),
        ("classify", {"weights": "distance", "include": ["neighbors"]}),
        ("classify", {"positive_label": True, "threshold": 0.2, "filter": {"flag": 1}}),
        ("regress", {"k": 7}),
    ],
)
def test_alike_queries_share_a_search_and_get_their_own_answers(server, dataset, route, options):
    bodies = [{"vector": (b64, list)[row % 2](query), **options} for row, query in enumerate(QUERIES)]
    replies = check_as_alone(server, dataset, route, bodies)
    assert {reply.status_code for reply in replies} == {200}
    assert len({reply.json()["search"]["took_ms"] for reply in replies}) < len(replies) / 2


@pytest.mark.parametrize(
    ("route", "odd", "status"),
    [
        ("neighbors", {"vector": [1.0]}, 422),
        ("neighbors", {"vector": "?"}, 422),
        ("neighbors", {"id": 0}, 422),
        ("neighbors", {"k": 2}, 200),
        ("neighbors", {"exclude": list(range(3_000))}, 200),
        ("classify", {"threshold": 0.5}, 422),
    ],
)
def test_one_odd_query_changes_nothing_for_the_others(server, dataset, route, odd, status):
    bodies = [{"vector": b64(query)} | (odd if row == 3 else {}) for row, query in enumerate(QUERIES[:8])]
    replies = check_as_alone(server, dataset, route, bodies)
    assert [reply.status_code for reply in replies] == [200, 200, 200, status, 200, 200, 200, 200]


@pytest.mark.parametrize(
    "options", [lambda value: {"filter": {"flag": value}}, lambda value: {"positive_label": value}]
)
def test_true_is_not_taken_for_one(server, dataset, options):
    bodies = [{"vector": b64(QUERIES[9]), "include": ["neighbors"], **options(value)} for value in (True, 1) * 2]
    first, second, *_ = map(essence, check_as_alone(server, dataset, "classify", bodies))
    assert first != second


def test_nan_is_not_taken_for_null(server, dataset):
    bodies = [{"vector": b64(QUERIES[9]), "filter": {"flag": value}} for value in (None, float("nan"))]
    assert [reply.status_code for reply in all_at_once(server, f"{dataset.path}/neighbors", bodies)] == [200, 422]


def test_queries_under_two_filters_share_two_searches_in_whatever_order_they_come(server, dataset):
    bodies = [{"vector": b64(query), "filter": {"$label": row % 2 == 0}} for row, query in enumerate(QUERIES)]
    replies = check_as_alone(server, dataset, "neighbors", bodies)
    assert len({reply.json()["search"]["took_ms"] for reply in replies}) < len(replies) / 2
