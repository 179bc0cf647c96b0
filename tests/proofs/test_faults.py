"""A full disk, a failed write, damaged segments and killed builds."""

import os
import resource
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests import oracle
from tests.conftest import needs
from tests.proofs.watching import (
    QUICK_INDEX,
    assert_exact,
    build_processes,
    once,
    segment_files,
    segments_of,
)
from tests.servers import b64, eventually, ok, refused

POINTS, QUERIES = oracle.clustered(9000, 64), oracle.clustered(10, 64, seed=1)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], capture_output=True)
    needs(mounting.returncode == 0, "a tmpfs that this user may mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving=0):
    with (disk / "ballast").open("ab", buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(1 << 16))
        ballast.truncate(ballast.tell() - leaving)


def large_write(dataset):
    return dataset.post("points", points=[{"id": at, "vector": b64(vector)} for at, vector in enumerate(-POINTS)])


def assert_holds(dataset, points):
    np.testing.assert_array_equal([point["vector"] for point in dataset.all_points()], points)
    assert_exact(dataset, points, QUERIES)


def test_a_full_disk_refuses_writes_and_nothing_else(small_disk, launch):
    server = launch(data_dir=small_disk)
    dataset = server.create(index={"kind": "kd_tree"})
    dataset.add(POINTS[:1000])
    before = dataset.build()
    fill(small_disk)

    assert "full" in refused(large_write(dataset), 507)
    # The log's own spare room may take a few more commits.
    filler = iter(range(10_000))
    refusal = eventually(
        lambda: (reply := server.http.post("/v1/datasets", json={"name": f"d{next(filler)}"})).is_error and reply
    )
    refused(refusal, 507)
    version = dataset.get()["version"]
    refused(dataset.post("points/delete", ids=list(range(1000))), 507)
    refused(server.http.patch(f"{dataset.path}/points", json={"points": [{"id": 1, "label": "a"}]}), 507)
    refused(server.http.patch(dataset.path, json={"metric": "cosine"}), 507)
    assert dataset.get() == before | {"version": version}
    assert_holds(dataset, POINTS[:1000])
    for path in ("/readyz", "/metrics", "/v1/datasets", f"{dataset.path}/stats"):
        assert server.http.get(path).status_code == 200

    (small_disk / "ballast").unlink()
    dataset.add(POINTS[1000:4000])
    dataset.build()

    fill(small_disk, leaving=500_000)
    failed = dataset.change(index={"kind": "ball_tree"})
    assert (failed["status"], failed["index_in_use"]["kind"]) == ("failed", "kd_tree")
    assert "No space left" in failed["error"]
    assert len(segment_files(server)) == 1
    fill(small_disk)
    assert dataset.get()["status"] == "failed"
    assert_exact(dataset, POINTS[:4000], QUERIES)
    (small_disk / "ballast").unlink()
    assert dataset.build()["index_in_use"]["kind"] == "ball_tree"

    server.kill()
    server.start()
    assert_holds(dataset, POINTS[:4000])
    assert "Traceback" not in server.log.read_text()


def test_a_failed_write_changes_nothing_and_a_failed_extension_keeps_the_graph(launch):
    server = launch()
    dataset, process = server.create(index=QUICK_INDEX), psutil.Process(server.process.pid)
    dataset.add(POINTS[:3000])
    before, files = dataset.build(), segment_files(server)
    process.rlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    refusal = large_write(dataset)
    refused(refusal, 503)
    assert "retry-after" in refusal.headers
    assert dataset.get() == before
    assert_holds(dataset, POINTS[:3000])

    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    dataset.add(POINTS[3000:3100])
    process.rlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    assert "File too large" in dataset.call("build")["error"]
    assert segment_files(server) == files
    assert dataset.neighbors(QUERIES[0])["search"]["strategy"] == "hnsw"

    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert segments_of(dataset.build()) == [("hnsw", 3100, 0)]
    assert_holds(dataset, POINTS[:3100])


def test_a_stored_dataset_that_cannot_be_read_back_is_not_called_missing(launch):
    server = launch()
    caches = server.data_dir / "cache"
    shutil.rmtree(caches, ignore_errors=True)
    caches.touch()
    assert "are stored" in refused(server.http.post("/v1/datasets", json={"name": "made"}), 503)
    caches.unlink()
    eventually(lambda: server.http.get("/v1/datasets/made").status_code == 200)

    shutil.rmtree(caches, ignore_errors=True)
    caches.touch()
    assert ok(server.http.post("/v1/datasets/imported/import?format=csv", content="a\n1\n2"))["count"] == 2
    caches.unlink()
    assert eventually(lambda: server.http.get("/v1/datasets/imported").json().get("count")) == 2


def alter(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\x55" * 4096)


DAMAGES = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "altered": alter,
    "missing": os.unlink,
    "unlisted": lambda path: (path.with_name("manifest").write_text("{}"), path.unlink()),
}


def test_damaged_segments_are_rebuilt_while_serving_and_at_start(launch):
    server, datasets, folders = launch(), {}, {}
    for name in [*DAMAGES, "sound"]:
        datasets[name], known = server.create(name, index=QUICK_INDEX), set(segment_files(server))
        datasets[name].add(POINTS[:1000])
        datasets[name].build()
        [folders[name]] = {path.parent for path in set(segment_files(server)) - known}

    def files():
        return {name: sorted(folder.glob("segment-*")) for name, folder in folders.items()}

    for stopped in (False, True):
        before = files()
        if stopped:
            server.stop()
        for name, damage in DAMAGES.items():
            damage(*before[name])
        if stopped:
            server.start()
            for dataset in datasets.values():
                assert_exact(dataset, POINTS[:1000], QUERIES)
        for name in DAMAGES:
            eventually(lambda name=name, old=before[name]: len(new := files()[name]) == 1 and new != old)
        for dataset in datasets.values():
            assert segments_of(once(dataset, "ready")) == [("hnsw", 1000, 0)]
            assert_holds(dataset, POINTS[:1000])
        assert files()["sound"] == before["sound"]
    assert "checksum is wrong" in server.log.read_text()


def test_a_killed_build_is_retried_and_repeated_failure_is_shown(launch):
    server = launch()
    dataset = server.create(index={"kind": "brute"})
    dataset.add(POINTS[:6000])
    dataset.build()
    # A quicker build would run on a thread, and leave no process to kill.
    index = {"kind": "hnsw", "ef_construction": 1000}
    ok(server.http.patch(dataset.path, params={"wait": 0}, json={"index": index}), 202)

    def kill_builds_until_failed():
        for process in build_processes(server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return dataset.get()["status"] == "failed"

    eventually(kill_builds_until_failed)
    assert "killed" in dataset.get()["error"]
    assert f'dataset="{dataset.name}",status="failed"}} 1.0' in server.http.get("/metrics").text
    assert_exact(dataset, POINTS[:6000], QUERIES)
    dataset.add(POINTS[6000:6100])
    assert dataset.get()["status"] == "failed"

    eventually(lambda: not build_processes(server))
    assert ok(server.http.post(f"{dataset.path}/build", params={"wait": 0}), 202)["status"] == "building"
    eventually(lambda: build_processes(server))[0].kill()
    assert segments_of(once(dataset, "ready")) == [("hnsw", 6100, 0)]
    assert_exact(dataset, POINTS[:6100], QUERIES)
