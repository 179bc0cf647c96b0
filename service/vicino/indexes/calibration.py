"""How recall and time grow with ef on one graph, measured with points that were held out of it."""

import math
import time
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from vicino.arrays import Floats

_MEASURED_KS = (1, 2, 3, 5, 10, 20, 50, 100, 300, 1_000)
_EF_LADDER = (1, 2, 3, 5, 7, 10, 14, 20, 30, 50, 70, 100, 140, 200, 300, 500, 700, 1_000, 1_500, 2_500, 4_000)
# A wide walk is slow, but its recall is then averaged over many neighbours or is near 1, so fewer queries will do.
_POOL_SLOTS_PER_RUNG = 100_000
_FULL_RECALL = 0.998
# A target is met by the measured recall less this many standard errors, since the queries were only a sample.
_CAUTION = 1.5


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
        at = next((at for at, floor in enumerate(curve.floors) if floor >= target), None)
        if at is None:
            return None
        ef = float(curve.efs[at])
        if at:
            share = (target - curve.floors[at - 1]) / (curve.floors[at] - curve.floors[at - 1])
            ef = curve.efs[at - 1] * (ef / curve.efs[at - 1]) ** share
        return math.ceil(ef * max(1, k / curve.k))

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
    walk: Callable[[int, int, int], Floats], truth: Floats, graph_rows: int, scan_seconds: float
) -> Calibration:
    """`walk(count, k, ef)` gives the distances found for the first `count` queries, and `truth` the exact ones."""
    curves = [Curve(k=k) for k in _MEASURED_KS if k <= truth.shape[1]]
    efs, seconds = [], []
    for ef in _EF_LADDER:
        unfinished = [curve for curve in curves if not curve.recalls or curve.recalls[-1] < _FULL_RECALL]
        if not unfinished:
            break
        count = min(len(truth), max(100, _POOL_SLOTS_PER_RUNG // ef))
        started = time.thread_time()
        found = walk(count, min(ef, truth.shape[1]), ef)
        efs.append(ef)
        seconds.append((time.thread_time() - started) / count)
        for curve in unfinished:
            if curve.k <= ef:
                recalls = hits(found[:, : curve.k], truth[:count, : curve.k]) / curve.k
                # One miss more than was seen, so that a clean sample does not promise a perfect recall.
                error = math.sqrt(recalls.var() / count + (1 / (count * curve.k)) ** 2)
                curve.efs.append(ef)
                curve.recalls.append(float(recalls.mean()))
                curve.floors.append(float(recalls.mean()) - _CAUTION * error)
    return Calibration(
        queries=len(truth),
        graph_rows=graph_rows,
        curves=curves,
        efs=efs,
        walk_seconds=seconds,
        scan_seconds=scan_seconds,
    )
