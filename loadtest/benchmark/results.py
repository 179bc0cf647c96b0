"""What a section measured, kept as JSON so that reporting needs no new run."""

import platform
import statistics
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

from pydantic import BaseModel, Field

from loadtest.benchmark.checkout import THIS_CHECKOUT
from loadtest.peers import chroma, pgvector, redis
from loadtest.sets import cache_folder
from loadtest.targets import Target, figure, spread
from vicino.settings import usable_cores

_PACKAGES = {"hnswlib", "faiss-cpu", "rabitqlib", "qdrant-edge-py", "scalable-vs", "scikit-learn", "fastapi", "numba"}
_SERVERS = {"Chroma's command line": chroma, "pgvector": pgvector, "Redis": redis}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str | float]]

    def markdown(self) -> str:
        cells = [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in self.rows]
        lines = [f"| {' | '.join(row)} |" for row in [self.header, ["---"] * len(self.header), *cells]]
        return "\n".join([f"**{self.title}**", "", *lines, ""])


class Result(BaseModel):
    """A section's raw figures. Ratios are worked out from them whenever they are shown."""

    @abstractmethod
    def targets(self) -> Iterable[Target]: ...

    @abstractmethod
    def tables(self) -> Iterable[Table]: ...


class Checks(Result):
    """The result of a section that has nothing to show but its targets."""

    checks: list[Target]

    @classmethod
    def of(cls, targets: Iterable[Target]) -> Self:
        return cls(checks=list(targets))

    def targets(self) -> list[Target]:
        return self.checks

    def tables(self) -> list[Table]:
        return []


class Speeds(BaseModel):
    """Each contender's queries a second, one figure a round."""

    rounds: dict[str, list[float]]

    def of(self, name: str) -> float:
        return statistics.median(self.rounds[name])

    def targets(self, work: str, floors: dict[str, float]) -> Iterator[Target]:
        """Vicino against each of these peers that took part."""
        for peer, floor in floors.items():
            if peer in self.rounds:
                ours, theirs = self.of("Vicino"), self.of(peer)
                detail = f"{figure(ours)} against {figure(theirs)} queries a second"
                yield Target.at_least(work, ours / theirs, floor, f"x {peer}", detail)

    def cells(self, name: str) -> list[str | float]:
        """The contender's figures, in the order of SPEED_COLUMNS."""
        return [self.of(name), spread(self.rounds[name]), self.of("Vicino") / self.of(name)]


SPEED_COLUMNS = ["queries a second", "range", "Vicino's ratio"]


def _machine() -> str:
    facts = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    model = next((value.strip() for name, _, value in facts if name.strip() == "model name"), platform.machine())
    return f"{model}, {usable_cores()} cores, Python {platform.python_version()}"


def _versions() -> dict[str, str]:
    found = {package.name: package.version for package in distributions() if package.name in _PACKAGES}
    return dict(sorted(found.items())) | {name: peer.version() for name, peer in _SERVERS.items() if peer.installed()}


_ResultT = TypeVar("_ResultT", bound=Result)


class Record(BaseModel, Generic[_ResultT]):
    result: _ResultT
    scale: float
    notes: list[str]
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    commit: str = Field(default_factory=THIS_CHECKOUT.commit)
    machine: str = Field(default_factory=_machine)
    versions: dict[str, str] = Field(default_factory=_versions)


def results_folder(scale: float = 1.0, resized: bool = False) -> Path:
    """A run at another size never replaces the figures of a full one."""
    return cache_folder("results" + ("" if scale == 1 else f"-{scale:g}") + ("-resized" if resized else ""))
