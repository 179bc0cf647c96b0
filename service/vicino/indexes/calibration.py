"""How recall and time grow with ef on one graph, measured with points that were held out of it."""

import math
import time
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from vicino.arrays import Floats, Ints

_MEASURED_KS = (1, 2, 3, 5, 10, 20, 50, 100, 300, 1_000)
_EF_LADDER = (1, 2, 3, 5, 7, 10, 14, 20, 30, 50, 70, 100, 140, 200, 300, 500, 700, 1_000, 1_500, 2_500, 4_000)
# A wide walk is slow, but its recall is then averaged over many neighbours or is near 1, so fewer queries will do.
_POOL_SLOTS_PER_RUNG = 100_000
# Up to this k a small sample says too little, so the other queries are walked as well, for as long as they miss.
_SHALLOW_K = 10
_FULL_RECALL = 0.998
# A target is met by the measured recall less this many standard errors, since the queries were only a sample.
_CAUTION = 1.5
# Where a curve is flat, the last of that caution multiplies the ef by more than this, and then this much is waived.
_DEAR_CAUTION, _WAIVED_RECALL = 1.25, 0.005


def hits(found: Floats, truth: Floats) -> Floats:
    """How many of each query's found distances are no farther than its true k-th, which is fair to ties."""
    worst = np.where(np.isfinite(truth), truth, -np.inf).max(axis=1, keepdims=True)
    counts: Floats = (found <= worst).sum(axis=1).astype(np.float64)
    return counts


class Curve(BaseModel):
    """At one k: the recall at each ef, and a value that the true recall is likely above."""

    k: int
    efs: list[int] = []
    recalls: list[float] = []
    floors: list[float] = []

    def add(self, ef: int, recalls: Floats) -> None:
        """`recalls` has one for each query."""
        # One miss more than was seen, so that a clean sample does not promise a perfect recall.
        error = math.sqrt(recalls.var() / len(recalls) + (1 / (len(recalls) * self.k)) ** 2)
        self.efs.append(ef)
        self.recalls.append(float(recalls.mean()))
        self.floors.append(float(recalls.mean()) - _CAUTION * error)

    def _ef_reaching(self, values: list[float], wanted: float) -> float:
        at = next((at for at, value in enumerate(values) if value >= wanted), None)
        if not at:
            return math.inf if at is None else self.efs[0]
        share = (wanted - values[at - 1]) / (values[at] - values[at - 1])
        return float(self.efs[at - 1] * (self.efs[at] / self.efs[at - 1]) ** share)

    def ef_for(self, target: float) -> float:
        """Infinite when no measured ef reaches the target."""
        waived = min(_WAIVED_RECALL, (1 - target) / 2)
        likely = max(self._ef_reaching(self.recalls, target), self._ef_reaching(self.floors, target - waived))
        cautious = self._ef_reaching(self.floors, target)
        return cautious if cautious <= _DEAR_CAUTION * likely else likely


class Calibration(BaseModel):
    queries: int
    graph_rows: int
    curves: list[Curve]
    efs: list[int]
    walk_seconds: list[float]
    scan_seconds: float

    def __hash__(self) -> int:
        # Plans are remembered by calibration, and no two measured times are the same.
        return hash(self.scan_seconds)

    def _curve_for(self, k: int) -> Curve:
        # At one ef recall falls as k grows, so the next measured k errs on the safe side.
        return next((curve for curve in self.curves if curve.k >= k), self.curves[-1])

    def ef_for(self, target: float, k: int) -> int | None:
        """The lowest ef that reaches the recall, or None when no measured one does."""
        curve = self._curve_for(k)
        ef = curve.ef_for(target)
        return math.ceil(ef * max(1, k / curve.k)) if ef < math.inf else None

    def recall_at(self, ef: int, k: int) -> float | None:
        """The measured recall, or None where this k and ef lie outside what was measured."""
        curve = self._curve_for(k)
        if k > curve.k:
            return None
        if ef < curve.efs[0]:
            # Between measured values of k, the walk is as wide for its k as a measured one.
            ef = ef * curve.k // k
        return round(_between(ef, curve.efs, curve.recalls), 4)

    def seconds_at(self, ef: int) -> float:
        return _between(ef, self.efs, self.walk_seconds) * max(1, ef / self.efs[-1])


def _between(x: int, xs: list[int], ys: list[float]) -> float:
    for at in range(1, len(xs)):
        if x <= xs[at]:
            return ys[at - 1] + (ys[at] - ys[at - 1]) * max(0, x - xs[at - 1]) / (xs[at] - xs[at - 1])
    return ys[-1]


def calibrate(
    walk: Callable[[Ints, int, int], Floats], truth: Floats, graph_rows: int, scan_seconds: float
) -> Calibration:
    """`walk(chosen, k, ef)` gives the distances found for the chosen queries, and `truth` the exact ones."""
    curves = [Curve(k=k) for k in _MEASURED_KS if k <= truth.shape[1]]
    efs, seconds = [], []
    found, shallow = np.full_like(truth, np.inf), min(_SHALLOW_K, truth.shape[1])
    for ef in _EF_LADDER:
        unfinished = [curve for curve in curves if not curve.recalls or curve.recalls[-1] < _FULL_RECALL]
        if not unfinished:
            break
        count, depth = min(len(truth), max(100, _POOL_SLOTS_PER_RUNG // ef)), min(ef, truth.shape[1])
        started = time.thread_time()
        found[:count, :depth] = walk(np.arange(count), depth, ef)
        efs.append(ef)
        seconds.append((time.thread_time() - started) / count)
        missing = count + np.flatnonzero(hits(found[count:, :shallow], truth[count:, :shallow]) < shallow)
        few_miss = len(missing) <= count
        if few_miss and len(missing):
            found[missing, :depth] = walk(missing, depth, ef)
        for curve in unfinished:
            if curve.k <= ef:
                judged = len(truth) if curve.k <= shallow and few_miss else count
                curve.add(ef, hits(found[:judged, : curve.k], truth[:judged, : curve.k]) / curve.k)
    return Calibration(
        queries=len(truth),
        graph_rows=graph_rows,
        curves=curves,
        efs=efs,
        walk_seconds=seconds,
        scan_seconds=scan_seconds,
    )
