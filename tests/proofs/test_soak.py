"""Reads and churn at a fixed pace, beside large metadata, readers that stall and many idle datasets.

Memory, disk, descriptors and idle CPU level off, and the graph stays as good as a fresh one.
"""

import socket
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests import oracle
from tests.proofs.forms import LONG, report
from tests.servers import eventually, ok

# A round replaces the oldest points with fresh ids, patches some, and asks some queries.
POINTS, ROUNDS, ROUND_SECONDS, CHURN, CHECKS = (20_000, 900, 0.25, 60, 3) if LONG else (2_000, 120, 0.1, 100, 1)
DIM, QUERIES_A_ROUND = 48, 12 if LONG else 4
# So low that the walk makes mistakes, and a worn graph would make more.
INDEX = {"kind": "hnsw", "ef_search": 12}
IDLE_DATASETS, IDLE_SECONDS = (1_000, 5) if LONG else (40, 1)
# A page of these is more than a socket's buffers take, so a reply that is not read stays in the server.
LARGE_POINTS, LARGE_TEXT, LARGE_PATCHES = 160, "x" * 50_000, 10
ROUNDS_PER_STALLED_READER, STALL_SECONDS = 10, 1


def disk_bytes(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def load(dataset, points, ids):
    dataset.add(points[ids], id=ids, label=ids % 5, metadata=[{"group": int(number % 10)} for number in ids])


def cpu_seconds(process):
    return sum(process.cpu_times()[:4])


def idle_cores(server, process):
    """The least of a few looks, since a vacuum or the end of a build may fall into one."""
    eventually(lambda: all(info["status"] == "ready" for info in ok(server.http.get("/v1/datasets"))["datasets"]), 180)
    shares = []
    for _ in range(3 if LONG else 1):
        before = cpu_seconds(process)
        time.sleep(IDLE_SECONDS)
        shares.append((cpu_seconds(process) - before) / IDLE_SECONDS)
    return round(min(shares), 3)


def add_idle_datasets(server):
    for number in range(IDLE_DATASETS):
        dataset = server.create(index=INDEX if number % 10 == 0 else {"kind": "auto"})
        dataset.add(oracle.clustered(20, 4, seed=number))


def stalled_reader(server, dataset):
    reader = socket.socket()
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    reader.connect(("127.0.0.1", server.port))
    reader.sendall(f"GET {dataset.path}/points?limit={LARGE_POINTS} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return reader


def churn(dataset, points, live, queries, number, random):
    load(dataset, points, live[-CHURN:])
    assert dataset.delete(live[:CHURN] - CHURN)["count"] == POINTS
    dataset.patch([{"id": int(point_id), "target": number} for point_id in random.choice(live, 10, replace=False)])
    for query in queries[random.integers(len(queries), size=QUERIES_A_ROUND // 2)]:
        assert min(dataset.ids(query, k=10)) >= live[0]
        assert {point_id % 10 for point_id in dataset.ids(query, k=10, filter={"group": number % 10})} == {number % 10}


def recalls_beside_fresh(server, points, queries, live, found):
    fresh = server.create(index=INDEX)
    load(fresh, points, live)
    fresh.build()
    truth = live[np.vstack([oracle.nearest(some, points[live], 10)[0] for some in np.split(queries, 10)])]
    worn = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
    recalls = worn, oracle.recall(fresh.batch("neighbors", queries, k=10), truth)
    fresh.drop()
    return recalls


@pytest.mark.parametrize("flaky_database", ["sqlite"], indirect=True)
def test_memory_disk_descriptors_and_recall_hold_under_churn(forked_server):
    server, points = forked_server, oracle.clustered(POINTS + ROUNDS * CHURN, DIM, latent=16)
    server.env = {"VICINO_STALL_SECONDS": str(STALL_SECONDS), "VICINO_MAX_DATASETS": "2000"}
    queries, random = oracle.clustered(1000, DIM, seed=1, latent=16), np.random.default_rng(0)
    process = psutil.Process(server.start().process.pid)
    idle = {"with no datasets": idle_cores(server, process)}
    add_idle_datasets(server)
    dataset, large = server.create(index=INDEX), server.create()
    # Among so many small points, the large ones' patches would take long to count for much as rows.
    large.add(points[:POINTS, :2])
    large.patch([{"id": point_id, "metadata": {"text": LARGE_TEXT}} for point_id in range(LARGE_POINTS)])
    load(dataset, points, np.arange(POINTS))
    dataset.build()

    resident, sizes, checks, readers, started = [], [], [], [], time.monotonic()
    for number in range(1, ROUNDS + 1):
        due, live = time.monotonic() + ROUND_SECONDS, np.arange(POINTS) + number * CHURN
        churn(dataset, points, live, queries, number, random)
        patched = random.choice(LARGE_POINTS, LARGE_PATCHES, replace=False).tolist()
        large.patch([{"id": point_id, "metadata": {"round": number}} for point_id in patched])
        if number % ROUNDS_PER_STALLED_READER == 0:
            readers.append(stalled_reader(server, large))
        resident.append(process.memory_info().rss / 1e6)
        if number % (ROUNDS // 30) == 0:
            sizes.append((disk_bytes(server.data_dir) / 1e6, process.num_fds()))
        if number % (ROUNDS // CHECKS) == 0:
            checks.append((live, oracle.ids_of(dataset.batch("neighbors", queries, k=10))))
            assert server.http.get("/metrics").is_success
        time.sleep(max(0, due - time.monotonic()))
    seconds = time.monotonic() - started
    idle["at the end"] = idle_cores(server, process)
    for reader in readers:
        reader.close()

    recalls = [recalls_beside_fresh(server, points, queries, live, found) for live, found in checks]
    # Memory climbs by about 50 MB between trims of the heap. A median would depend on where in a third the trims fell,
    # so the tops of those climbs are compared.
    memory = np.percentile(np.split(np.array(resident), 3), 90, axis=1)
    disk, descriptors = np.array([np.median(third, axis=0) for third in np.split(np.array(sizes), 3)]).T
    counts = {
        "seconds of churn": round(seconds),
        "points replaced": ROUNDS * CHURN,
        "MB of metadata patched": ROUNDS * LARGE_PATCHES * len(LARGE_TEXT) // 10**6,
        "stalled readers": len(readers),
        "queries": ROUNDS * QUERIES_A_ROUND,
        "MB of memory by thirds": memory.round(1).tolist(),
        "MB of disk by thirds": disk.round(1).tolist(),
        "descriptors by thirds": descriptors.tolist(),
        "idle cores": idle,
        "recall, churned and fresh": np.round(recalls, 4).tolist(),
    }
    report("soak", counts)
    # A forked server holds about 80 MB of libraries that it does not use here, so this is 8% of the rest.
    assert memory[2] <= 1.06 * memory[1], counts
    assert disk[2] <= 1.3 * disk[1], counts
    assert descriptors[2] <= descriptors[1] + 5, counts
    assert all(fresh - 0.01 <= worn and fresh < 1 for worn, fresh in recalls), counts
    # CPU time comes in hundredths of a second, so the quick form's one second cannot tell.
    assert not LONG or idle["at the end"] <= 1.5 * idle["with no datasets"] + 0.005, counts
