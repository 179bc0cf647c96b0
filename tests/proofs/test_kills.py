"""SIGKILL at random moments of writes, imports, builds and alias swaps. Every point is read back after each."""

import time
from collections import Counter
from contextlib import nullcontext

import numpy as np
import psutil
import pytest

from tests import oracle
from tests.proofs.actors import all_actors
from tests.proofs.forms import LONG, report
from tests.proofs.outages import await_store
from tests.proofs.watching import SLOW_INDEX, build_processes, has_ended, once, repeating, segment_files, workers
from tests.servers import eventually, ok

# A build process does its own imports, which takes as long as several other rounds.
ROUNDS_PER_LARGE_BUILD = 25


def start_large_build(dataset):
    """Returns once the build process is at work."""
    ok(dataset.http.patch(dataset.path, params={"wait": 0}, json={"index": SLOW_INDEX}), 202)
    eventually(lambda: dataset.get()["progress"] > 0, 180)


def kill(server, victim, random):
    """Returns the build processes that lost their parent."""
    if victim == "a worker":
        candidates = workers(server)
        busy = [worker for worker in candidates if worker.children()]
        doomed = busy or [candidates[random.integers(len(candidates))]]
    else:
        doomed = [psutil.Process(server.process.pid), *workers(server)]
    orphans = build_processes(server)
    for process in doomed:
        process.kill()
    eventually(lambda: all(map(has_ended, doomed)))
    return orphans


def check(actors):
    # A write waits for the store's lock, and so for any commit that was still on its way.
    eventually(lambda: actors[0].dataset.post("points/delete", ids=["never written"]).is_success)
    for actor in actors:
        actor.check()


def outlive_outage(server, actors, outage, random):
    with repeating(*(actor.step for actor in actors), pause=0.005):
        time.sleep(random.uniform(0.02, 0.3))
        with outage():
            await_store(server, "down")
            actors[0].read()
    await_store(server, "up")
    check(actors)


@pytest.mark.parametrize(
    ("flaky_database", "count", "victim", "kills"),
    [
        pytest.param("sqlite", 1, "the server", 100 if LONG else 2, id="one-worker"),
        pytest.param("sqlite", 2, "a worker", 40 if LONG else 1, id="one-of-two"),
        pytest.param("sqlite", 2, "the server", 12 if LONG else 1, id="both-of-two"),
        pytest.param("postgresql", 1, "the server", 48 if LONG else 4, id="postgresql"),
    ],
    indirect=["flaky_database"],
)
def test_a_kill_loses_nothing(forked_server, flaky_database, count, victim, kills):
    """On PostgreSQL each kill comes during an outage, and in one pass of three the server first outlives another."""
    server, counts, random = forked_server, Counter(), np.random.default_rng(kills)
    server.flags += ["--workers", str(count)]
    server.start()
    actors, large, large_points = all_actors(server, counts), server.create(), oracle.clustered(6000, 16)
    large.add(large_points)
    try:
        for number in range(kills):
            if victim == "a worker":
                eventually(lambda starts=count + number: server.log.read_text().count("ready, with") >= starts, 180)
            outage = nullcontext
            if flaky_database:
                passes, which = divmod(number, len(flaky_database.OUTAGES))
                outage = getattr(flaky_database, flaky_database.OUTAGES[which])
                if passes % 3 == 0:
                    outlive_outage(server, actors, outage, random)
                    counts[f"outlived: database {outage.__name__}"] += 1
            with_large_build = number % ROUNDS_PER_LARGE_BUILD == 1 and (LONG or not flaky_database)
            if with_large_build:
                start_large_build(large)
            with repeating(*(actor.step for actor in actors), pause=0.005):
                time.sleep(random.uniform(0.02, 0.5))
                with outage():
                    orphans = kill(server, victim, random)
            assert orphans or not with_large_build
            eventually(lambda orphans=orphans: all(map(has_ended, orphans)))
            if victim == "the server":
                server.process.wait()
                server.start()
            # A connection to a dead worker may be left in the client's pool.
            eventually(server.is_ready, 180)
            check(actors)
            if with_large_build:
                large.change(index={"kind": "brute"})
                np.testing.assert_array_equal([point["vector"] for point in large.all_points()], large_points)
            counts.update({"kills": 1, "build processes that ended with their parent": len(orphans)})
    finally:
        report(f"kills of {victim}, with {count} worker(s){' on PostgreSQL' if flaky_database else ''}", counts)

    for dataset in (large, actors[0].dataset, actors[1].dataset):
        once(dataset, "ready")

    def no_file_is_left_over():
        listed = ok(server.http.get("/v1/datasets"))["datasets"]
        return len(segment_files(server)) == sum(len(info["index_in_use"]["segments"]) for info in listed)

    eventually(no_file_is_left_over)
