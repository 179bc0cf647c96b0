import numpy as np
import pytest

from tests.servers import b64, ok, refused

LARGE_ID = 2637283987631399372


def test_upsert_replaces_and_insert_refuses(create):
    dataset = create()
    first = dataset.add([[1, 1], [2, 2]], id=["a", "b"], label=["x", "y"], metadata=[{"k": 1}, None])
    second = dataset.add([[3, 3]], id=["a"])
    assert (second["count"], second["version"] > first["version"]) == (2, True)
    batch = [{"id": "c", "vector": [0, 0]}, {"id": "b", "vector": [0, 0]}]
    assert "points[1].id" in refused(dataset.post("points", points=batch, mode="insert"), 409)
    assert dataset.all_points() == [{"id": "b", "label": "y", "vector": [2, 2]}, {"id": "a", "vector": [3, 3]}]


def test_ids_come_back_as_written(create):
    dataset, ids = create(), [LARGE_ID, LARGE_ID + 1, -(2**63), "7", "007", "a/b c?", "é"]
    assert dataset.add(np.arange(7)[:, None], id=ids)["ids"] == ids
    assert dataset.ids([0], k=9) == ids
    assert [point["id"] for point in dataset.call("points/get", ids=[7, "absent", "a/b c?"])["points"]] == [
        "7",
        "a/b c?",
    ]
    assert dataset.get(f"points/{LARGE_ID + 1}")["vector"] == [1]
    assert dataset.get("points/a%2Fb%20c%3F")["vector"] == [5]
    refused(dataset.http.get(f"{dataset.path}/points/07"), 404)


def test_the_id_counter_stays_above_every_id_ever_used(create):
    dataset = create()
    assert dataset.add([[0], [0], [0]], id=[None, "41", None])["ids"] == [42, "41", 43]
    dataset.delete([41, 42, 43])
    assert dataset.add([[0]])["ids"] == [44]
    dataset.add([[0]], id=[2**63 - 1])
    assert "no ids are left" in refused(dataset.post("points", points=[{"vector": [0]}]))


@pytest.mark.parametrize(
    "point",
    [
        *(f'"vector": [1, {value}]' for value in ("NaN", "Infinity", '"NaN"', "true", "null", "1.79e308")),
        *(f'"vector": "{b64(vector)}"' for vector in (np.float32([1, np.nan]), [1, np.inf], [1, 1.79e308], [1])),
        '"vector": [1, 2, 3]',
        '"vector": "not base64"',
        '"vector": "AAAA"',
        '"label": "x"',
        *(
            f'"vector": [1, 2], {field}'
            for field in (
                *(f'"id": {value}' for value in ('"5"', '""', "1.5", "true", 2**63)),
                *(f'"label": {value}' for value in ("1", "true", "0.5")),
                '"target": NaN',
                '"metadata": {"a": NaN}',
                '"metadata": {"a": 123456789012345678901234567890}',
                '"metadata": ' + '{"a":' * 17 + "1" + "}" * 17,
                '"features": {"a": 1}',
                '"colour": 1',
            )
        ),
    ],
)
def test_a_bad_point_is_named_and_nothing_is_stored(create, point):
    dataset = create()
    good = '{"id": 5, "vector": [1, 2], "label": "x"}, {"vector": [3, 4]}'
    assert "points[2]" in refused(dataset.post_text("points", f'{{"points": [{good}, {{{point}}}]}}'))
    assert (dataset.get()["count"], dataset.get()["dim"]) == (0, None)


@pytest.mark.parametrize(
    "field",
    ['"metadata": ' + '{"a":' * 300 + "1" + "}" * 300, r'"metadata": {"a": "\ud800"}', r'"id": "\udc00"'],
    ids=["deep", "surrogate in metadata", "surrogate in id"],
)
def test_reads_still_work_after_unstorable_json(create, field):
    dataset = create()
    dataset.add([[1]])
    refused(dataset.post_text("points", f'{{"points": [{{"vector": [2], {field}}}]}}'))
    assert dataset.all_points() == [{"id": 0, "vector": [1]}]


@pytest.mark.parametrize("settings", [{"metric": "cosine"}, {"scaler": "standard", "pca": 1}, {"dtype": "float32"}])
def test_points_read_back_as_written(create, settings):
    dataset = create(**settings)
    vectors = [[1, 2, 3, 4], b64(np.float32([0.5, 0, 0, 0])), b64([0, 0, 0, 0.1])]
    dataset.call("points", points=[{"vector": vector} for vector in vectors])
    assert [point["vector"] for point in dataset.all_points()] == [[1, 2, 3, 4], [0.5, 0, 0, 0], [0, 0, 0, 0.1]]


def test_labels_are_of_one_type_while_any_remain(create):
    dataset = create()
    dataset.add([[0], [1], [2]], label=[10, 9, None])
    assert dataset.get()["classes"] == [9, 10]
    assert "integers" in refused(dataset.http.patch(f"{dataset.path}/points/0", json={"label": "ten"}))
    dataset.patch([{"id": 0, "label": True}, {"id": 1, "label": False}])
    assert dataset.get()["classes"] == [False, True]


def test_a_patch_merges_and_keeps_the_write_order(create):
    dataset = create()
    dataset.add(
        [[0], [0]], label=["x", "y"], target=[1, 2], metadata=[{"a": {"b": 1, "c": 2}, "l": [1], "d": 3}, {"a": 1}]
    )
    change = {"target": None, "metadata": {"a": {"b": None, "e": {"f": None}}, "l": [2], "d": None}}
    ok(dataset.http.patch(f"{dataset.path}/points/0", json=change))
    dataset.patch([{"id": "1", "metadata": None}])
    partly_unknown = {"points": [{"id": 0, "label": "z"}, {"id": 9, "label": "z"}]}
    assert "points[1]" in refused(dataset.http.patch(f"{dataset.path}/points", json=partly_unknown), 404)
    assert dataset.all_points() == [
        {"id": 0, "label": "x", "vector": [0], "metadata": {"a": {"c": 2, "e": {}}, "l": [2]}},
        {"id": 1, "label": "y", "target": 2, "vector": [0]},
    ]


def test_deletes_do_not_shift_pages(create):
    dataset, odd = create(), {"odd": True}
    dataset.add(np.zeros((10, 1)), metadata=[{"odd": bool(n % 2)} for n in range(10)])
    first = dataset.call("points/get", filter=odd, limit=2)
    assert dataset.delete([1, 5, "5", 77])["deleted"] == 2
    second = dataset.call("points/get", filter=odd, limit=2, cursor=first["next"])
    assert [point["id"] for point in first["points"] + second["points"]] == [1, 3, 7, 9]
    assert (first["total"], second["total"], second["next"]) == (5, 3, None)
    refused(dataset.post("points/delete", filter={}))
    assert dataset.call("points/delete", filter=odd)["count"] == 5
    assert dataset.ids([0], k=10) == [0, 2, 4, 6, 8]
