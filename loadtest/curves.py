"""Comparing speeds at equal recall: searches timed in turns, and judged by medians."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from loadtest.sets import Truth
from vicino.arrays import Array, Floats

Search = Callable[[Floats, int, int], Array]
"""From queries, k and ef to rows, on one thread."""

_KeyT = TypeVar("_KeyT")
_LADDER = [round(10 * 2 ** (step / 2)) for step in range(17)]
# No speed is compared at a higher recall.
_TOP_RECALL = 0.98


class Sample(NamedTuple):
    ef: int
    recall: float
    per_second: float


Curve = list[Sample]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(trials: Mapping[_KeyT, Callable[[], float]], rounds: int) -> dict[_KeyT, list[float]]:
    """Each trial's figures. Taking turns spreads a noisy moment over all, and leaves none with a warm cache."""
    figures: dict[_KeyT, list[float]] = {key: [] for key in trials}
    for _ in range(rounds):
        for key, trial in trials.items():
            figures[key].append(trial())
    return figures


def least_ef(recall_at: Callable[[int], float], wanted: float, k: int) -> tuple[int, float]:
    """The least ef that reaches the recall, to within 3%, and the recall that it gives."""
    recall_at = cache(recall_at)
    short, enough = k - 1, k
    while recall_at(enough) < wanted:
        if enough > _LADDER[-1]:
            raise RuntimeError(f"recall is only {recall_at(enough):.3f} at ef {enough}; wanted {wanted}")
        short, enough = enough, 2 * enough
    while enough - short > max(1, enough // 32):
        middle = (short + enough) // 2
        short, enough = (middle, enough) if recall_at(middle) < wanted else (short, middle)
    return enough, recall_at(enough)


def measure_curves(searches: Mapping[_KeyT, Search], truth: Truth, rounds: int) -> dict[_KeyT, Curve]:
    """Recall and speed over a ladder of ef, with all the queries in one call."""
    queries, recalls = truth.vectors.queries, dict[tuple[_KeyT, int], float]()
    climbing = list(searches)
    for ef in _LADDER:
        recalls |= {(name, ef): truth.recall(searches[name](queries, truth.k, ef)) for name in climbing}
        climbing = [name for name in climbing if recalls[name, ef] < _TOP_RECALL]
    trials = {(name, ef): partial(seconds_of, partial(searches[name], queries, truth.k, ef)) for name, ef in recalls}
    curves: dict[_KeyT, Curve] = {name: [] for name in searches}
    for (name, ef), seconds in in_turns(trials, rounds).items():
        curves[name].append(Sample(ef, recalls[name, ef], len(queries) / statistics.median(seconds)))
    return curves


def speed_at(curve: Curve, recall: float) -> float:
    """Queries a second at the recall, on a logarithmic line between the samples around it; 0 if it is never reached."""
    for step, sample in enumerate(curve):
        if sample.recall >= recall:
            around = curve[max(0, step - 1) : step + 1]
            return math.exp(np.interp(recall, [s.recall for s in around], [math.log(s.per_second) for s in around]))
    return 0.0
