"""How much memory a snapshot takes."""

from vicino.snapshot.snapshot import View

_TABLE_BYTES_PER_ROW = 80


def memory_bytes(view: View) -> int:
    """The arrays that queries read, mapped or not, with the metadata's size judged from a sample."""
    total = _TABLE_BYTES_PER_ROW * len(view.table.log)
    for part in view.layout.parts:
        index = part.stored.index
        total += index.vectors.nbytes + sum(array.nbytes for array in index.save().arrays.values())
        if part.stored.segment is None and index.vectors is not part.stored.raw:
            total += part.stored.raw.nbytes
    metadata = view.table.log.metadata.values
    step = len(metadata) // 1_000 + 1
    return total + step * sum(text.__sizeof__() for text in metadata[::step].tolist() if text)
