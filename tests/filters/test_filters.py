import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.files.files import send
from tests.proofs.forms import SEEDED
from tests.servers import ok, refused

NUMBERS = [
    0,
    1,
    2,
    -1,
    1.0,
    1.5,
    -0.0,
    -2.5,
    2**53,
    2**53 + 1,
    2.0**53,
    2.0**53 + 2,
    2**63 - 1,
    -(2**63),
    2.0**63,
    1e300,
]
WORDS = [
    "",
    "a",
    "a\0",
    "ab",
    "B",
    "1",
    "é",
    "\uffff",
    "😀",
    "2024-01-05",
    "2024-01-05T10:00:01",
    "2024-01-05T10:00:02",
    "2024-01-05 11:00:01+01:00",
    "2024-01-05 10:00:01.000000001",
    "2024-01-05T25:00",
]
INSTANTS = {word: pd.to_datetime(word, utc=True) for word in WORDS if word.count(":") > 1}
SCALARS = [*NUMBERS, *WORDS, True, False, None]
KEYS = ["a", "b", "a.b"]
PATHS = ["a", "b", "a.b", "a.a", "b.a.b", "a.b.a", "number", "word", "nowhere", "$label", "$target"]
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def reached(value, steps):
    """The values at a path, where a key may stand for several steps."""
    if not steps:
        return [value]
    if isinstance(value, list):
        return [found for element in value for found in reached(element, steps)]
    if not isinstance(value, dict):
        return []
    keys = [(".".join(steps[:used]), steps[used:]) for used in range(1, len(steps) + 1)]
    return [found for key, rest in keys if key in value for found in reached(value[key], rest)]


def flat(values):
    return [each for value in values for each in (flat(value) if isinstance(value, list) else [value])]


def kind(value):
    return float if type(value) is int else type(value)


def comparable(*pair):
    return [INSTANTS[word] for word in pair] if all(word in INSTANTS for word in pair) else pair


def holds(values, name, operand):
    if name == "$exists":
        return bool(values) == operand
    if name == "$not":
        return not all_hold(values, operand)
    if name in ("$ne", "$nin"):
        return not holds(values, {"$ne": "$eq", "$nin": "$in"}[name], operand)
    if name == "$in":
        return any(holds(values, "$eq", option) for option in operand)
    compare = ORDERINGS.get(name, operator.eq)
    return any(kind(value) is kind(operand) and compare(*comparable(value, operand)) for value in flat(values))


def all_hold(values, condition):
    operators = condition if isinstance(condition, dict) else {"$eq": condition}
    return all(holds(values, name, operand) for name, operand in operators.items())


def passes(point, conditions):
    def clause(key, value):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(passes(point, part) for part in value)
        if key == "$not":
            return not passes(point, value)
        if key in ("$label", "$target"):
            return all_hold([point[key[1:]]] if key[1:] in point else [], value)
        return all_hold(reached(point.get("metadata", {}), key.split(".")), value)

    return all(clause(key, value) for key, value in conditions.items())


def merged(parts):
    return {key: value for part in parts for key, value in part.items()}


def entry(keys, values):
    return st.builds(lambda key, value: {key: value}, st.sampled_from(list(keys)), values)


def some(entries):
    return st.lists(entries, min_size=1, max_size=2).map(merged)


scalars = st.sampled_from(SCALARS)
comparisons = some(
    entry(["$eq", "$ne"], scalars)
    | entry(ORDERINGS, st.sampled_from(NUMBERS + WORDS))
    | entry(["$in", "$nin"], st.lists(scalars, max_size=3) | st.permutations(SCALARS).map(lambda all_of: all_of[:24]))
    | entry(["$exists"], st.booleans())
)
filters = st.recursive(
    some(entry(PATHS, scalars | comparisons | entry(["$not"], scalars | comparisons))),
    lambda inner: some(entry(["$and", "$or"], st.lists(inner, max_size=3)) | entry(["$not"], inner) | inner),
    max_leaves=4,
)


def one_of(random, options):
    return options[random.integers(len(options))]


def any_value(random, depth=0):
    shape = random.random() if depth < 3 else 0
    if shape < 0.5:
        return one_of(random, SCALARS)
    if shape < 0.7:
        return [any_value(random, depth + 1) for _ in range(random.integers(4))]
    return {key: any_value(random, depth + 1) for key in KEYS if random.random() < 0.6}


def any_attributes(random):
    """`number` and `word` are in every point and of one type, which is the form that columns have a short cut for."""
    metadata = {key: any_value(random) for key in KEYS if random.random() < 0.7}
    return {
        "metadata": metadata | {"number": int(random.integers(-3, 12)), "word": one_of(random, WORDS)},
        "label": one_of(random, [None, *WORDS]),
        "target": one_of(random, [None, 0, 1, 1.5, 2.0**53]),
    }


def assert_agrees(dataset, points, conditions):
    wanted = [point["id"] for point in points if passes(point, conditions)]
    # Equal distances come in write order, as the points do.
    assert dataset.ids([0.0], k=10_000, filter=conditions) == wanted, conditions


def test_filters_agree_with_plain_python_through_patches_deletes_and_compaction(create):
    dataset, random, asked = create(), np.random.default_rng(0), []

    def write(ids):
        dataset.call("points", points=[{"id": each, "vector": [0], **any_attributes(random)} for each in ids])

    def patch(share):
        ids = [point["id"] for point in dataset.all_points() if random.random() < share]
        dataset.patch([{"id": each, **any_attributes(random)} for each in reversed(ids)])

    def compact():
        write(range(1_000, 6_000))
        assert dataset.ids([0.0], filter={"nowhere": 1, "a": 1, "word": "a"}) == []
        dataset.delete(range(1_000, 6_000))

    stages = [
        lambda: write(range(150)),
        lambda: patch(0.3),
        lambda: (dataset.delete(range(0, 150, 7)), write(range(140, 170)), patch(0.02)),
        compact,
        lambda: (patch(0.2), write([3])),
    ]
    for number, stage in enumerate(stages):
        stage()
        points = dataset.all_points()
        # These have masks already, which must have followed the change.
        for conditions in asked[-40:]:
            assert_agrees(dataset, points, conditions)

        @seed(number)
        @settings(SEEDED, max_examples=80)
        @given(filters)
        def check(points, conditions):
            asked.append(conditions)
            assert_agrees(dataset, points, conditions)

        check(points)


@pytest.mark.parametrize("name", [*ORDERINGS, "$eq", "$ne"])
def test_every_value_compares_rightly_with_every_other(create, name):
    dataset = create()
    dataset.add(np.zeros((len(SCALARS), 1)), metadata=[{"a": value} for value in SCALARS])
    points, bounds = dataset.all_points(), [*NUMBERS, *WORDS, 2**53 + 3, -(2**53) - 1, -1e300]
    queries = [{"vector": [0], "filter": {"a": {name: bound}}} for bound in bounds]
    for query, result in zip(queries, dataset.call("neighbors/batch", queries=queries, k=99)["results"], strict=True):
        wanted = [point["id"] for point in points if passes(point, query["filter"])]
        assert [found["id"] for found in result["neighbors"]] == wanted, query


def test_reading_and_deleting_take_the_same_filters(create):
    dataset = create()
    dataset.add(
        np.zeros((30, 1)), metadata=[{"n": row} for row in range(30)], label=[row % 2 == 0 for row in range(30)]
    )
    conditions = {"n": {"$in": list(range(5, 16))}, "$label": True}
    assert [point["id"] for point in dataset.call("points/get", filter=conditions)["points"]] == [6, 8, 10, 12, 14]
    assert dataset.call("points/delete", filter=conditions)["deleted"] == 5
    assert dataset.call("points/get", filter=conditions)["total"] == 0


json_values = st.recursive(
    scalars | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from([*PATHS, *ORDERINGS, "$and", "$or", "$not", "$in", "$nin", "$eq", "$exists", "$", "", "."])
            | st.text(max_size=3),
            inner,
            max_size=3,
        )
    ),
    max_leaves=8,
)


def test_any_json_as_a_filter_is_answered_rightly_or_refused(create):
    dataset, random = create(), np.random.default_rng(1)
    dataset.call("points", points=[{"vector": [0], **any_attributes(random)} for _ in range(40)])
    points = dataset.all_points()

    @settings(SEEDED, max_examples=300)
    @given(json_values | entry(PATHS, json_values))
    def check(conditions):
        response = dataset.post("neighbors", vector=[0], filter=conditions)
        if response.status_code == 200:
            assert_agrees(dataset, points, conditions or {})
        else:
            assert refused(response).startswith("filter")

    check()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": {"$regex": "x"}}', "filter.a.$regex"),
        ('{"a": {"b": 1}}', "a nested field is written as a.b"),
        ('{"a": [1, 2]}', "use $in"),
        ('{"a": {"$gt": true}}', "a number or a string"),
        ('{"a": {"$in": 3}}', "a list of values"),
        ('{"$or": {"a": 1}}', "a list of filters"),
        ('{"a": NaN}', "finite"),
        ('{"a": 1e999}', "finite"),
        ('{"a": 9223372036854775808}', "64 bits"),
        ('{"a": {"$lt": 1' + "0" * 400 + "}}", "64 bits"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"$not": ' * 17 + "{}" + "}" * 17, "nested more than 16"),
        ('{"$or": [' + '{"a": 1},' * 256 + "{}]}", "more than 256 conditions"),
        ('{"a": {"$in": [' + "1," * 50_000 + "1]}}", "more than 50000 values"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_filter_names_its_fault(server, text, cause):
    iris = server.dataset("iris")
    iris.call("neighbors", id=0, filter={"a": None})
    assert cause in refused(iris.post_text("neighbors", f'{{"id": 0, "filter": {text}}}'))


def test_date_times_compare_as_instants_however_they_are_written(create):
    dataset = create()
    times = ["2024-03-05 09:00:00", "2024-03-05 18:00:00", "2024-03-05T13:00+02", "9999-12-31T23:59:59.5Z", "unknown"]
    rows = "".join(f"{row},{time},{row}\n" for row, time in enumerate(times, 1))
    ok(send(dataset, "id,when,x\n" + rows, metadata="when"))
    for condition, ids in [
        ({"$gte": "2024-03-05T12:00:00"}, [2, 4, 5]),
        ({"$lt": "2024-03-05T06:00:00.000000001-0500"}, [1, 3]),
        ({"$in": ["2024-03-05T11:00:00.000Z", "unknown"]}, [3, 5]),
        ({"$gt": "9999-12-31 23:59:59"}, [4, 5]),
        ({"$lt": "2024-03-06"}, [1, 2, 3]),
    ]:
        assert dataset.ids([0], k=9, filter={"when": condition}) == ids
