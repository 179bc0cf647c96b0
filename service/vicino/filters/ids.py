"""Point ids as keys, which say which ids are the same."""

import re
from collections.abc import Sequence

import numpy as np

from vicino import limits
from vicino.arrays import Array
from vicino.spec import PointId

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def _key(point_id: PointId) -> tuple[int, int]:
    if isinstance(point_id, int):
        return point_id, 0
    if _INTEGER.fullmatch(point_id) and limits.MIN_INTEGER <= int(point_id) <= limits.MAX_INTEGER:
        return int(point_id), 0
    # Python's string hash is keyed afresh in each process, so nobody can choose ids that collide in 127 bits.
    return hash(point_id), hash(point_id + "\0") | 1


def all_integers(ids: Sequence[PointId]) -> bool:
    return str not in set(map(type, ids))


def keys_of(ids: Sequence[PointId]) -> Array:
    """Two integers for each id, equal just when the ids are: (n, 0) for `n` and for `"n"`, and otherwise a hash."""
    if not all_integers(ids):
        return np.array([_key(point_id) for point_id in ids], np.int64)
    keys = np.zeros((len(ids), 2), np.int64)
    keys[:, 0] = np.fromiter(ids, np.int64, len(ids))
    return keys
