"""Points that are stored but belong to no dataset yet, so that a long import holds the write lock only briefly."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import delete, insert, update

from vicino.errors import DiskFullError, StoreUnavailableError, UnavailableError
from vicino.store.records import Block, Head
from vicino.store.sql import schema
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.vacuum import STEP_ASIDE_SECONDS, sweep
from vicino.store.sql.writer import Transaction, new_uid, transaction

_log = logging.getLogger(__name__)
_blocks, _datasets = schema.blocks.c, schema.datasets.c


class Staging:
    """Its blocks count their seqs from 0."""

    def __init__(self, database: Database) -> None:
        self._database, self._uid = database, new_uid()
        self._own_row = schema.stagings.c.uid == self._uid
        self._small_blocks = 0
        self.rows = 0

    def _keep_alive(self, writer: Transaction) -> None:
        now = {"touched_at": int(time.time())}
        if not self.rows:
            writer.connection.execute(insert(schema.stagings), {"uid": self._uid, **now})
        elif not writer.connection.execute(update(schema.stagings).where(self._own_row), now).rowcount:
            raise StoreUnavailableError("the import stalled so long that its rows were discarded; send it again")

    def add(self, block: Block) -> None:
        with transaction(self._database) as writer:
            self._keep_alive(writer)
            self._small_blocks += writer.insert_block(self._uid, block)
            writer.commit()
        self.rows += len(block.seqs)
        time.sleep(STEP_ASIDE_SECONDS)

    def blocks(self, dtype: str, numbered: bool) -> Iterator[Block]:
        """The points as an empty dataset would get them. `numbered` ones were staged without ids."""
        with self._database.reading() as connection:
            for block in Reader(connection).blocks(self._uid, dtype):
                yield replace(block, ids=block.seqs.tolist()) if numbered else block

    def hand_over(self, writer: Transaction, head: Head, first_id: int) -> None:
        """Append the points to the dataset. Blocks without ids count theirs from `first_id`."""
        self._keep_alive(writer)
        moved = {
            "owner": head.uid,
            "first_id": _blocks.first_seq + first_id,
            "first_seq": _blocks.first_seq + head.next_seq,
            "last_seq": _blocks.last_seq + head.next_seq,
        }
        garbage = {"garbage": _datasets.garbage + self._small_blocks}
        writer.connection.execute(update(schema.blocks).where(_blocks.owner == self._uid).values(moved))
        writer.connection.execute(update(schema.datasets).where(_datasets.uid == head.uid).values(garbage))
        writer.connection.execute(delete(schema.stagings).where(self._own_row))
        # The transaction's own list of changes lacks these blocks, and this has the catalog read the store instead.
        writer.note_rename(head.name)

    def abandon(self) -> None:
        with transaction(self._database) as writer:
            writer.connection.execute(delete(schema.stagings).where(self._own_row))
            writer.commit()
        sweep(self._database)


@contextmanager
def staged(database: Database) -> Iterator[Staging]:
    """A staging whose blocks are removed on any failure. After a crash they expire."""
    staging = Staging(database)
    try:
        yield staging
    except BaseException:
        try:
            if staging.rows:
                staging.abandon()
        except (UnavailableError, DiskFullError) as error:
            _log.warning("the space of a failed import is reclaimed later: %s", error)
        raise
