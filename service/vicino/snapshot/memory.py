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
        total += data.sparse.resident_bytes if data.sparse else 0
        if data.info:
            total += index.resident_bytes
        elif not data.is_on_disk:
            total += index.resident_bytes + (0 if index.vectors is data.raw else data.raw.nbytes)
    fit = snapshot.segment_set.space.term_fit
    return total + (fit.content.nbytes if fit else 0)


def sparse_bytes(snapshot: Snapshot) -> int:
    """About what the live points' sparse parts take in memory."""
    parts = (segment.data.sparse for segment in snapshot.segment_set.segments)
    return sum(part.resident_bytes for part in parts if part) * snapshot.table.count // (snapshot.table.size or 1)


def stored_bytes(snapshot: Snapshot) -> int:
    """About what the live points take in the store. It is worked out, since no read may wait for the database."""
    settings, table = snapshot.settings, snapshot.table
    vector_bytes = (settings.dim or 0) * np.dtype(settings.raw_dtype).itemsize
    # The store has no inverted index, which is about half of a sparse part.
    return table.count * (vector_bytes + _STORED_BYTES_PER_ROW) + table.metadata_bytes + sparse_bytes(snapshot) // 2
