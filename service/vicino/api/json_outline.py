"""Finding where a large JSON body can be cut, without parsing it. The parser still judges every byte."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import orjson

from vicino.arrays import Array, Ints

Buffer = bytes | bytearray
# A block of one-digit numbers, which is the slowest kind, holds the interpreter lock for some milliseconds.
BLOCK_BYTES = 256 << 10
# A body with more fields than this allows fits no model, so its outline is of no use.
_MAX_OUTER_MARKS = 500
# Parsing a value takes about as long as passing over this many bytes of a string.
_BYTES_PER_VALUE = 50
_KEY = re.compile(rb'\s*("[^"]*")\s*:')
_ITEM_START = re.compile(rb"\s*+[^,\]]")
_QUOTE, _COMMA, _OPEN_LIST = b'",['
_DEPTH_STEPS = np.zeros(256, np.int8)
_DEPTH_STEPS[list(b"[{")], _DEPTH_STEPS[list(b"]}")] = 1, -1


class Marks(NamedTuple):
    """The commas, brackets and braces of one block that lie outside strings, and the depth after each."""

    offsets: Ints
    characters: Array
    depths: Ints


class LongList(NamedTuple):
    """A field of the outermost object. A run of its items lies between each of `cuts` and the next."""

    name: str
    cuts: list[int]
    """The offsets of its `[`, of about one of its commas for each block, and of its `]`."""


def marks_of(body: Buffer) -> Iterator[Marks]:
    depth, in_string, escaped = 0, False, False
    for start in range(0, len(body), BLOCK_BYTES):
        block = body[start : start + BLOCK_BYTES]
        if escaped:
            block = b" " + block[1:]
        if b"\\" in block:
            block = block.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        escaped = block.endswith(b"\\")
        codes = np.frombuffer(block, np.uint8)
        # A bracket differs from its brace in this one bit.
        folded = codes | 0x20
        found = np.flatnonzero((codes == _QUOTE) | (codes == _COMMA) | (folded == ord("{")) | (folded == ord("}")))
        is_quote = codes[found] == _QUOTE
        outside = ~is_quote & (np.logical_xor.accumulate(is_quote) == in_string)
        in_string ^= bool(np.count_nonzero(is_quote) % 2)
        if len(found := found[outside]):
            depths = depth + np.cumsum(_DEPTH_STEPS[codes[found]])
            depth = int(depths[-1])
            yield Marks(start + found, codes[found], depths)


def count_values(body: Buffer) -> int:
    return sum(int(np.count_nonzero(_DEPTH_STEPS[marks.characters] >= 0)) for marks in marks_of(body))


def _name_after(body: Buffer, offset: int) -> str | None:
    key = _KEY.match(body, offset + 1)
    with suppress(orjson.JSONDecodeError):
        return str(orjson.loads(key[1])) if key else None
    return None


def longest_list(body: Buffer) -> LongList | None:
    """The field that takes longest to parse, if that is a list."""
    # For each mark of the outermost object and each end of its fields' values, the work of parsing up to there.
    work: dict[int, int] = {}
    commas, seen = list[int](), 0
    for offsets, characters, depths in marks_of(body):
        outer = np.flatnonzero(depths - (_DEPTH_STEPS[characters] > 0) <= 1)
        if len(work) + len(outer) > _MAX_OUTER_MARKS:
            return None
        work |= {int(offsets[at]): int(offsets[at] + _BYTES_PER_VALUE * (seen + at)) for at in outer}
        commas += offsets[(depths == 2) & (characters == _COMMA)][:1].tolist()
        seen += len(offsets)
    if not work:
        return None
    # The last list of a body that was cut short has no end of its own.
    work[len(body)] = len(body) + _BYTES_PER_VALUE * seen
    first, last = max(pairwise(work), key=lambda span: work[span[1]] - work[span[0]])
    name = _name_after(body, max((offset for offset in work if offset < first), default=first))
    # Of two fields with one name, the later counts.
    later = [_name_after(body, offset) for offset in work if offset >= last]
    if body[first] != _OPEN_LIST or name is None or name in later:
        return None
    cuts = (comma for comma in commas if first < comma < last and _ITEM_START.match(body, comma + 1))
    return LongList(name, [first, *cuts, last])
