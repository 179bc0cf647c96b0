"""A segment on disk: named arrays that are mapped where they lie, with a format version and a checksum.

The file is the magic, the arrays (each on a cache line), a JSON footer, the footer's length, and an XXH3 of all that.
Arrays that stay on disk come last and have an XXH3 of their own instead, so that a start need not read them.
"""

import mmap
import os
import struct
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
import xxhash

from vicino.arrays import CACHE_LINE, Array
from vicino.indexes.base import AT_RANDOM, Saved
from vicino.store.disk.folder import file_errors, sync_folder

# Segments are derived, so other arrays need only a new number here: an old file counts as damaged and is rebuilt.
_MAGIC = b"VICINO segment 1"
_WORD = struct.Struct("<Q")
# One long sync would keep the disk from the store's commits.
_SYNC_BYTES = 4 << 20
_BACKDATED_SECONDS = 10


class DamagedSegmentError(Exception):
    """The file is missing, or its content is wrong."""


class _OnDisk(NamedTuple):
    """Where the arrays that stay on disk lie, their checksum, and the time of change that the file was given.

    That time is in the past, so any later write to the file shows.
    """

    start: int = 0
    stop: int = 0
    checksum: int = 0
    changed_at: int = 0


def write_segment(path: Path, saved: Saved, on_disk: Collection[str] = ()) -> None:
    """`on_disk` names the arrays that need not be in memory."""
    partial, checksum, places = path.with_suffix(".partial"), xxhash.xxh3_64(), {}
    try:
        with partial.open("wb") as file:
            written: dict[int, int] = {}

            def write(content: bytes | memoryview, digest: xxhash.xxh3_64) -> None:
                # Pieces end at round offsets of the file, which lets the system cache them as huge pages.
                for start in range(-(file.tell() % _SYNC_BYTES), len(content), _SYNC_BYTES):
                    if start > 0:
                        os.fsync(file.fileno())
                    file.write(piece := content[max(start, 0) : start + _SYNC_BYTES])
                    digest.update(piece)

            def write_arrays(names: Collection[str], digest: xxhash.xxh3_64) -> None:
                for name in names:
                    array = saved.arrays[name]
                    if id(array) not in written:
                        write(bytes(-file.tell() % CACHE_LINE), digest)
                        written[id(array)] = file.tell()
                        write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, digest)
                    places[name] = (written[id(array)], array.dtype.str, array.shape)

            write(_MAGIC, checksum)
            write_arrays([name for name in saved.arrays if name not in on_disk], checksum)
            start, own_checksum = file.tell(), xxhash.xxh3_64()
            write_arrays(on_disk, own_checksum)
            apart = _OnDisk(start, file.tell(), own_checksum.intdigest(), int(time.time()) - _BACKDATED_SECONDS)
            footer = orjson.dumps(
                {"arrays": places, "facts": saved.facts} | ({"on_disk": tuple(apart)} if on_disk else {})
            )
            write(footer + _WORD.pack(len(footer)), checksum)
            file.write(_WORD.pack(checksum.intdigest()))
            file.flush()
            if on_disk:
                os.utime(file.fileno(), (apart.changed_at, apart.changed_at))
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    # The footer says what the checksum covers, so it is read before it is known to be sound.
    with file_errors("a segment cannot be mapped just now"):
        try:
            yield
        except (FileNotFoundError, ValueError, TypeError, AttributeError, struct.error) as error:
            raise DamagedSegmentError(f"segment {path.name} cannot be used: {error}") from error


def _mapped(path: Path, advice: int = mmap.MADV_NORMAL) -> memoryview:
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content.madvise(advice)
    return memoryview(content)


def _ask_for_huge_pages(content: memoryview, size: int) -> None:
    """A walk reads at random, and with small pages each read also misses the CPU's cache of addresses.

    Only Linux has the advice, and not every build of it.
    """
    with suppress(AttributeError, OSError):
        cast(mmap.mmap, content.obj).madvise(mmap.MADV_HUGEPAGE, 0, size)


def _footer_of(content: memoryview) -> tuple[Any, _OnDisk]:
    if content[: len(_MAGIC)] != _MAGIC:
        raise ValueError("it is not a segment of this format")
    end = len(content) - 2 * _WORD.size
    footer = orjson.loads(content[end - _WORD.unpack_from(content, end)[0] : end])
    return footer, _OnDisk(*footer.get("on_disk", ()))


def _verify(content: memoryview, apart: _OnDisk, was_changed: bool) -> None:
    checksum = xxhash.xxh3_64(content[: apart.start])
    checksum.update(content[apart.stop : -_WORD.size])
    if _WORD.pack(checksum.intdigest()) != content[-_WORD.size :]:
        raise ValueError("its checksum is wrong")
    if apart.stop and was_changed and xxhash.xxh3_64_intdigest(content[apart.start : apart.stop]) != apart.checksum:
        raise ValueError("the checksum of its vectors is wrong")


def _array(content: memoryview, offset: int, dtype: str, shape: list[int]) -> Array:
    return np.frombuffer(content, dtype, int(np.prod(shape)), offset).reshape(shape)


def map_segment(path: Path, verify: bool) -> Saved:
    """`verify` reads the file, which one that was written a moment ago can do without.

    It reads the arrays that stay on disk only if something has written to the file since; `scrub` checks those.
    """
    with _reading(path):
        content = _mapped(path)
        footer, apart = _footer_of(content)
        _ask_for_huge_pages(content, apart.start or len(content))
        if verify:
            _verify(content, apart, was_changed=path.stat().st_mtime != apart.changed_at)
        arrays = {name: _array(content, *place) for name, place in footer["arrays"].items()}
        if apart.stop:
            # A second map, since a scan needs the system to read ahead, and a rescoring needs it not to.
            scattered = _mapped(path, mmap.MADV_RANDOM)
            places = {name: place for name, place in footer["arrays"].items() if place[0] >= apart.start}
            arrays |= {name + AT_RANDOM: _array(scattered, *place) for name, place in places.items()}
    return Saved(arrays, footer["facts"])


def scrub(path: Path) -> Generator[int, None, None]:
    """Check the arrays that stay on disk, and yield the size of each piece that was read."""
    with _reading(path), path.open("rb") as file:
        _, apart = _footer_of(_mapped(path))
        checksum = xxhash.xxh3_64()
        for start in range(apart.start, apart.stop, _SYNC_BYTES):
            checksum.update(piece := os.pread(file.fileno(), min(_SYNC_BYTES, apart.stop - start), start))
            yield len(piece)
        if checksum.intdigest() != apart.checksum:
            raise ValueError("the checksum of its vectors is wrong")
