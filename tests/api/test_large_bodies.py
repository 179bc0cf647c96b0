"""A large body is parsed in runs. The oracle is pydantic on the whole body."""

import json
import random

import pytest

from tests.servers import ok, refused
from vicino.api import json_outline, large_json
from vicino.errors import VicinoError
from vicino.messages.points import WritePoints
from vicino.messages.queries import NeighborsBatch, NeighborsRequest
from vicino.messages.recommend import RecommendRequest
from vicino.messages.validation import parse_body

AWKWARD = ["\\", '"', '\\"', "],[", "},{", '"points":[', ",", "\n", "é", "\\\\", ":"]


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    for module in (large_json, json_outline):
        monkeypatch.setattr(module, "BLOCK_BYTES", 41)


def generated(choose):
    def text():
        return "".join(choose.choices(AWKWARD, k=choose.randint(1, 6)))

    def many(make):
        return [make() for _ in range(choose.randint(8, 20))]

    def vector():
        return choose.choice([text(), [choose.random(), 1]])

    def point():
        return {"id": text(), "vector": vector(), "metadata": {text(): [{text(): []}, {}], "points": [[1], [2]]}}

    model, fields = choose.choice(
        [
            (WritePoints, {"points": many(point), "mode": "insert"}),
            (NeighborsBatch, {"vectors": many(vector), "exclude": many(text), "filter": {"a": {"$in": [text()]}}}),
            (NeighborsBatch, {"queries": many(lambda: {"vector": vector(), "exclude": [1, 2]}), "k": 3}),
            (NeighborsRequest, {"vector": many(choose.random)}),
            (RecommendRequest, {"positive": many(text), "negative": many(lambda: {"vector": vector()})}),
        ]
    )
    shuffled = dict(choose.sample(list(fields.items()), len(fields)))
    return model, json.dumps(shuffled, indent=choose.choice([None, 1]), ensure_ascii=choose.random() < 0.5).encode()


def outcome(parse, model, body):
    try:
        parsed = parse(model, body)
    except VicinoError as error:
        return error.status, error.detail
    return parsed, parsed.model_fields_set


def test_runs_give_what_the_whole_body_gives():
    cuts = 0
    for seed in range(300):
        model, body = generated(random.Random(seed))
        parsed = parse_body(model, body)
        assert outcome(large_json.parse_large, model, bytearray(body)) == (parsed, parsed.model_fields_set)
        cuts += len(json_outline.longest_list(body).cuts) - 2
    assert cuts > 2_000


def test_a_damaged_body_is_refused_alike_and_at_the_same_place():
    for seed in range(1_000):
        model, body = generated(choose := random.Random(seed))
        at, stray = choose.randrange(len(body)), choose.choice([b"", *(bytes([mark]) for mark in b',"[]{}\\x ')])
        body = choose.choice([body[:at] + stray + body[at + 1 :], body[:at] + stray + body[at:], body[:at]])
        whole, in_runs = (outcome(parse, model, body) for parse in (parse_body, large_json.parse_large))
        # A misplaced bracket can make a wrong item well before it makes the JSON malformed, and either may be named.
        assert in_runs == whole or (whole[0], in_runs[0]) == (400, 422), body


@pytest.mark.parametrize(
    "body",
    [
        '{"ids": [LONG], "ids": [7]}',
        '{"ids": [7], "ids": [LONG]}',
        '{"ids": [LONG], "\\u0069ds": null, "vectors": []}',
        '{"ids": [LONG,' + " " * 200 + "]}",
        '{"ids": [' + " " * 200 + "]}",
        '{"idz": [LONG]}',
        '{"ids": [LONG, 1.5]}',
        '{"ids": [LONG], "vectors": []}',
        '{"ids": [LONG]} {"ids": [1]}',
    ],
    ids=lambda body: body[:40],
)
def test_odd_bodies_fare_as_they_do_whole(body):
    for count in range(100, 130):
        text = body.replace("LONG", ",".join("1" * count)).encode()
        assert outcome(large_json.parse_large, NeighborsBatch, text) == outcome(parse_body, NeighborsBatch, text)


def test_the_server_stores_a_large_body_whole_and_names_a_late_fault(create):
    dataset = create(index={"kind": "brute"})
    points = [{"id": at, "vector": [at, 0.5], "metadata": {"note": '"},{' * 20}} for at in range(10_000)]
    detail = refused(dataset.post("points", points=[*points, {"vector": [1, "2"]}]))
    assert detail.startswith("points[10000].vector[1]: got '2'")
    ok(dataset.post("points", points=points))
    assert dataset.all_points() == points


def test_an_item_with_more_values_than_any_takes_is_refused_unparsed(create):
    dataset, vectors = create(), ",".join(['{"vector":[' + "0," * 999 + "0]}"] * 1_100)
    assert "over 1000000 values" in refused(dataset.post_text("points", f'{{"points":[{{"label":[{vectors}]}}]}}'))
    assert "over 1000000 values" in refused(dataset.post_text("neighbors", f'{{"filter":{{"a":[{vectors}]}}}}'))
    assert "line 1 column 24" in refused(dataset.post_text("points", f'{{"points":[{{"id":[[[0]]}},{vectors}]}}'), 400)
