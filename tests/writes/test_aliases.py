import numpy as np
import pytest

from tests.servers import ok, refused


@pytest.fixture
def pair(server, create):
    """Two datasets, of one point and of two. Aliases are removed afterwards, so that they can be dropped."""
    old, new = create(), create()
    old.add(np.eye(2)[:1])
    new.add(np.eye(2))
    yield old, new
    ours = [alias for alias, name in listed(server).items() if name in (old.name, new.name)]
    ok(server.http.post("/v1/aliases", json={"remove": ours}))


def listed(server):
    return ok(server.http.get("/v1/aliases"))["aliases"]


def put(server, alias, name):
    return server.http.put(f"/v1/aliases/{alias}", json={"dataset": name})


def test_an_alias_works_wherever_a_name_does(server, pair):
    old, new = pair
    ok(put(server, "live", old.name))
    live = server.dataset("live")
    assert (live.get()["name"], live.ids([0.0, 1.0])) == (old.name, [0])
    ok(put(server, "live", new.name))
    assert live.ids([0.0, 1.0]) == [1, 0]
    live.add([[5.0, 5.0]], id=["added"])
    live.patch([{"id": "added", "label": "x"}])
    live.change(metric="manhattan")
    assert (new.get("points/added")["label"], new.get()["metric"], old.get()["count"]) == ("x", "manhattan", 1)
    ok(server.http.delete("/v1/aliases/live"), 204)
    refused(server.http.get(live.path), 404)
    assert new.get()["count"] == 3


def test_only_a_real_change_raises_the_version(server, pair):
    old, new = pair
    first = ok(put(server, "live", old.name))
    assert first["aliases"]["live"] == old.name
    assert ok(put(server, "live", old.name)) == first == ok(server.http.post("/v1/aliases", json={}))
    assert ok(put(server, "live", new.name))["version"] == first["version"] + 1


def test_an_alias_given_as_the_dataset_is_resolved_before_the_change(server, pair):
    old, new = pair
    ok(server.http.post("/v1/aliases", json={"set": {"live": old.name, "next": new.name}}))
    ok(server.http.post("/v1/aliases", json={"set": {"live": "next", "before": "live"}, "remove": ["next"]}))
    aliases = listed(server)
    assert (aliases["live"], aliases["before"], aliases.get("next")) == (new.name, old.name, None)


def test_a_refused_change_changes_nothing(server, pair):
    old, new = pair
    ok(put(server, "live", old.name))
    before = ok(server.http.get("/v1/aliases"))
    for more, remove, status, cause in [
        ({"other": "nowhere"}, [], 404, "no dataset is named 'nowhere'"),
        ({old.name: new.name}, [], 409, "is the name of a dataset"),
        ({}, ["unknown"], 404, "no alias is named 'unknown'"),
        ({}, ["live"], 422, "both set and remove"),
        ({"../up": new.name}, [], 422, "set"),
    ]:
        response = server.http.post("/v1/aliases", json={"set": {"live": new.name} | more, "remove": remove})
        assert cause in refused(response, status)
    assert "alias" in refused(put(server, "two words", new.name))
    refused(server.http.delete(f"/v1/aliases/{old.name}"), 404)
    assert ok(server.http.get("/v1/aliases")) == before


def test_aliases_and_datasets_share_one_namespace(server, pair):
    old, _ = pair
    ok(put(server, "live", old.name))
    assert "an alias" in refused(server.http.post("/v1/datasets", json={"name": "live"}), 409)
    assert "is an alias" in refused(server.http.delete("/v1/datasets/live"), 409)
    assert "has the aliases ['live']" in refused(server.http.delete(old.path), 409)
