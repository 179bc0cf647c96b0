import numpy as np
import pytest

from vicino import limits
from vicino.errors import InvalidError

SOME = [3, "4", "five", "007", 5_500, "nowhere", -1]
NAMES = set(map(str, SOME))
FILTERS = [
    ({"$id": 7}, lambda name, n: name == "7"),
    ({"$id": "7"}, lambda name, n: name == "7"),
    ({"$id": {"$eq": "five"}}, lambda name, n: name == "five"),
    ({"$id": {"$ne": 8}}, lambda name, n: name != "8"),
    ({"$id": {"$in": SOME}}, lambda name, n: name in NAMES),
    ({"$id": {"$nin": SOME}}, lambda name, n: name not in NAMES),
    ({"$id": {"$in": []}}, lambda name, n: False),
    ({"$id": {"$in": SOME, "$not": {"$eq": "3"}}}, lambda name, n: name in NAMES - {"3"}),
    ({"$or": [{"$id": {"$in": SOME}}, {"n": 1}]}, lambda name, n: name in NAMES or n == 1),
    ({"$not": {"$and": [{"$id": {"$nin": SOME}}, {"n": 1}]}}, lambda name, n: name in NAMES or n != 1),
]


def test_filters_on_ids_follow_upserts_patches_deletes_and_compaction(db):
    db.create("d", dim=1)
    stored = {}

    def write(ids, n):
        db.upsert("d", np.zeros((len(ids), 1)), ids=ids, metadata=[{"n": n}] * len(ids))
        for name in map(str, ids):
            stored.pop(name, None)
            stored[name] = n

    def patch(ids, n):
        db.patch("d", [{"id": each, "metadata": {"n": n}} for each in ids])
        stored.update(dict.fromkeys(map(str, ids), n))

    def delete(ids):
        db.delete("d", ids)
        for name in map(str, ids):
            del stored[name]

    for step in [
        lambda: None,
        lambda: write(range(8), 0),
        lambda: write(["five", "007", "8", -1], 1),
        lambda: write(["7", 4, "five"], 1),
        lambda: patch([3, 7, "007"], 2),
        lambda: delete([7, "3"]),
        lambda: (write([7], 0), write([7, 3], 1), delete([3])),
        lambda: write(range(1_000, 6_000), 0),
        # So many dead rows make the table compact itself, which renumbers the others.
        lambda: delete([0, *range(1_000, 5_500), *range(5_501, 6_000)]),
        lambda: (write([3, 8], 1), patch([5_500], 1)),
    ]:
        step()
        for conditions, passes in FILTERS:
            found = db.neighbors("d", [0], k=10_000, filter=conditions)["neighbors"]
            assert [str(each["id"]) for each in found] == [name for name, n in stored.items() if passes(name, n)]


def test_as_many_ids_as_a_filter_may_have_serve_reading_and_deleting(db):
    db.create("d")
    db.upsert("d", np.zeros((10, 1)), ids=[f"user-{row * 9_999}" for row in range(10)])
    conditions = {"$id": {"$in": [f"user-{2 * row}" for row in range(limits.MAX_FILTER_VALUES)]}}
    assert [point["id"] for point in db.get("d", filter=conditions)] == [f"user-{row * 19_998}" for row in range(5)]
    db.delete("d", filter=conditions)
    assert [point["id"] for point in db.get("d")] == [f"user-{row * 9_999}" for row in range(1, 10, 2)]


def test_what_is_no_id_or_has_no_meaning_for_ids_is_refused(db):
    db.create("d")
    db.upsert("d", np.zeros((2, 1)))
    for condition, cause in [
        (True, r"filter\.\$id: got .*; expected an id"),
        (1.5, "expected an id"),
        ({"$in": [1, None]}, r"filter\.\$id\.\$in: got .*; expected an id"),
        ({"$gt": 1}, "ids have no order"),
        ({"$exists": True}, "every point has an id"),
    ]:
        with pytest.raises(InvalidError, match=cause):
            db.neighbors("d", [0], filter={"$id": condition})
