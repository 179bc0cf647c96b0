import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import vicino
from tests.postgres import postgres, shared_cluster
from tests.servers import eventually
from vicino.errors import InvalidError

__all__ = ["postgres", "shared_cluster"]
FAR = "2999-01-01T00:00:00Z"


def soon(seconds):
    return datetime.now(timezone(timedelta(hours=-7))) + timedelta(seconds=seconds)


def test_points_go_when_their_time_comes_unless_it_was_put_off(db):
    db.create("d")
    db.upsert("d", [[0], [1], [2], [3], [4]], expires_at=[FAR, FAR, None, FAR, FAR])
    due = soon(1)

    db.patch("d", [{"id": 0, "expires_at": due.isoformat()}, {"id": 3, "expires_at": None}, {"id": 4, "label": "a"}])

    eventually(lambda: db.describe("d").count == 4)
    assert datetime.now(UTC) >= due
    assert {point["id"]: point.get("expires_at") for point in db.get("d")} == {1: FAR, 2: None, 3: None, 4: FAR}


def test_a_ttl_is_given_to_the_points_that_are_written_while_it_is_set(db):
    db.create("d", text={"weighting": "bm25"}, ttl_seconds=3_600)
    db.upsert("d", ["an hour", "far"], expires_at=[None, FAR])
    db.change("d", ttl_seconds=0.01)
    db.upsert("d", ["at once"])
    db.change("d", ttl_seconds=None)
    db.upsert("d", ["never"])

    eventually(lambda: db.describe("d").count == 3)
    hour, far, never = db.get("d")
    assert datetime.fromisoformat(hour["expires_at"]).timestamp() == pytest.approx(time.time() + 3_600, abs=120)
    assert (far["expires_at"], never) == (FAR, {"id": 3, "text": "never"})


def test_what_expired_while_nothing_ran_goes_after_the_start(tmp_path):
    with vicino.open(tmp_path) as db:
        db.create("d")
        db.upsert("d", [[0], [1]], expires_at=["2001-01-01t00:00:00z", FAR])
    with vicino.open(tmp_path) as db:
        eventually(lambda: db.get("d") == [{"id": 1, "vector": [1], "expires_at": FAR}])


def test_an_expiry_that_is_no_time_is_refused(db):
    db.create("d")

    with pytest.raises(InvalidError, match=r"points\[1\].expires_at: got .tomorrow.; expected an ISO"):
        db.upsert("d", [[0], [1]], expires_at=[FAR, "tomorrow"])
    assert db.describe("d").count == 0


def test_a_point_outlives_the_replica_that_wrote_it_only_until_its_time(postgres, launch, tmp_path):
    url = postgres.new_database()
    server = launch("--workers", 2, "--database-url", url)
    with vicino.open(tmp_path / "replica", database_url=url) as replica:
        replica.create("d")
        version = replica.upsert("d", [[0], [1]], expires_at=[soon(1), FAR]).version
    dataset = server.dataset("d")

    eventually(lambda: dataset.ids([0.0], min_version=version) == [1])
    assert dataset.get()["version"] == version + 1
