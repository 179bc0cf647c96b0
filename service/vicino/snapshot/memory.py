"""How much room a snapshot takes."""

import numpy as np

from vicino.snapshot.snapshot import Snapshot

_TABLE_BYTES_PER_ROW, _STORED_BYTES_PER_ROW = 80, 10
_OBJECT_BYTES = b"".__sizeof__()


def memory_bytes(snapshot: Snapshot) -> int:
    """The arrays that queries read, mapped or not, and the metadata. Vectors that stay on disk do not count."""
    table = snapshot.table
    total = (_TABLE_BYTES_PER_ROW + _OBJECT_BYTES * bool(table.metadata_bytes)) * len(table.log)
    total += table.metadata_bytes + table.dead_bytes
    for segment in snapshot.segment_set.segments:
        data, index = segment.data, segment.data.index
        if data.info:
            total += index.resident_bytes
        elif not data.is_on_disk:
            total += index.resident_bytes + (0 if index.vectors is data.raw else data.raw.nbytes)
    return total


def stored_bytes(snapshot: Snapshot) -> int:
    """About what the live points take in the store. It is worked out, since no read may wait for the database."""
    settings, table = snapshot.settings, snapshot.table
    vector_bytes = (settings.dim or 0) * np.dtype(settings.raw_dtype).itemsize
    return table.count * (vector_bytes + _STORED_BYTES_PER_ROW) + table.metadata_bytes
