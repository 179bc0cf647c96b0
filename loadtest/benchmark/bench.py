"""What the sections of one run share: its settings, the sets, and servers that are filled only once."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from loadtest import sets, upload
from loadtest.benchmark.checkout import Checkout
from loadtest.generator import Outcome, Pace, Traffic, Wire, generate
from loadtest.servers import Vicino, pinned, split_cores
from loadtest.sets import VectorSet

K, CONNECTIONS = 10, 16
BUCKETS = 10
_FEWEST_POINTS, _FEWEST_QUERIES = 500, 100


class Reachable(Protocol):
    """A server of any protocol."""

    @property
    def wire(self) -> Wire: ...


class Served(NamedTuple):
    """A set in a server of its own, indexed by hnsw."""

    server: Vicino
    path: str
    vectors: VectorSet
    upload_seconds: float
    build_seconds: float


def buckets(vectors: VectorSet) -> list[dict[str, Any]]:
    """Metadata by which a filter passes a random tenth of the points."""
    return [{"bucket": row % BUCKETS} for row in range(len(vectors.points))]


def fill(server: Vicino, vectors: VectorSet, **columns: Any) -> Served:
    started = time.perf_counter()
    path = upload.create(server.http, vectors.name, index={"kind": "hnsw"})
    upload.upload(server.http, vectors.name, vectors.points, **columns)
    uploaded = time.perf_counter()
    upload.build(server.http, vectors.name)
    return Served(server, path, vectors, uploaded - started, time.perf_counter() - uploaded)


def flawless(server: Reachable, traffic: Traffic, pace: Pace, kept_replies: int = 0) -> Outcome:
    """Send load, and insist that all of it is answered."""
    outcome = generate(server.wire, [traffic], pace, kept_replies)
    outcome.tallies[0].flawless_latency_ms()
    return outcome


def answers_a_second(outcome: Outcome) -> float:
    return outcome.tallies[0].answered / outcome.seconds


def median_ms(outcome: Outcome) -> float:
    return outcome.tallies[0].flawless_latency_ms().p50


@dataclass
class Bench:
    """The fields before `rounds` are the command's options. `rounds` and `notes` belong to the running section."""

    scale: float
    seconds: float
    set_names: list[str]
    size: int | None
    queries: int | None
    optional_peers: bool
    reuse: bool
    table: Path | None
    label_column: int
    baseline: Path | None
    tables: Path | None = None
    rounds: int = 1
    notes: list[str] = field(default_factory=list)
    servers: ExitStack = field(default_factory=ExitStack)
    _served: dict[str, Served] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.all_cores = sorted(os.sched_getaffinity(0))
        self.one_core, self.client_cores = split_cores()

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(self.scale * count))

    def load(self, name: str, size: int | None = None, queries: int | None = None) -> VectorSet:
        """A section asks for its usual size, which `--size` and `--queries` replace and `--scale` then shrinks."""
        whole = sets.load(name, self.size or size, self.queries or queries)
        points = whole.points[: self.scaled(len(whole.points), _FEWEST_POINTS)]
        return VectorSet(name, points, whole.queries[: self.scaled(len(whole.queries), _FEWEST_QUERIES)])

    def has(self, peer: str, package: str, installed: Callable[[], bool] | None = None) -> bool:
        """Whether an optional peer takes part. Its absence is noted. `installed` finds one that is not a module."""
        present = self.optional_peers and (installed() if installed else find_spec(package))
        if not present and (note := f"{peer} was skipped: {self._why_skipped(package)}") not in self.notes:
            self.notes.append(note)
        return bool(present)

    def _why_skipped(self, package: str) -> str:
        return f"{package} is not installed" if self.optional_peers else "optional peers were turned off"

    def served(self, name: str) -> Served:
        """The set in a server that was filled on all cores, and is now on one."""
        if name not in self._served:
            vectors = self.load(name)
            self._served[name] = fill(self.servers.enter_context(Vicino()), vectors, metadata=buckets(vectors))
        self._served[name].server.move_to(self.one_core)
        return self._served[name]

    def stop_servers(self) -> None:
        self._served.clear()
        self.servers.close()

    def start_comparing(self, section: str) -> tuple[Checkout, str]:
        """The baseline and its name. Servers that earlier sections left are stopped, so that they take no time."""
        if self.baseline is None:
            raise SystemExit(f"the section {section} needs another checkout to compare with: give --baseline FOLDER")
        self.stop_servers()
        baseline = Checkout(self.baseline)
        return baseline, baseline.commit() or baseline.root.name

    def drive(self, server: Reachable, traffic: Traffic, pace: Pace, kept_replies: int = 0) -> Outcome:
        """Send load from the client's cores, and insist that all of it is answered."""
        with pinned(self.client_cores):
            return flawless(server, traffic, pace, kept_replies)

    def throughput(self, server: Reachable, traffic: Traffic, connections: int = CONNECTIONS) -> Callable[[], float]:
        """A trial that gives requests a second in a closed loop."""
        return lambda: answers_a_second(self.drive(server, traffic, Pace(self.seconds, connections=connections)))
