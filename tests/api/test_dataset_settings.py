import pytest

from tests.servers import ok, refused

DEFAULTS = {
    "dim": None,
    "metric": "euclidean",
    "scaler": "none",
    "refit": "auto",
    "missing": "reject",
    "defaults": {"k": 5, "weights": "uniform"},
    "count": 0,
    "status": "ready",
}
NAMED = [{"name": "a"}, {"name": "b"}]


def names(server):
    return [info["name"] for info in ok(server.http.get("/v1/datasets"))["datasets"]]


def test_a_dataset_is_created_listed_and_dropped(server):
    response = server.http.post("/v1/datasets", json={"name": "A.b-c_1"})
    assert ok(response, 201).items() >= DEFAULTS.items()
    assert ok(server.http.get(response.headers["location"]))["name"] == "A.b-c_1"
    assert "A.b-c_1" in names(server)
    assert names(server) == sorted(names(server))
    refused(server.http.post("/v1/datasets", json={"name": "A.b-c_1", "dim": 3}), 409)
    ok(server.http.delete(response.headers["location"]), 204)
    assert "A.b-c_1" not in names(server)
    for method in ("GET", "PATCH", "DELETE"):
        refused(server.http.request(method, response.headers["location"], json={}), 404)


def test_a_name_that_was_dropped_starts_afresh(server, create):
    first = server.create(metric="cosine")
    first.add([[1.0, 2.0]], label=["old"])
    first.drop()
    second = create(name=first.name)
    assert second.get().items() >= DEFAULTS.items()
    assert second.add([[1.0]], label=[1])["ids"] == [0]


@pytest.mark.parametrize("name", ["", ".", "..", "../up", "a/b", "a\\b", "-flag", "a b", "a\n", "é", "x" * 65])
def test_a_name_is_a_plain_word(server, name):
    assert "1 to 64 letters" in refused(server.http.post("/v1/datasets", json={"name": name}))


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"dim": 0}, "dim: got 0"),
        ({"dim": 16_385}, "dim: got 16385"),
        ({"dim": 2.0}, "dim: got 2.0"),
        ({"dtype": "int8"}, "dtype: got 'int8'; expected 'float32' or 'float64'"),
        ({"metric": "l2"}, "metric: got 'l2'; expected 'euclidean', "),
        ({"metric": "minkowski"}, "p: the minkowski metric needs"),
        ({"metric": "minkowski", "p": 0.5}, "p: got 0.5"),
        ({"p": 3}, "p: only the minkowski metric"),
        ({"metric": "dot", "index": {"kind": "kd_tree"}}, "index: kd_tree cannot search by dot"),
        ({"metric": "dot", "defaults": {"weights": "distance"}}, "defaults.weights: dot is not a distance"),
        ({"index": {"kind": "scann"}}, "index.kind: got 'scann'; expected 'auto', 'brute', "),
        ({"index": {"m": 8}}, "index.kind: is required"),
        ({"index": {"kind": "brute", "m": 8}}, "index.m: is not a known field"),
        ({"index": {"kind": "hnsw", "m": 1}}, "index.m: got 1"),
        ({"index": {"kind": "hnsw", "ef_search": 9, "target_recall": 0.9}}, "index: give ef_search or target_recall"),
        ({"features": []}, "features: got []"),
        ({"features": NAMED * 2}, "features: the name 'a' is used 2 times"),
        ({"features": NAMED, "dim": 3}, "dim: got 3, but there are 2 features"),
        ({"dim": 2, "feature_weights": [1]}, "feature_weights: got 1 weights for 2 features"),
        ({"feature_weights": [1, -1]}, "feature_weights[1]: got -1"),
        ({"dim": 2, "pca": 3}, "pca: got 3 components"),
        ({"dim": 5_000, "pca": 3}, "pca: takes up to 4096 features"),
    ],
)
def test_bad_settings_create_nothing(server, settings, start):
    assert refused(server.http.post("/v1/datasets", json={"name": "refused", **settings})).startswith(start)
    assert "refused" not in names(server)


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [
        ({"dim": 64}, "float64"),
        ({"dim": 65}, "float32"),
        ({"features": [{"name": f"f{at}"} for at in range(65)]}, "float64"),
    ],
)
def test_the_default_dtype_follows_the_shape(create, settings, dtype):
    assert create(**settings).get()["dtype"] == dtype


def test_a_change_keeps_what_it_does_not_name_and_null_restores_a_default(create):
    dataset = create(metric="minkowski", p=3, index={"kind": "hnsw", "m": 8}, defaults={"k": 9})
    info = dataset.change(defaults={"weights": "distance"})
    assert (info["p"], info["index"]["m"], info["defaults"]) == (3, 8, {"k": 9, "weights": "distance"})
    info = dataset.change(metric="cosine", index={"kind": "hnsw", "ef_search": 100})
    assert (info["p"], info["index"]["m"], info["index"]["ef_search"]) == (None, 16, 100)
    assert dataset.change(metric=None, defaults=None).items() >= DEFAULTS.items()


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"dim": 3}, "dim cannot change"),
        ({"dtype": "float32"}, "dtype cannot change"),
        ({"features": NAMED}, "features cannot change"),
        ({"name": "other"}, "name cannot change"),
        ({"metric": "dot"}, "index: kd_tree cannot search by dot"),
        ({"scaler": "standard", "feature_weights": [1, 1, 1]}, "feature_weights: got 3 weights for 2 features"),
        ({"index": {"kind": "hnsw", "m": "8"}}, "index.m: got '8'"),
    ],
)
def test_a_bad_change_changes_nothing(server, create, change, start):
    dataset = create(dim=2, index={"kind": "kd_tree"})
    before = dataset.get()
    assert refused(server.http.patch(dataset.path, json=change)).startswith(start)
    assert dataset.get() == before


@pytest.mark.parametrize("wait", ["-1", "3601", "nan", "inf", "soon"])
def test_the_wait_has_bounds(server, create, wait):
    assert refused(server.http.post(f"{create().path}/build", params={"wait": wait})).startswith("wait: got")
