"""A segment on disk: named arrays that are mapped where they lie, with a format version and a checksum.

The file is the magic, the arrays (each on a cache line), a JSON footer, the footer's length, and an XXH3 of all that.
"""

import mmap
import os
import struct
from pathlib import Path

import numpy as np
import orjson
import xxhash

from vicino.arrays import CACHE_LINE, Array
from vicino.indexes.base import Saved
from vicino.store.disk.folder import file_errors, sync_folder

# Segments are derived, so other arrays need only a new number here: an old file counts as damaged and is rebuilt.
_MAGIC = b"VICINO segment 1"
_WORD = struct.Struct("<Q")
# One long sync would keep the disk from the store's commits.
_SYNC_BYTES = 4 << 20


class DamagedSegmentError(Exception):
    """The file is missing, or its content is wrong."""


def write_segment(path: Path, saved: Saved) -> None:
    partial, checksum, places = path.with_suffix(".partial"), xxhash.xxh3_64(), {}
    try:
        with partial.open("wb") as file:

            def write(content: bytes | memoryview) -> None:
                for start in range(0, len(content), _SYNC_BYTES):
                    if start:
                        os.fsync(file.fileno())
                    file.write(content[start : start + _SYNC_BYTES])
                checksum.update(content)

            write(_MAGIC)
            written: dict[int, int] = {}
            for name, array in saved.arrays.items():
                if id(array) not in written:
                    write(bytes(-file.tell() % CACHE_LINE))
                    written[id(array)] = file.tell()
                    write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                places[name] = (written[id(array)], array.dtype.str, array.shape)
            footer = orjson.dumps({"arrays": places, "facts": saved.facts})
            write(footer + _WORD.pack(len(footer)))
            file.write(_WORD.pack(checksum.intdigest()))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


@file_errors("a segment cannot be mapped just now")
def map_segment(path: Path, verify: bool) -> Saved:
    """`verify` reads the whole file, which a file that was written a moment ago can do without."""
    try:
        with path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if content[: len(_MAGIC)] != _MAGIC:
            raise ValueError("it is not a segment of this format")
        if verify and _WORD.pack(xxhash.xxh3_64_intdigest(content[: -_WORD.size])) != content[-_WORD.size :]:
            raise ValueError("its checksum is wrong")
        footer_end = len(content) - 2 * _WORD.size
        footer = orjson.loads(content[footer_end - _WORD.unpack_from(content, footer_end)[0] : footer_end])
        arrays: dict[str, Array] = {
            name: np.frombuffer(content, dtype, int(np.prod(shape)), offset).reshape(shape)
            for name, (offset, dtype, shape) in footer["arrays"].items()
        }
    except (FileNotFoundError, ValueError, struct.error) as error:
        raise DamagedSegmentError(f"segment {path.name} cannot be used: {error}") from error
    return Saved(arrays, footer["facts"])
