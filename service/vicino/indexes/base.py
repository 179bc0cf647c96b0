"""What every kind of index offers: it builds, saves, loads, plans a search, and runs that plan."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from vicino.arrays import Array, Floats, Ints, frozen
from vicino.indexes.quantizers.bounds import NO_BOUNDS, share_sought
from vicino.indexes.quantizers.sq8 import NO_CODES
from vicino.indexes.threads import Progress as Progress
from vicino.kernels.bits import NO_BITS, Mask
from vicino.kernels.bounds import Bounds
from vicino.kernels.scan import scan_codes, scan_floats
from vicino.kernels.sq8 import Codes
from vicino.metrics import Metric
from vicino.spec import INDEX_SPECS, ReportedStrategy, Strategy

NO_ROWS = frozen(np.empty(0, np.int32))
NO_MASK = Mask(frozen(NO_BITS), NO_ROWS)
SCAN: Strategy = "brute"
"""The strategy that a scan reports, whichever kind of index ran it."""
AT_RANDOM = "_at_random"

# Codes save time only when they can rule out most rows.
_CODED_ROWS_PER_NEIGHBOR = 16
_KEPT_PLANS = 256
_SECONDS_A_VALUE, _VALUES_A_ROW = 6e-8, 20

Found = tuple[Ints, Floats]
"""Rows and distances, each (queries, k), nearest first, padded with row -1 at an infinite distance."""


class Allowed(Protocol):
    """Some but not all of an index's rows, in the two forms that searches read."""

    @property
    def mask(self) -> Mask: ...
    @property
    def rows(self) -> Ints: ...


class Saved(NamedTuple):
    """An index as plain data: arrays to map, and a few JSON values."""

    arrays: dict[str, Array]
    facts: dict[str, Any]

    def at_random(self, name: str, otherwise: Array) -> Array:
        """An array that stays on disk, mapped so that reading one row does not fetch those around it."""
        return self.arrays.get(name + AT_RANDOM, otherwise)


class Drift(NamedTuple):
    """Real queries were seen to be harder than the calibration's, and to get `recall` at `factor` times its effort."""

    factor: int
    recall: float | None = None


class SearchTarget(NamedTuple):
    """How hard to try: a fixed `effort`, or a recall to reach. With neither, the search is exact."""

    effort: int | None = None
    target_recall: float | None = None
    drift: Drift | None = None


EXACT = SearchTarget()


class Demand(NamedTuple):
    """The k nearest among `allowed` rows. `narrowed` means that a filter, and not only deletion, chose those rows."""

    k: int
    allowed: int
    narrowed: bool = False
    target: SearchTarget = EXACT


class Plan(NamedTuple):
    """How a demand will be met, and what one query will cost. `parameters` are the planning kind's own."""

    strategy: ReportedStrategy
    nanoseconds: float
    exact: bool
    effort: int | None = None
    expected_recall: float | None = None
    parameters: Any = None


class BuildCost(NamedTuple):
    """A rough estimate in CPU seconds, and the part of them for which the build keeps Python's lock to itself."""

    seconds: float
    locked_seconds: float = 0.0


class CodedVectors(NamedTuple):
    """What an index is made over. The 8-bit codes and their bounds are optional, and only make a scan quicker."""

    vectors: Floats
    metric: Metric
    codes: Codes = NO_CODES
    bounds: Bounds = NO_BOUNDS


class Index(ABC):
    """An index over a fixed set of rows. Every kind can scan them, and its plan says when that is the better way."""

    kind: ClassVar[Strategy]
    only_scans: ClassVar[bool] = False
    is_approximate: ClassVar[bool] = False
    hides_rows: ClassVar[bool] = True
    """Whether `search` heeds `hidden`. If not, a stored row as a query may find its neighbours a little too easily."""

    def __init__(self, source: CodedVectors) -> None:
        self.source = source
        self.vectors, self.metric, self.codes, self.bounds = source
        self.is_on_disk = INDEX_SPECS[self.kind].on_disk
        self._plans: dict[Demand, Plan] = {}

    @classmethod
    @abstractmethod
    def build(cls, source: CodedVectors, spec: Any, progress: Progress, base: Any = None) -> Self:
        """`spec` is this kind's settings. `base` is an index of this kind over the first rows, to go on from."""

    @classmethod
    def build_cost(cls, spec: Any, rows: int, width: int) -> BuildCost:
        """It decides where a build runs. This default is what any kind takes to read, code and write its vectors."""
        return BuildCost(rows * (width + _VALUES_A_ROW) * _SECONDS_A_VALUE)

    def extension_cost(self, spec: Any, more_rows: int) -> BuildCost | None:
        """Of a build with this index as its `base`. None for a kind that takes no base."""
        return None

    @classmethod
    @abstractmethod
    def load(cls, source: CodedVectors, saved: Saved) -> Self:
        """From what `save` gave. The arrays may be read-only and mapped from a file."""

    @abstractmethod
    def save(self) -> Saved:
        """The kind's own structure. The vectors and their codes are saved apart."""

    @abstractmethod
    def _plan(self, demand: Demand) -> Plan:
        """`scan_plan`, or a plan for `search`. It must be a pure function of the demand."""

    @abstractmethod
    def search(self, queries: Floats, k: int, allowed: Allowed | None, plan: Plan, hidden: Ints = NO_ROWS) -> Found:
        """The k nearest allowed rows at their true distances, with equal distances in row order.

        The caller gives finite, C-ordered float64 queries as wide as the vectors, and k >= 1. Only an approximate
        plan may find fewer than qualify. Query i is the stored row `hidden[i]`, unless that is -1, and a kind whose
        structure would give that row's neighbours away must search as if it had never been added.
        """

    def plan(self, demand: Demand) -> Plan:
        plan = self._plans.get(demand)
        if plan is None:
            if len(self._plans) >= _KEPT_PLANS:
                self._plans.clear()
            plan = self._plans[demand] = self._plan(demand)
        return plan

    def _bounds_for(self, k: int, rows: int) -> Bounds:
        return self.bounds if share_sought(k, max(rows, 1)) <= self.bounds.deepest else NO_BOUNDS

    def scan_plan(self, demand: Demand) -> Plan:
        size, width = self.vectors.shape
        if not self.metric.codes_rank:
            per_row = self.metric.pair_nanoseconds(width)
        elif short := self._bounds_for(demand.k, demand.allowed).sketch.rows.shape[1]:
            per_row = 2 + short / 20
        else:
            per_row = 2 + width / 40 if len(self.codes.rows) else 8 + width / 5
        # Rows that are picked from a list take about twice as long as rows that follow each other.
        rows = demand.allowed * (1 if demand.allowed == size else 2)
        return Plan(SCAN, rows * per_row + demand.k * (400 + 2 * width), exact=True)

    def scan(self, queries: Floats, k: int, allowed: Allowed | None) -> Found:
        """As `search`, by looking at every allowed row."""
        chosen = NO_ROWS if allowed is None else allowed.rows
        rows = len(chosen) or len(self.vectors)
        if len(self.codes.rows) and rows > k * _CODED_ROWS_PER_NEIGHBOR:
            return scan_codes(self.metric, self.vectors, self.codes, self._bounds_for(k, rows), chosen, queries, k)
        return scan_floats(self.metric, self.vectors, chosen, queries, k)

    @property
    def resident_bytes(self) -> int:
        """The size of the arrays that queries read, whether they are mapped or not, but for vectors left on disk."""
        arrays = (self.codes.rows, self.codes.errors, self.codes.low, *self.bounds.sketch, *self.save().arrays.values())
        return sum(array.nbytes for array in arrays) + (0 if self.is_on_disk else self.vectors.nbytes)

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release saved it in a form that still serves, but should be built again."""
        return False

    def details(self) -> dict[str, Any]:
        """This kind's own fields of a segment's description."""
        return {}
