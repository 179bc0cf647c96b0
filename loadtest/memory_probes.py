"""What memory gives one core: the wait for a line that is in no cache, and the rate of reading in order."""

from collections.abc import Callable

import numba
import numpy as np

from loadtest.curves import seconds_of
from vicino.arrays import CACHE_LINE, Ints, aligned_empty

_WORDS_A_LINE = CACHE_LINE // 8
_STEPS, _BYTES_READ = 1 << 20, 1 << 29


@numba.njit  # type: ignore[untyped-decorator]
def follow(lines: Ints, places: Ints, steps: int) -> None:
    """Move each place along its chain. Only the reads of different places can overlap."""
    for _ in range(steps):
        for chain in range(len(places)):
            places[chain] = lines[places[chain], 0]


@numba.njit  # type: ignore[untyped-decorator]
def total(quarters: Ints) -> int:
    """The sum of four rows, read side by side, since a single stream leaves the prefetchers partly idle."""
    result = 0
    for at in range(quarters.shape[1]):
        result += quarters[0, at] + quarters[1, at] + quarters[2, at] + quarters[3, at]
    return result


def ring(size: int) -> tuple[Ints, Ints]:
    """Cache lines of this many bytes in all, each naming the next of one random cycle, and that cycle's order."""
    order = np.random.default_rng(0).permutation(max(1, size // CACHE_LINE))
    lines = aligned_empty((len(order), _WORDS_A_LINE), np.int64)
    lines[order, 0] = np.roll(order, -1)
    return lines, order


def chase(lines: Ints, order: Ints, chains: int) -> Callable[[], float]:
    """A trial that gives the nanoseconds for each line, with this many chains spread evenly around the ring."""
    places = order[np.arange(chains) * len(order) // chains]
    follow(lines, places, _STEPS // chains)
    return lambda: 1e9 * seconds_of(lambda: follow(lines, places, _STEPS // chains)) / _STEPS


def stream(size: int) -> Callable[[], float]:
    """A trial that reads this many bytes over and over, and gives the bytes a second."""
    quarters = aligned_empty((4, max(1, size // 32)), np.int64)
    quarters[...] = 1
    passes = max(1, _BYTES_READ // quarters.nbytes)
    total(quarters)
    return lambda: passes * quarters.nbytes / seconds_of(lambda: [total(quarters) for _ in range(passes)])
