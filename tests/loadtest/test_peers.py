"""The generator's other protocols, and the memory probes. They need none of the optional peers."""

import socket
import threading
import time
from contextlib import ExitStack

import numpy as np
import psycopg

from loadtest.generator import Pace, generate
from loadtest.memory_probes import follow, ring
from loadtest.peers import pgvector, redis
from tests.postgres import postgres, shared_cluster

__all__ = ["postgres", "shared_cluster"]

# Plain PostgreSQL stands in for pgvector. A vector's first value starts at byte 4, and that byte is 60 in 1.0.
TABLE_WITH_A_DISTANCE = """
CREATE TABLE points AS SELECT id, id AS embedding FROM generate_series(1, 3000) AS id;
CREATE FUNCTION apart(int, bytea) RETURNS float8 RETURN abs($1 - 6000 / get_byte($2, 4) - 0.25);
CREATE OPERATOR <-> (LEFTARG = int, RIGHTARG = bytea, FUNCTION = apart)
"""


def test_postgres_replies_are_read_whole_and_its_sessions_outlast_a_run(postgres):
    with psycopg.connect(postgres.new_database(), autocommit=True, prepare_threshold=None) as session:
        session.execute(TABLE_WITH_A_DISTANCE)
        server = pgvector.Pgvector([session])
        for k in (3, 3_000):
            traffic = server.searches(np.float32([[0], [1]]), k, ef=10)
            (tally,) = generate(server.wire, [traffic], Pace(100, 2, connections=1), kept_replies=2).tallies
            ((number, reply),) = tally.replies
            assert number == 1
            assert pgvector.rows_of(reply) == sorted(range(1, 3_001), key=lambda row: abs(row - 100.25))[:k]
            assert "division by zero" in tally.first_errors["500"]


def test_redis_replies_are_read_whole_however_they_arrive(tmp_path):
    replies = [b"*4\r\n$2\r\n17\r\n$3\r\n0.9\r\n$1\r\n4\r\n$4\r\n0.75\r\n", b"-ERR no such command\r\n"]
    server, requests = redis.Redis(tmp_path), []

    def answer(listener):
        with listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for reply in replies:
                requests.append(client.recv(1_000))
                for byte in reply:
                    client.send(bytes([byte]))
                    time.sleep(0.001)

    with ExitStack() as stack:
        stack.push(server)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", server.port)))
        threading.Thread(target=answer, args=(listener,)).start()
        traffic = redis.searches(np.float32([[1]]), k=2, ef=10)
        (tally,) = generate(server.wire, [traffic], Pace(100, 2, connections=1), kept_replies=2).tallies
    assert [redis.rows_of(reply) for _, reply in tally.replies] == [[17, 4]]
    assert tally.first_errors == {"500": "-ERR no such command\r\n"}
    assert requests[0].startswith(b"*10\r\n$4\r\nVSIM\r\n$6\r\npoints\r\n$4\r\nFP32\r\n$4\r\n\0\0\x80\x3f\r\n")


def test_the_chase_visits_every_line_before_it_repeats():
    lines, _ = ring(100 * 64)
    place, seen = np.zeros(1, np.int64), set()
    for _ in range(100):
        follow(lines, place, 1)
        seen.add(place.item())
    assert seen == set(range(100))
