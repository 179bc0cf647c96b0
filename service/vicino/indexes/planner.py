"""Choosing how to search one part: a pure function of counts and the request."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from vicino.indexes.base import NO_EFFORT
from vicino.indexes.calibration import Calibration
from vicino.kernels.hnsw_search import WalkLimits
from vicino.spec import Strategy

# One slot of a walk's pool costs about as much as scanning this many selected rows.
_ROWS_PER_SLOT = 64
# What a filter passes may lie in a corner of the graph that no calibration saw, so a target takes more effort there.
_FILTER_CAUTION = 1.5
# Keeping a pool sorted takes time by the square of its size.
_WIDEST_POOL = 16_384


class SearchTarget(NamedTuple):
    """How hard to try: at most one of these, and none means exact."""

    ef_search: int | None = None
    target_recall: float | None = None


EXACT = SearchTarget()


class Shape(NamedTuple):
    """A part as the planner sees it. `narrowed` means that more than deletion made `allowed` less than `size`."""

    kind: Strategy
    size: int
    allowed: int
    narrowed: bool
    width: int
    coded: bool
    calibration: Calibration | None


class Plan(NamedTuple):
    name: Literal["scan", "scan_few", "scan_for_target", "descend", "walk", "wide_walk"]
    strategy: Strategy
    nanoseconds: float
    effort: WalkLimits = NO_EFFORT
    expected_recall: float | None = None


def scan_nanoseconds(shape: Shape, k: int) -> float:
    per_row = 2 + shape.width / 40 if shape.coded else 8 + shape.width / 5
    return shape.allowed * per_row * (1 if shape.allowed == shape.size else 2) + k * (400 + 2 * shape.width)


def _walk_nanoseconds(shape: Shape, pool: float) -> float:
    return pool * (500 + shape.width + pool / 4)


def _ef_for_target(shape: Shape, k: int, target: float) -> int | None:
    """None when the graph cannot reach the target, or a scan is no slower."""
    calibration = shape.calibration
    ef = calibration.ef_for(target, k) if calibration else None
    if calibration is None or ef is None or calibration.seconds_at(ef) >= calibration.scan_seconds:
        return None
    return math.ceil(ef * _FILTER_CAUTION) if shape.narrowed else ef


def _plan_walk(shape: Shape, k: int, ef: int) -> Plan:
    if min(ef, shape.size) > _WIDEST_POOL:
        return Plan("scan", "brute", scan_nanoseconds(shape, k))
    expected = shape.calibration.recall_at(ef, k) if shape.calibration and not shape.narrowed else None
    if shape.allowed == shape.size:
        pool = min(ef, shape.size)
        return Plan("walk", "hnsw", _walk_nanoseconds(shape, pool), WalkLimits(ef, ef, ef), expected)
    # Few allowed rows spread the pool over many nodes, which by itself raises recall, so fewer need to be kept.
    share = shape.allowed / shape.size
    keep = min(ef, max(2 * k + 8, math.ceil(ef * share**0.7)), shape.allowed)
    pool = math.ceil(max(ef, keep / share))
    if shape.narrowed and shape.allowed <= _ROWS_PER_SLOT * pool:
        return Plan("scan_few", "brute", scan_nanoseconds(shape, k))
    # The walk gives up, and the scan takes over, at the point where the scan would have cost as much.
    max_pool = min(max(2 * pool + 64, shape.allowed // _ROWS_PER_SLOT), 2 * _WIDEST_POOL)
    return Plan("wide_walk", "hnsw", _walk_nanoseconds(shape, pool), WalkLimits(ef, keep, max_pool), expected)


@lru_cache(maxsize=1_024)
def plan(shape: Shape, k: int, aim: SearchTarget) -> Plan:
    scan = scan_nanoseconds(shape, k)
    if shape.kind in ("kd_tree", "ball_tree"):
        if shape.narrowed and shape.allowed * shape.allowed <= 50 * k * shape.size:
            return Plan("scan_few", "brute", scan)
        # A tree visits about twice as many rows with each further dimension, up to all of them.
        visited = min(shape.size, (k + 30) * 2 ** min(shape.width, 30) * shape.size / shape.allowed)
        return Plan("descend", shape.kind, visited * (20 + shape.width))
    if shape.kind == "brute" or aim == EXACT:
        return Plan("scan", "brute", scan)
    ef = aim.ef_search if aim.target_recall is None else _ef_for_target(shape, k, aim.target_recall)
    if ef is None:
        return Plan("scan_for_target", "brute", scan)
    return _plan_walk(shape, k, max(ef, k))
