"""The generator, against a server that misbehaves on request."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from loadtest import wrk
from loadtest.generator import Pace, Traffic, generate


class Obedient(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        order = json.loads(content)
        self.server.seen.append((self.path, self.headers["authorization"]))
        time.sleep(order.get("sleep", 0))
        if order.get("hang"):
            self.rfile.read()
        if order.get("hang") or order.get("drop"):
            self.close_connection = True
            return
        self.send_response(order.get("status", 200))
        self.send_header("content-length", str(len(content)))
        self.send_header("connection", order.get("connection", "keep-alive"))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def http():
    with ThreadingHTTPServer(("127.0.0.1", 0), Obedient) as server:
        server.seen, server.handle_error = [], lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url, key = f"http://127.0.0.1:{server.server_port}/prefix", {"authorization": "Bearer key"}
        with httpx.Client(base_url=url, headers=key, trust_env=False) as client:
            client.seen = server.seen
            yield client
        server.shutdown()


def tally_of(http, bodies, kept=0, **pace):
    pace = {"seconds": 100, "requests": len(bodies), "connections": 1} | pace
    return generate(http, [Traffic("only", "/route", bodies)], Pace(**pace), kept).tallies[0]


@pytest.mark.parametrize("rate", [None, 2_000])
def test_a_mix_keeps_its_count_and_shares(http, rate):
    mix = [Traffic("reads", "/read", [{}], 3), Traffic("writes", "/write", [{}], 1)]
    reads, writes = generate(http, mix, Pace(100, 200, rate, connections=2)).tallies
    assert reads.answered + writes.answered == len(http.seen) == 200
    assert (
        http.seen.count(("/prefix/write", "Bearer key")) == writes.answered == pytest.approx(50, abs=0 if rate else 15)
    )
    assert reads.unsent == writes.unsent == 0


def test_a_fixed_rate_sends_nothing_early(http):
    outcome = generate(http, [Traffic("only", "/route", [{}])], Pace(100, 21, rate=100, connections=2))
    assert outcome.seconds >= 0.2


def test_a_stall_counts_against_every_request_that_it_held_up(http):
    tally = tally_of(http, [{"sleep": 0.3}] + [{}] * 19, rate=200)
    assert tally.answered == 20
    assert min(tally.latencies) >= 0.3 - 19 / 200


def test_time_bounds_a_run_and_a_backlog_is_told(http):
    tally = tally_of(http, [{"sleep": 0.1}], requests=10**9, seconds=0.3, rate=1_000)
    assert tally.answered <= 5
    assert tally.answered + tally.unsent == pytest.approx(300, abs=1)
    assert tally_of(http, [{"sleep": 0.1}], requests=10**9, seconds=0.3).answered <= 3


def test_failures_are_counted_by_kind_and_the_run_goes_on(http):
    tally = tally_of(http, [{"status": 503}, {"drop": True}, {"connection": "close"}, {}] * 2)
    assert (tally.answered, tally.errors) == (4, {"503": 2, "connection": 2})
    assert "503" in tally.first_errors["503"]
    with pytest.raises(RuntimeError, match="errors"):
        tally.flawless_latency_ms()


def test_a_reply_that_never_comes_is_a_timeout(http):
    tally = tally_of(http, [{"hang": True}] * 2, timeout=0.5)
    assert (tally.answered, tally.errors, tally.latency_ms) == (0, {"timeout": 2}, None)


def test_kept_replies_belong_to_their_requests(http):
    tally = tally_of(http, [{"number": number} for number in range(100)], kept=30, connections=3)
    assert len(tally.replies) == 30
    assert all(json.loads(reply) == {"number": number} for number, reply in tally.replies)
    assert max(tally.replies)[0] >= 30


@pytest.mark.skipif(not wrk.installed(), reason="wrk is not installed")
def test_wrk_takes_bodies_in_turn_and_counts_errors(http):
    result = wrk.run(f"{http.base_url}route", [{}, {"status": 500}], seconds=1, connections=1)
    assert 0 < result.requests <= len(http.seen)
    assert result.errors == pytest.approx(result.requests / 2, abs=1)
