"""Checks that points must pass before they are stored."""

import math
from collections.abc import Sequence
from typing import Any

import orjson

from vicino import limits
from vicino.arrays import Array, Ints
from vicino.errors import InvalidError, quoted
from vicino.features.parse import Place
from vicino.kernels.bits import with_bits
from vicino.snapshot.ids import first_repeat, highest_integer, keys_of
from vicino.snapshot.rows import RowTable
from vicino.spec import PointId
from vicino.store.records import NO_SEQS

_LABEL_KINDS = {int: "integers", str: "strings", bool: "booleans"}


def _check_value(value: Any, depth: int) -> None:
    kind = type(value)
    if kind is dict or kind is list:
        if depth > limits.MAX_METADATA_DEPTH:
            raise ValueError(f"is nested more than {limits.MAX_METADATA_DEPTH} deep")
        for element in value.values() if kind is dict else value:
            if type(element) is not str:
                _check_value(element, depth + 1)
    elif kind is float and not math.isfinite(value):
        raise ValueError(f"holds {value}; expected finite numbers")
    elif kind is int and not limits.MIN_INTEGER <= value <= limits.MAX_INTEGER:
        raise ValueError(f"holds {quoted(value)}; expected integers of at most 64 bits, so send it as a string")


def metadata_bytes(metadata: dict[str, Any] | None, place: Place, item: int) -> bytes | None:
    """The metadata as it is stored."""
    if metadata is None:
        return None
    try:
        _check_value(metadata, 1)
    except ValueError as error:
        raise InvalidError(f"{place(item)}.metadata: {error}") from None
    content = orjson.dumps(metadata)
    if len(content) > limits.MAX_METADATA_BYTES:
        raise InvalidError(
            f"{place(item)}.metadata: has {len(content)} bytes; the limit is {limits.MAX_METADATA_BYTES}"
        )
    # orjson's result keeps a kilobyte of spare room, which a million points cannot afford.
    return bytes(memoryview(content))


def label_type(table: RowTable, replaced: Ints = NO_SEQS) -> type | None:
    """Of the points that stay; None if none of them has a label."""
    staying = table.rows_in(with_bits(table.live & table.labelled, table.size, replaced, False), limit=1)
    return type(table.attributes(staying).labels[0]) if len(staying) else None


def check_labels(labels: Array, table: RowTable, replaced: Ints, place: Place) -> None:
    """The new labels must be of one type, with each other and with those of the points that stay."""
    listed = labels.tolist()
    kinds = set(map(type, listed)) - {type(None)}
    if not kinds:
        return
    expected = label_type(table, replaced) or type(next(label for label in listed if label is not None))
    if kinds != {expected}:
        item = next(at for at, label in enumerate(listed) if label is not None and type(label) is not expected)
        raise InvalidError(
            f"{place(item)}.label: got {quoted(listed[item])}, but this dataset's labels are {_LABEL_KINDS[expected]}"
        )


def distinct_keys(ids: Sequence[PointId], place: Place) -> Array:
    keys = keys_of(ids)
    if repeat := first_repeat(keys):
        raise InvalidError(f"{place(repeat[1])}.id: {quoted(ids[repeat[1]])} is also the id of {place(repeat[0])}")
    return keys


def first_free_id(highest_id: int, count: int) -> int:
    if highest_id + count > limits.MAX_INTEGER:
        raise InvalidError(f"no ids are left above {highest_id}; give each point its own id")
    return highest_id + 1


def with_all_ids(ids: list[PointId | None], highest_id: int) -> list[PointId]:
    """The ids, with each missing one taken from the counter, above every integer id used so far or here."""
    given = [point_id for point_id in ids if point_id is not None]
    if len(given) == len(ids):
        return given
    missing = len(ids) - len(given)
    first = first_free_id(max(highest_id, highest_integer(keys_of(given))), missing)
    fresh = iter(range(first, first + missing))
    return [next(fresh) if point_id is None else point_id for point_id in ids]
