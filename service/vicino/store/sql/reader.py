"""Reading the store within one transaction."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Connection, Executable, Row, bindparam, case, func, null, select

from vicino.store.part import Part
from vicino.store.records import Attributes, Block, Definition, Edit, Head, Stamp
from vicino.store.sparse_bytes import sparse_from_bytes
from vicino.store.sql import schema

_datasets, _blocks, _contents, _edits = schema.datasets.c, schema.blocks.c, schema.contents.c, schema.edits.c
# Blocks and edits are fetched some megabytes at a time, since a driver holds a whole result in memory.
_FETCH_BYTES, _FEW_ROWS, _FEW_VERSIONS = 16 << 20, 64, 4

STAMP = select(schema.store)
_HEADS = select(*(_datasets[name] for name in Head._fields)).where(_datasets.version > bindparam("since"))
_DEFINITION = select(schema.definitions).where(schema.definitions.c.dataset == bindparam("uid"))
_BLOCK_SIZES = (
    select(_blocks.last_seq, _blocks.bytes)
    .where(_blocks.owner == bindparam("uid"), _blocks.last_seq.between(bindparam("first"), bindparam("last")))
    .order_by(_blocks.last_seq)
)
_BLOCK_SPANS = _BLOCK_SIZES.with_only_columns(_blocks.first_seq, _blocks.last_seq)
_BLOCKS = (
    _BLOCK_SIZES.execution_options(returns_bytes=True)
    .with_only_columns(
        _blocks.first_seq,
        _blocks.first_id,
        _blocks.rows,
        _contents.offsets,
        _contents.ids,
        _contents.attributes,
        *(
            case((_blocks.last_seq >= bindparam("vectors_from"), _contents[part]), else_=null()).label(part)
            for part in ("vectors", "sparse")
        ),
    )
    .join_from(schema.blocks, schema.contents, _contents.block == _blocks.uid)
)
_EDIT_SIZES = (
    select(_edits.version, func.length(_edits.attributes))
    .where(_edits.dataset == bindparam("uid"), _edits.version.between(bindparam("first"), bindparam("last")))
    .order_by(_edits.version)
)
_EDITS = _EDIT_SIZES.execution_options(returns_bytes=True).with_only_columns(
    _edits.deleted, _edits.patched, _edits.attributes
)
LAST = 2**62


def _block(row: Row[*tuple[Any, ...]], dtype: str) -> Block:
    offsets = np.arange(row.rows) if row.offsets is None else np.frombuffer(row.offsets, "<i8")
    # A staged block without ids learns them when it is published.
    ids = orjson.loads(row.ids) if row.ids else list(range(row.first_id, row.first_id + row.rows))
    stored = np.dtype(dtype).newbyteorder("<")
    raw = None if row.vectors is None else np.frombuffer(row.vectors, stored).reshape(row.rows, -1)
    sparse = None if row.sparse is None else sparse_from_bytes(row.sparse, row.rows)
    return Block(row.first_seq + offsets, ids, Attributes.from_bytes(row.attributes, row.rows), raw, sparse)


def _edit(row: Row[*tuple[Any, ...]]) -> Edit:
    deleted, patched = np.frombuffer(row.deleted, "<i8"), np.frombuffer(row.patched, "<i8")
    return Edit(deleted, patched, Attributes.from_bytes(row.attributes, len(patched)))


def _fetches(first: int, last: int, sizes: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The keys from `first` to `last`, in ranges of some megabytes each. `sizes` has each row's key and bytes."""
    pending = 0
    for key, size in sizes:
        if pending >= _FETCH_BYTES:
            yield first, key - 1
            first, pending = key, 0
        pending += size
    yield first, last


class Reader:
    def __init__(self, connection: Connection, stamp: Stamp | None = None) -> None:
        self.connection = connection
        self.stamp = stamp or Stamp(*connection.execute(STAMP).one())
        self._part: Part | None = connection.get_execution_options().get("part")
        self._found_heads: dict[int, list[Head]] = {}

    def heads(self, since: int = -1) -> list[Head]:
        """The datasets that changed after the version, as they were first found. A follower asks more than once."""
        if since not in self._found_heads:
            query = _HEADS.where(_datasets.uid == self._part.dataset) if self._part else _HEADS
            self._found_heads[since] = [Head(*row) for row in self.connection.execute(query, {"since": since})]
        return self._found_heads[since]

    def aliases(self) -> dict[str, str]:
        """Each alias, with the uid of its dataset."""
        return {} if self._part else {row.alias: row.dataset for row in self.connection.execute(select(schema.aliases))}

    def definition(self, uid: str) -> Definition:
        row = self.connection.execute(_DEFINITION, {"uid": uid}).one()
        definition = Definition.model_validate_json(row.document)
        if definition.fit and definition.fit.terms:
            definition.fit.terms.content = np.frombuffer(row.term_fit, np.uint8)
        return definition

    def _sizes(self, query: Executable, uid: str, first: int, last: int) -> list[Any]:
        return list(self.connection.execute(query, {"uid": uid, "first": first, "last": last}))

    def blocks(self, uid: str, dtype: str, first: int = 0, last: int = LAST, vectors_from: int = 0) -> Iterator[Block]:
        """The points from seq `first` on, in the blocks that end by `last`, deleted ones included."""
        if (part := self._part) is None:
            return self._blocks(uid, dtype, first, last, vectors_from)
        spans = self._sizes(_BLOCK_SPANS, uid, first, last)
        runs = (list(run) for wanted, run in groupby(spans, lambda span: part.may_hold(*span)) if wanted)
        blocks = (
            each for run in runs for each in self._blocks(uid, dtype, max(first, run[0][0]), run[-1][1], vectors_from)
        )
        return (own for own in map(part.of, blocks) if len(own.seqs))

    def _blocks(self, uid: str, dtype: str, first: int, last: int, vectors_from: int) -> Iterator[Block]:
        sizes = self._sizes(_BLOCK_SIZES, uid, first, last) if last - first >= _FEW_ROWS else []
        for start, end in _fetches(first, last, sizes):
            rows = self.connection.execute(
                _BLOCKS, {"uid": uid, "first": start, "last": end, "vectors_from": vectors_from}
            )
            # Single writes leave tiny blocks, which cost a follower as much each as they do together.
            for (tiny, _), run in groupby(rows.all(), lambda row: (row.rows < _FEW_ROWS, row.vectors is None)):
                blocks = (_block(row, dtype) for row in run)
                for block in [Block.joined(list(blocks))] if tiny else blocks:
                    yield block if block.seqs[0] >= first else block[block.seqs >= first]

    def edit(self, uid: str, since: int = -1) -> Edit | None:
        """The edits after version `since`, as one. Patches that later ones replace are let go along the way."""
        first, last = since + 1, self.stamp.version
        sizes = self._sizes(_EDIT_SIZES, uid, first, last) if last - first >= _FEW_VERSIONS else []
        edits: list[Edit] = []
        for start, end in _fetches(first, last, sizes):
            edits += map(_edit, self.connection.execute(_EDITS, {"uid": uid, "first": start, "last": end}))
            if len(edits) > 1:
                edits = [Edit.combined(edits)]
        if edits and self._part:
            return Edit.deleting(edits[0].deleted)
        return edits[0] if edits else None
