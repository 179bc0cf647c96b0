"""How recall and time grow with the effort on one approximate index, measured with points that were held out of it."""

import math
import time
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vicino.arrays import Floats, Ints, row_slices
from vicino.indexes.threads import Progress, on_all_cores, part_of, unwatched

_MEASURED_KS = (1, 2, 3, 5, 10, 20, 50, 100, 300, 1_000)
EFFORT_LADDER = (1, 2, 3, 5, 7, 10, 14, 20, 30, 50, 70, 100, 140, 200, 300, 500, 700, 1_000, 1_500, 2_500, 4_000)
# A high effort is slow, but its recall is averaged over many neighbours or is near 1, so fewer queries will do.
_EFFORT_PER_RUNG = 100_000
# That would be most of a small index's build. Its deep searches get less, and so claim a little less.
_EFFORT_PER_ROW, _LEAST_EFFORT_PER_RUNG = 2, 20_000
# Up to this k a small sample says too little, so the other queries are searched as well, for as long as they miss.
_SHALLOW_K = 10
_FULL_RECALL = 0.998
# A query that has found all its neighbours is not searched again, except for these few, which time each effort.
_TIMED_QUERIES = 32
_EFFORT_A_TASK = 8_000
# The ladder is climbed at least this far, even where a scan is quicker, since a request may fix such an effort.
_LEAST_TOP_EFFORT = 200
# A target is met by the measured recall less this many standard errors, since the queries were only a sample.
_CAUTION = 1.5
# Where a curve is flat, the last of that caution multiplies the effort by more than this, and then this much is waived.
_DEAR_CAUTION, _WAIVED_RECALL = 1.25, 0.005
# A claim may be 0.01 above the truth. So it is lowered until even a sample that was three standard errors too
# lucky would keep it within that.
_CLAIM_TOLERANCE, _CLAIM_CAUTION = 0.01, 3.0


def hits(found: Floats, truth: Floats) -> Floats:
    """How many of each query's found distances are no farther than its true k-th, which is fair to ties."""
    worst = np.where(np.isfinite(truth), truth, -np.inf).max(axis=1, keepdims=True)
    counts: Floats = (found <= worst).sum(axis=1).astype(np.float64)
    return counts


class _Stored(BaseModel):
    """A field's alias is its name in a segment file."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Curve(_Stored):
    """At one k: the recall at each effort, and a value that the true recall is likely above."""

    k: int
    efforts: list[int] = Field([], alias="efs")
    recalls: list[float] = []
    floors: list[float] = []

    def add(self, effort: int, recalls: Floats, weights: Floats) -> None:
        """There is a recall and a weight for each query."""
        mean = float(np.average(recalls, weights=weights))
        variance = float(np.average((recalls - mean) ** 2, weights=weights))
        # Uneven weights make a sample worth fewer queries than it has (Kish's effective size).
        count = weights.sum() ** 2 / np.square(weights).sum()
        # One miss more than was seen, so that a clean sample does not promise a perfect recall.
        error = math.sqrt(variance / count + (1 / (count * self.k)) ** 2)
        self.efforts.append(effort)
        self.recalls.append(mean)
        self.floors.append(mean - _CAUTION * error)

    def claim_at(self, effort: int) -> float:
        """The measured recall, lowered where the sample leaves it uncertain by more than a claim may be off."""
        measured, floor = (_between(effort, self.efforts, values) for values in (self.recalls, self.floors))
        error = (measured - floor) / _CAUTION
        return measured - max(0.0, _CLAIM_CAUTION * error - _CLAIM_TOLERANCE)

    def _effort_reaching(self, values: list[float], wanted: float) -> float:
        at = next((at for at, value in enumerate(values) if value >= wanted), None)
        if not at:
            return math.inf if at is None else self.efforts[0]
        share = (wanted - values[at - 1]) / (values[at] - values[at - 1])
        return float(self.efforts[at - 1] * (self.efforts[at] / self.efforts[at - 1]) ** share)

    def effort_for(self, target: float) -> float:
        """Infinite when no measured effort reaches the target."""
        waived = min(_WAIVED_RECALL, (1 - target) / 2)
        # A target is a claim too, so a small sample has to clear it by as much as a claim is lowered.
        claimed = self._effort_reaching([self.claim_at(effort) for effort in self.efforts], target)
        likely = max(claimed, self._effort_reaching(self.floors, target - waived))
        cautious = max(claimed, self._effort_reaching(self.floors, target))
        return cautious if cautious <= _DEAR_CAUTION * likely else likely


class Calibration(_Stored):
    queries: int
    curves: list[Curve]
    efforts: list[int] = Field(alias="efs")
    search_seconds: list[float] = Field(alias="walk_seconds")
    scan_seconds: float

    def _curve_for(self, k: int) -> Curve:
        # For a given effort, recall falls as k grows, so the next measured k errs on the safe side.
        return next((curve for curve in self.curves if curve.k >= k), self.curves[-1])

    def effort_for(self, target: float, k: int) -> int | None:
        """The lowest effort that reaches the recall, or None when no measured one does."""
        curve = self._curve_for(k)
        effort = curve.effort_for(target)
        return math.ceil(effort * max(1, k / curve.k)) if effort < math.inf else None

    def recall_at(self, effort: int, k: int) -> float | None:
        """The recall to claim, or None where this k and effort lie outside what was measured."""
        curve = self._curve_for(k)
        if k > curve.k:
            return None
        if effort < curve.efforts[0]:
            # This k is smaller than the curve's, which has no effort so low. Read it at the same ratio of effort to k.
            effort = effort * curve.k // k
        return curve.claim_at(effort)

    def seconds_at(self, effort: int) -> float:
        return _between(effort, self.efforts, self.search_seconds) * max(1, effort / self.efforts[-1])


def _between(x: int, xs: list[int], ys: list[float]) -> float:
    for at in range(1, len(xs)):
        if x <= xs[at]:
            return ys[at - 1] + (ys[at] - ys[at - 1]) * max(0, x - xs[at - 1]) / (xs[at] - xs[at - 1])
    return ys[-1]


def _search_into(
    found: Floats, search: Callable[[Ints, int, int], Floats], chosen: Ints, effort: int, progress: Progress
) -> float:
    """Search for the chosen queries on all cores. Returns the CPU time of one query."""
    depth = min(effort, found.shape[1])

    def timed(run: slice) -> float:
        started = time.thread_time()
        found[chosen[run], :depth] = search(chosen[run], depth, effort)
        return time.thread_time() - started

    # A search costs about as much as 20 of effort before it begins.
    seconds = on_all_cores(timed, row_slices(len(chosen), effort + 20, _EFFORT_A_TASK), progress)
    return sum(seconds) / max(1, len(chosen))


def calibrate(
    search: Callable[[Ints, int, int], Floats],
    truth: Floats,
    weights: Floats,
    scan_seconds: float,
    rows: float = math.inf,
    progress: Progress = unwatched,
) -> Calibration:
    """`search(chosen, k, effort)` gives the distances found for the chosen queries, and `truth` the exact ones.

    `weights` says how many stored points each query stands for, and `rows` how many the index has.
    """
    curves = [Curve(k=k) for k in _MEASURED_KS if k <= truth.shape[1]]
    efforts, seconds = [], []
    found, deep, shallow = np.full_like(truth, np.inf), truth.shape[1], min(_SHALLOW_K, truth.shape[1])
    budget = int(min(_EFFORT_PER_RUNG, max(_LEAST_EFFORT_PER_RUNG, _EFFORT_PER_ROW * rows)))
    # The index that serves has the held-out rows too, and the odds of a miss grow by about the cube root of its size.
    growth = 1 / math.cbrt(1 - len(truth) / rows)
    for rung, effort in enumerate(EFFORT_LADDER):
        unfinished = [curve for curve in curves if not curve.recalls or curve.recalls[-1] < _FULL_RECALL]
        if not unfinished:
            break
        stage = part_of(progress, rung / len(EFFORT_LADDER), rung / len(EFFORT_LADDER))
        count = min(len(truth), max(100, budget // effort))
        asked = np.flatnonzero((hits(found[:count], truth[:count]) < deep) | (np.arange(count) < _TIMED_QUERIES))
        efforts.append(effort)
        seconds.append(_search_into(found, search, asked, effort, stage))
        missing = count + np.flatnonzero(hits(found[count:, :shallow], truth[count:, :shallow]) < shallow)
        few_miss = len(missing) <= max(100, _EFFORT_PER_RUNG // effort)
        if few_miss:
            _search_into(found, search, missing, effort, stage)
        for curve in unfinished:
            if curve.k <= effort:
                judged = len(truth) if curve.k <= shallow and few_miss else count
                recalls = hits(found[:judged, : curve.k], truth[:judged, : curve.k]) / curve.k
                curve.add(effort, recalls / (recalls + growth * (1 - recalls)), weights[:judged])
        # A target recall is met by a scan from here on, and a higher fixed effort claims what this one reached.
        if seconds[-1] > scan_seconds and effort >= max(deep, _LEAST_TOP_EFFORT):
            break
    return Calibration(
        queries=len(truth),
        curves=curves,
        efforts=efforts,
        search_seconds=seconds,
        scan_seconds=scan_seconds,
    )
