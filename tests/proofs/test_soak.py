"""Reads and churn at a fixed pace: memory and disk level off, and the graph stays as good as a fresh one."""

import time
from contextlib import suppress

import numpy as np
import psutil

from tests import oracle
from tests.proofs.forms import LONG, report

# A round replaces the oldest points with fresh ids, patches some, and asks some queries.
POINTS, ROUNDS, ROUND_SECONDS, CHURN, CHECKS = (20_000, 1200, 0.5, 60, 5) if LONG else (2_000, 120, 0.1, 100, 1)
DIM, QUERIES_A_ROUND = 48, 12 if LONG else 4
# So low that the walk makes mistakes, and a worn graph would make more.
INDEX = {"kind": "hnsw", "ef_search": 12}


def disk_bytes(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def load(dataset, points, ids):
    dataset.add(points[ids], id=ids, label=ids % 5, metadata=[{"group": int(number % 10)} for number in ids])


def test_memory_disk_and_recall_hold_under_churn(launch):
    server, points = launch(), oracle.clustered(POINTS + ROUNDS * CHURN, DIM, latent=16)
    queries, random = oracle.clustered(1000, DIM, seed=1, latent=16), np.random.default_rng(0)
    dataset, process = server.create(index=INDEX), psutil.Process(server.process.pid)
    load(dataset, points, np.arange(POINTS))
    dataset.build()

    sizes, checks, started = [], [], time.monotonic()
    for number in range(1, ROUNDS + 1):
        due, live = time.monotonic() + ROUND_SECONDS, np.arange(POINTS) + number * CHURN
        load(dataset, points, live[-CHURN:])
        assert dataset.delete(live[:CHURN] - CHURN)["count"] == POINTS
        dataset.patch([{"id": int(point_id), "target": number} for point_id in random.choice(live, 10, replace=False)])
        for query in queries[random.integers(len(queries), size=QUERIES_A_ROUND // 2)]:
            assert min(dataset.ids(query, k=10)) >= live[0]
            assert {point_id % 10 for point_id in dataset.ids(query, k=10, filter={"group": number % 10})} == {
                number % 10
            }
        sizes.append((process.memory_info().rss, disk_bytes(server.data_dir)))
        if number % (ROUNDS // CHECKS) == 0:
            checks.append((live, oracle.ids_of(dataset.batch("neighbors", queries, k=10))))
        time.sleep(max(0, due - time.monotonic()))
    seconds, cpu_seconds = time.monotonic() - started, sum(process.cpu_times()[:4])

    recalls = []
    for live, found in checks:
        fresh = server.create(index=INDEX)
        load(fresh, points, live)
        fresh.build()
        truth = live[np.vstack([oracle.nearest(some, points[live], 10)[0] for some in np.split(queries, 10)])]
        worn = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
        recalls.append((worn, oracle.recall(fresh.batch("neighbors", queries, k=10), truth)))
        fresh.drop()
    memory, disk = np.array([np.median(third, axis=0) for third in np.split(np.array(sizes), 3)]).T / 1e6
    counts = {
        "seconds": round(seconds),
        "cores used": round(cpu_seconds / seconds, 2),
        "points replaced": ROUNDS * CHURN,
        "queries": ROUNDS * QUERIES_A_ROUND,
        "builds in the child process": server.log.read_text().count(f"of {dataset.name} begins"),
        "MB of memory by thirds": memory.round(1).tolist(),
        "MB of disk by thirds": disk.round(1).tolist(),
        "recall, churned and fresh": np.round(recalls, 4).tolist(),
    }
    report("soak", counts)
    assert memory[2] <= 1.1 * memory[1], counts
    assert disk[2] <= 1.3 * disk[1], counts
    assert all(fresh - 0.01 <= worn and fresh < 1 for worn, fresh in recalls), counts
    assert "Traceback" not in server.log.read_text()
