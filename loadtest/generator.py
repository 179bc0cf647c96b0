"""Sending load, in a closed loop or at a fixed rate, and tallying what comes back."""

import asyncio
import itertools
import math
import random
import selectors
import threading
import time
from array import array
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx
import numpy as np
import uvloop

from loadtest.connection import Connection, HttpConnection, encode_requests
from vicino.messages.quality import Latency

# select() takes descriptors below 1,024.
MAX_CONNECTIONS = 900
_PAUSE_AFTER_FAILURE_SECONDS = 0.05
# A request that was due just before the end still goes out; one that is later than this belongs to a backlog.
_GRACE_SECONDS = 0.1


class Traffic(NamedTuple):
    """JSON bodies to send to one path, round and round. `weight` sets its share of a mix."""

    name: str
    path: str
    bodies: Sequence[Any]
    weight: float = 1.0
    method: str = "POST"


class Wire(NamedTuple):
    """How to reach one server: opening a connection to it, and writing traffic in its protocol."""

    connect: Callable[[], Awaitable[Connection]]
    encode: Callable[[Traffic], list[bytes]]


def http_wire(http: httpx.Client) -> Wire:
    return Wire(
        lambda: HttpConnection.open(http.base_url),
        lambda traffic: encode_requests(http, traffic.path, traffic.bodies, traffic.method),
    )


@dataclass(frozen=True)
class Pace:
    """A run ends at `seconds` or `requests`, whichever comes first. Without a `rate` it is a closed loop."""

    seconds: float = 10.0
    requests: int = 1_000_000
    rate: float | None = None
    connections: int = 16
    timeout: float = 30.0


@dataclass
class Tally:
    """One kind of traffic's outcome. `replies` is a uniform sample of the successful ones, by body number."""

    traffic: Traffic
    kept_replies: int
    latencies: "array[float]" = field(default_factory=lambda: array("d"))
    errors: Counter[str] = field(default_factory=Counter)
    first_errors: dict[str, str] = field(default_factory=dict)
    replies: list[tuple[int, bytes]] = field(default_factory=list)
    unsent: int = 0

    @property
    def answered(self) -> int:
        return len(self.latencies)

    @property
    def latency_ms(self) -> Latency | None:
        if not self.latencies:
            return None
        p50, p95, p99 = np.percentile(self.latencies, [50, 95, 99]) * 1e3
        return Latency(p50=p50, p95=p95, p99=p99)

    def succeeded(self, body_number: int, reply: bytes, seconds: float) -> None:
        self.latencies.append(seconds)
        if len(self.replies) < self.kept_replies:
            self.replies.append((body_number, reply))
        elif (slot := int(random.random() * len(self.latencies))) < self.kept_replies:
            self.replies[slot] = (body_number, reply)

    def failed(self, kind: str, detail: str) -> None:
        self.errors[kind] += 1
        self.first_errors.setdefault(kind, detail[:300])

    def flawless_latency_ms(self) -> Latency:
        """For a benchmark, whose figures are void if any request failed."""
        if self.errors or (latency := self.latency_ms) is None:
            raise RuntimeError(f"{self.traffic.name}: {self.answered} answered; errors: {self.first_errors}")
        return latency


class Outcome(NamedTuple):
    tallies: list[Tally]
    seconds: float
    cpu_share: float
    """Of one core, taken by the generator. Near 1, the generator was the limit."""


class _Source:
    """One kind of traffic, encoded."""

    def __init__(self, wire: Wire, tally: Tally) -> None:
        self.tally, self.sent, self.requests = tally, 0, wire.encode(tally.traffic)


_Turns = Iterator[tuple[_Source, float | None]]
"""What to send next, and how long after the start; None for at once. Several connections draw from one of these."""


def _mixed(sources: list[_Source], pace: Pace) -> _Turns:
    if len(sources) == 1:
        return itertools.repeat((sources[0], None), pace.requests)
    totals, chance = list(itertools.accumulate(source.tally.traffic.weight for source in sources)), random.Random(0)
    return ((chance.choices(sources, cum_weights=totals)[0], None) for _ in range(pace.requests))


def _timetable(sources: list[_Source], rate: float, requests: int) -> list[tuple[float, int]]:
    """Each source's own rate, and its part of the requests."""
    weights = np.array([source.tally.traffic.weight for source in sources])
    shares = weights / weights.sum()
    counts = np.diff(np.round(shares.cumsum() * requests), prepend=0).astype(int)
    return list(zip((shares * rate).tolist(), counts.tolist(), strict=True))


def _timed(source: _Source, rate: float, count: int) -> _Turns:
    return ((source, number / rate) for number in range(count))


class _Run:
    def __init__(self, wire: Wire, pace: Pace, stop: threading.Event) -> None:
        self._wire, self._pace, self._stop = wire, pace, stop
        self.started = self.deadline = 0.0

    async def send_all(self, lanes: list[_Turns]) -> None:
        connections: list[Connection] = []
        try:
            for _ in range(len(lanes) * self._pace.connections):
                connections.append(await asyncio.wait_for(self._wire.connect(), self._pace.timeout))
            self.started = time.perf_counter()
            self.deadline = self.started + self._pace.seconds
            await asyncio.gather(*map(self._send, connections, itertools.cycle(lanes)))
        finally:
            for connection in connections:
                connection.close()

    def _is_over(self) -> bool:
        now = time.perf_counter()
        if self._stop.is_set():
            self.deadline = min(self.deadline, now)
        return now >= self.deadline

    async def _send(self, connection: Connection, turns: _Turns) -> None:
        for source, offset in turns:
            # At a fixed rate the clock runs from when a request was due, so a stall counts against all it held up.
            due = time.perf_counter() if offset is None else self.started + offset
            while (early := due - time.perf_counter()) > 0 and due < self.deadline and not self._is_over():
                await asyncio.sleep(min(early, 0.2))
            if (self._is_over() and early < -_GRACE_SECONDS) or due >= self.deadline:
                break
            number = source.sent % len(source.requests)
            source.sent += 1
            try:
                if not connection.is_open:
                    connection = await asyncio.wait_for(self._wire.connect(), self._pace.timeout)
                status, reply = await connection.exchange(source.requests[number], self._pace.timeout)
            except OSError as error:
                connection.close()
                late = isinstance(error, TimeoutError)
                source.tally.failed("timeout" if late else "connection", str(error) or "no reply in time")
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
                continue
            if 200 <= status < 300:
                source.tally.succeeded(number, reply, time.perf_counter() - due)
            else:
                source.tally.failed(str(status), reply.decode(errors="replace"))
        connection.close()


def _punctual_loop() -> asyncio.AbstractEventLoop:
    # uvloop and epoll wake on whole milliseconds, which is longer than a query takes; select() counts microseconds.
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


def generate(
    server: httpx.Client | Wire,
    mix: Sequence[Traffic],
    pace: Pace,
    kept_replies: int = 0,
    stop: threading.Event | None = None,
) -> Outcome:
    """Send the mix to the server, until the pace's bounds or `stop`. Requests under way are waited for.

    At a fixed rate each kind has connections of its own, so that slow writes cannot hold up reads in the client.
    """
    wire = server if isinstance(server, Wire) else http_wire(server)
    sources = [_Source(wire, Tally(traffic, kept_replies)) for traffic in mix]
    timetable = _timetable(sources, pace.rate, pace.requests) if pace.rate else []
    lanes = [_timed(source, *times) for source, times in zip(sources, timetable, strict=False)]
    run, cpu_before = _Run(wire, pace, stop or threading.Event()), time.thread_time()
    with asyncio.Runner(loop_factory=_punctual_loop if lanes else uvloop.new_event_loop) as runner:
        runner.run(run.send_all(lanes or [_mixed(sources, pace)]))
    seconds = time.perf_counter() - run.started
    for source, (rate, count) in zip(sources, timetable, strict=False):
        due = min(count, math.floor((run.deadline - run.started) * rate))
        source.tally.unsent = max(0, due - source.sent)
    return Outcome([source.tally for source in sources], seconds, (time.thread_time() - cpu_before) / seconds)
