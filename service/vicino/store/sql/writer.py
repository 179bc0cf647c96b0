"""Changing the store within one transaction."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from sqlalchemy import ClauseElement, Connection, Insert, Text, Update, bindparam, cast, delete, func, insert, update
from sqlalchemy.dialects import sqlite

from vicino.store.records import GARBAGE_BYTES, Block, Change, Definition, Edit, Head, Stamp
from vicino.store.sparse_bytes import sparse_to_bytes
from vicino.store.sql import schema
from vicino.store.sql.database import CHANGES_CHANNEL, Database, translated
from vicino.store.sql.reader import STAMP, Reader

BLOCK_BYTES = 4 << 20
_MIN_ROW_BYTES = 256

# PostgreSQL's sequences can commit out of order, so the version comes from a locked row.
_LOCK = STAMP.with_for_update()
_STAMP = update(schema.store)
_STAMP_AND_NOTIFY = _STAMP.returning(func.pg_notify(CHANGES_CHANNEL, cast(schema.store.c.version, Text)))
_HEAD = (
    update(schema.datasets)
    .where(schema.datasets.c.uid == bindparam("dataset"))
    .values(garbage=schema.datasets.c.garbage + bindparam("more_garbage"))
)
_INSERT_BLOCK, _INSERT_CONTENT, _INSERT_EDIT = insert(schema.blocks), insert(schema.contents), insert(schema.edits)
_COUNTERS = ("version", "defined_at", "next_seq", "highest_id", "changed_rows")


def new_uid() -> str:
    return uuid.uuid4().hex


def is_small(block_bytes: int) -> bool:
    return block_bytes < BLOCK_BYTES // 16


def _block_slices(dense_bytes: int, block: Block) -> Iterator[slice]:
    """Runs of rows that take about BLOCK_BYTES each, with their metadata and sparse parts."""
    start = size = 0
    metadata = block.attributes.metadata.tolist()
    sparse_bytes = repeat(0) if block.sparse is None else block.sparse.row_bytes.tolist()
    for row, (text, sparse) in enumerate(zip(metadata, sparse_bytes, strict=False)):
        if size >= BLOCK_BYTES:
            yield slice(start, row)
            start, size = row, 0
        size += max(dense_bytes + sparse + len(text or b""), _MIN_ROW_BYTES)
    yield slice(start, len(metadata))


def _definition_row(definition: Definition) -> dict[str, Any]:
    terms = definition.space.term_fit
    return {"document": definition.model_dump_json(), "term_fit": terms.content.data if terms else None}


@cache
def _sqlite_text(statement: ClauseElement, columns: tuple[str, ...]) -> str:
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=list(columns)))


class Transaction(Reader):
    """The store's only writer for now. All that it changes gets the one version `version`."""

    def __init__(self, connection: Connection, embedded: bool) -> None:
        super().__init__(connection, Stamp(*connection.execute(_LOCK).one()))
        self._embedded = embedded
        self._driver: Any = connection.connection.driver_connection
        self.version = self.stamp.version + 1
        self.changes: list[Change] = []
        self._renamed: list[str] = []

    def _execute(self, statement: Insert | Update, values: dict[str, Any]) -> None:
        """For the statements of every write. SQLAlchemy takes longer over each than SQLite does, so it is bypassed."""
        if self._embedded:
            self._driver.execute(_sqlite_text(statement, tuple(values)), values)
        else:
            self.connection.execute(statement, values)

    @property
    def names(self) -> list[str]:
        """Of the datasets and aliases that the transaction touched."""
        return self._renamed + [change.head.name for change in self.changes]

    @property
    def renames(self) -> bool:
        """Whether a name came, went or now stands for other points, so that a follower must read all names again."""
        return bool(self._renamed)

    def note_rename(self, name: str) -> None:
        self._renamed.append(name)

    @property
    def raises_version(self) -> bool:
        return self.renames or bool(self.changes)

    @property
    def resulting_version(self) -> int:
        return self.version if self.raises_version else self.stamp.version

    def create_dataset(self, name: str, definition: Definition) -> Head:
        head = Head(new_uid(), name, self.version, self.version)
        self.connection.execute(insert(schema.datasets), head._asdict())
        self.connection.execute(insert(schema.definitions), {"dataset": head.uid, **_definition_row(definition)})
        self.note_rename(name)
        return head

    def drop_dataset(self, head: Head) -> None:
        """Its blocks are left for `sweep`, which removes them without holding up other writes."""
        self.connection.execute(delete(schema.datasets).where(schema.datasets.c.uid == head.uid))
        for table in (schema.definitions, schema.edits):
            self.connection.execute(delete(table).where(table.c.dataset == head.uid))
        self.note_rename(head.name)

    def set_aliases(self, aliases: Mapping[str, str | None]) -> None:
        """Point each alias at the dataset with that uid, or remove it for None."""
        for alias, uid in aliases.items():
            self.connection.execute(delete(schema.aliases).where(schema.aliases.c.alias == alias))
            if uid is not None:
                self.connection.execute(insert(schema.aliases), {"alias": alias, "dataset": uid})
            self.note_rename(alias)

    def insert_block(self, owner: str, block: Block) -> int:
        """Store the points, with no ids if the block has none. Returns how many small blocks that made."""
        assert block.raw is not None
        raw, small = block.raw.astype(block.raw.dtype.newbyteorder("<"), copy=False), 0
        for rows in _block_slices(raw[0].nbytes, block):
            uid, seqs = new_uid(), block.seqs[rows]
            has_gaps = seqs[-1] - seqs[0] >= len(seqs)
            content = {
                "offsets": (seqs - seqs[0]).astype("<i8").tobytes() if has_gaps else None,
                "ids": orjson.dumps(block.ids[rows]) if block.ids else b"",
                "attributes": block.attributes[rows].to_bytes(),
                "vectors": np.ascontiguousarray(raw[rows]).reshape(-1).view(np.uint8).data,
                "sparse": None if block.sparse is None else sparse_to_bytes(block.sparse[rows]),
            }
            size = sum(len(part) for part in content.values() if part is not None)
            header = {"first_seq": int(seqs[0]), "last_seq": int(seqs[-1]), "first_id": 0, "rows": len(seqs)}
            self._execute(_INSERT_BLOCK, {"uid": uid, "owner": owner, "bytes": size, **header})
            self._execute(_INSERT_CONTENT, {"block": uid, **content})
            small += is_small(size)
        return small

    def record(
        self, head: Head, definition: Definition | None = None, blocks: Sequence[Block] = (), edit: Edit | None = None
    ) -> Head:
        """Store one change to a dataset. `head` carries the counters that the caller moved."""
        head = head._replace(version=self.version)
        garbage = sum(self.insert_block(head.uid, block) for block in blocks)
        if definition is not None:
            head = head._replace(defined_at=self.version)
            where = schema.definitions.c.dataset == head.uid
            self.connection.execute(update(schema.definitions).where(where), _definition_row(definition))
        if edit is not None and edit.size:
            garbage += edit.size
            seqs = {"deleted": edit.deleted.astype("<i8").tobytes(), "patched": edit.patched.astype("<i8").tobytes()}
            self._execute(
                _INSERT_EDIT,
                {"dataset": head.uid, "version": self.version, "attributes": edit.attributes.to_bytes(), **seqs},
            )
        counters = {name: getattr(head, name) for name in _COUNTERS}
        self._execute(_HEAD, {"dataset": head.uid, "more_garbage": garbage, **counters})
        self.changes.append(Change(head, definition, blocks, edit if edit is not None and edit.size else None))
        return head

    def add_garbage(self, uid: str, freed_bytes: int) -> None:
        """Count the metadata that an edit left dead, so that a few large rows call for a vacuum too."""
        if freed_bytes >= GARBAGE_BYTES:
            self._execute(_HEAD, {"dataset": uid, "more_garbage": freed_bytes // GARBAGE_BYTES})

    def commit(self) -> None:
        """Returns once the change is on disk."""
        if self.raises_version:
            names = {"names_version": self.version} if self.renames else {}
            self._execute(_STAMP if self._embedded else _STAMP_AND_NOTIFY, {"version": self.version, **names})
        # The reply to a commit can be lost after the server has carried it out.
        with translated("" if self._embedded else "; the write may or may not be stored"):
            self.connection.commit()


@contextmanager
def transaction(database: Database) -> Iterator[Transaction]:
    """Rolled back unless the caller commits."""
    with database.exclusive() as connection:
        yield Transaction(connection, database.embedded)
