"""How wide a walk must be when only some of a graph's rows are allowed: a pure function of counts."""

import math

from vicino.indexes.base import Demand
from vicino.kernels.hnsw_search import WalkLimits

# One slot of a walk's pool costs about as much as scanning this many selected rows.
_ROWS_PER_SLOT = 64
# Keeping a pool sorted takes time by the square of its size.
_WIDEST_POOL = 16_384
# A hard query's pool may grow to twice its ef, but by no more than this. A wide pool has little left to find.
_MOST_RIVALS = 32


def unfiltered(ef: int) -> WalkLimits:
    widest = ef + min(ef, _MOST_RIVALS)
    return WalkLimits(ef, widest, ef, widest)


def walk_nanoseconds(pool: int, width: int) -> float:
    return pool * (500 + width + pool / 4)


def plan_walk(size: int, demand: Demand, ef: int) -> tuple[WalkLimits, int] | None:
    """The walk's limits, and how many nodes its pool is likely to hold. None when a scan costs less."""
    if min(ef, size) > _WIDEST_POOL:
        return None
    limits = unfiltered(ef)
    usual = (ef + limits.with_rivals) // 2
    if demand.allowed == size:
        return limits, min(usual, size)
    # Few allowed rows spread the pool over many nodes, which by itself raises recall, so fewer need to be kept.
    share = demand.allowed / size
    keep = min(ef, max(2 * demand.k + 8, math.ceil(usual * share**0.7)), demand.allowed)
    pool = math.ceil(max(usual, keep / share))
    if demand.narrowed and demand.allowed <= _ROWS_PER_SLOT * pool:
        return None
    # The walk gives up, and the scan takes over, at the point where the scan would have cost as much.
    max_pool = min(max(2 * pool + 64, demand.allowed // _ROWS_PER_SLOT), 2 * _WIDEST_POOL)
    return limits._replace(keep=keep, max_pool=max_pool), pool
