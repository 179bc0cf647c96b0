"""The one point in five that `tune` never learns from, so that it can score and calibrate what was learnt.

The choice follows from a point's id alone. So it is the same in every process, after an export and an import, and for
a second `tune`, and it needs no list of points.
"""

import numpy as np
import xxhash

from vicino.arrays import Bools, Ints
from vicino.snapshot.snapshot import Snapshot

HELD_OUT_SHARE = 0.2
# 2**64 divided by the golden ratio. Its multiples spread evenly, so any run of ids gives up almost exactly its share.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def is_held_out(snapshot: Snapshot, rows: Ints) -> Bools:
    ids = snapshot.table.ids
    keys = ids.keys.values[rows]
    hashes, is_text = keys[:, 0].astype(np.uint64) * _GOLDEN, keys[:, 1] != 0
    hashes[is_text] = [xxhash.xxh3_64_intdigest(str(text).encode()) for text in ids.of_rows(rows[is_text])]
    return np.asarray(hashes < np.uint64(HELD_OUT_SHARE * 2**64))
