"""The k best (distance, row) pairs of each query, as a heap with the worst on top. Lower rows win ties."""

from vicino.arrays import Floats, Ints
from vicino.kernels.jit import inlined

# A heap starts full of (infinity, VACANT), so its top is always the distance to beat.
VACANT = 2**62


@inlined
def _worse(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance > other_distance or (distance == other_distance and row > other_row)


@inlined
def _replace_top(rows: Ints, distances: Floats, query: int, size: int, row: int, distance: float) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(
            distances[query, child + 1], rows[query, child + 1], distances[query, child], rows[query, child]
        ):
            child += 1
        if not _worse(distances[query, child], rows[query, child], distance, row):
            break
        rows[query, at], distances[query, at] = rows[query, child], distances[query, child]
        at = child
    rows[query, at], distances[query, at] = row, distance


@inlined
def offer(rows: Ints, distances: Floats, query: int, row: int, distance: float) -> None:
    if _worse(distances[query, 0], rows[query, 0], distance, row):
        _replace_top(rows, distances, query, rows.shape[1], row, distance)


@inlined
def sort_heaps(rows: Ints, distances: Floats) -> None:
    """Turn every heap into a list, nearest first, padded with row -1 at an infinite distance."""
    for query in range(len(rows)):
        for size in range(rows.shape[1] - 1, -1, -1):
            worst_row, worst_distance = rows[query, 0], distances[query, 0]
            _replace_top(rows, distances, query, size, rows[query, size], distances[query, size])
            rows[query, size], distances[query, size] = -1 if worst_row == VACANT else worst_row, worst_distance
