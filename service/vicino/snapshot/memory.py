"""How much memory a snapshot takes."""

from vicino.snapshot.snapshot import Snapshot

_TABLE_BYTES_PER_ROW = 80


def memory_bytes(snapshot: Snapshot) -> int:
    """The arrays that queries read, mapped or not, with the metadata's size judged from a sample."""
    total = _TABLE_BYTES_PER_ROW * len(snapshot.table.log)
    for segment in snapshot.segment_set.segments:
        index = segment.data.index
        total += index.vectors.nbytes + sum(array.nbytes for array in index.save().arrays.values())
        if segment.data.info is None and index.vectors is not segment.data.raw:
            total += segment.data.raw.nbytes
    metadata = snapshot.table.log.metadata.values
    step = len(metadata) // 1_000 + 1
    return total + step * sum(text.__sizeof__() for text in metadata[::step].tolist() if text)
