"""Reclaiming the store's space, in short transactions that change no point and raise no version."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sqlalchemy import Row, delete, select, update

from vicino.arrays import Ints, positions_in
from vicino.store.records import NO_SEQS, Attributes, Block, Edit, Head
from vicino.store.sql import schema
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.writer import BLOCK_BYTES, Transaction, is_small, new_uid, transaction

STAGING_EXPIRY_SECONDS = 600
_BLOCKS_PER_STEP = 256
# Locks are not fair, so a loop of transactions must step aside for a write to get its turn.
STEP_ASIDE_SECONDS = 0.002

_blocks, _datasets = schema.blocks.c, schema.datasets.c
_Header = Row[*tuple[Any, ...]]


def _runs(headers: list[_Header], touched: Ints) -> Iterator[list[_Header]]:
    """Groups of neighbouring blocks that are worth rewriting as one."""
    run: list[_Header] = []
    size, has_edits = 0, False
    for header in [*headers, None]:
        edited = header is not None and bool(
            touched.searchsorted(header.first_seq) < touched.searchsorted(header.last_seq, "right")
        )
        joins = header is not None and (edited or is_small(header.bytes))
        if not joins or size >= BLOCK_BYTES or len(run) >= _BLOCKS_PER_STEP:
            if has_edits or len(run) > 1:
                yield run
            run, size, has_edits = [], 0, False
        if header is not None and joins:
            run.append(header)
            size, has_edits = size + header.bytes, has_edits or edited


def _delete_blocks(writer: Transaction, uids: list[str]) -> None:
    writer.connection.execute(delete(schema.contents).where(schema.contents.c.block.in_(uids)))
    writer.connection.execute(delete(schema.blocks).where(_blocks.uid.in_(uids)))


def _rewrite(writer: Transaction, uid: str, dtype: str, run: list[_Header], edit: Edit) -> None:
    merged = Block.joined(list(writer.blocks(uid, dtype, run[0].first_seq, run[-1].last_seq)))
    patches = positions_in(edit.patched, merged.seqs)
    for field in Attributes.__dataclass_fields__:
        getattr(merged.attributes, field)[patches >= 0] = getattr(edit.attributes, field)[patches[patches >= 0]]
    kept = merged[positions_in(edit.deleted, merged.seqs) < 0]
    _delete_blocks(writer, [header.uid for header in run])
    if len(kept.seqs):
        writer.insert_block(uid, kept)


def vacuum(database: Database, head: Head, stopping: Callable[[], bool] = lambda: False) -> None:
    """Fold the edits up to `head`'s version into the blocks, merge small blocks, and purge those edits.

    An edit may be applied twice without harm, so a reader between two steps is right. One that has yet to reach
    `head`'s version must load the dataset anew, which is why callers pass a head that is a few seconds old.
    """
    # Replicas that took the claim from one another would each start over, and a long vacuum would never end.
    with database.turn_to_vacuum() as granted:
        if granted:
            _fold_edits(database, head, stopping)


def _fold_edits(database: Database, head: Head, stopping: Callable[[], bool]) -> None:
    claim, this_dataset = new_uid(), _datasets.uid == head.uid
    with transaction(database) as writer:
        claiming = update(schema.datasets).where(this_dataset, _datasets.purged_version < head.version)
        if not writer.connection.execute(claiming, {"vacuum_claim": claim}).rowcount:
            return
        dtype = writer.definition(head.uid).settings.raw_dtype
        writer.commit()
    with database.reading() as connection:
        edit = Edit.combined([Reader(connection).edit(head.uid) or Edit.deleting(NO_SEQS)])
        listing = select(schema.blocks).where(_blocks.owner == head.uid).order_by(_blocks.last_seq)
        headers = list(connection.execute(listing))
    edit = Edit(np.sort(edit.deleted), edit.patched, edit.attributes)
    for run in [*_runs(headers, np.union1d(edit.deleted, edit.patched)), None]:
        with transaction(database) as writer:
            # After a lost connection another replica may have taken over, with newer patches than these.
            if stopping() or writer.connection.scalar(select(_datasets.vacuum_claim).where(this_dataset)) != claim:
                return
            if run is not None:
                _rewrite(writer, head.uid, dtype, run, edit)
            else:
                purged = (schema.edits.c.dataset == head.uid, schema.edits.c.version <= head.version)
                writer.connection.execute(delete(schema.edits).where(*purged))
                counters = {"purged_version": head.version, "purged_garbage": head.garbage}
                writer.connection.execute(update(schema.datasets).where(this_dataset).values(counters))
            writer.commit()
        time.sleep(STEP_ASIDE_SECONDS)
    _shrink(database)


def sweep(database: Database) -> None:
    """Remove the blocks of dropped datasets and of abandoned stagings."""
    expired = schema.stagings.c.touched_at < int(time.time()) - STAGING_EXPIRY_SECONDS
    owners = select(_datasets.uid).union(select(schema.stagings.c.uid).where(~expired))
    orphans = select(_blocks.uid, _blocks.bytes).where(_blocks.owner.not_in(owners)).limit(_BLOCKS_PER_STEP)
    while True:
        with transaction(database) as writer:
            writer.connection.execute(delete(schema.stagings).where(expired))
            found = writer.connection.execute(orphans).all()
            within_step = np.cumsum([row.bytes for row in found]) <= 4 * BLOCK_BYTES
            _delete_blocks(writer, [row.uid for row in found[: max(1, int(within_step.sum()))]])
            writer.commit()
        if not found:
            break
        time.sleep(STEP_ASIDE_SECONDS)
    _shrink(database)


def _shrink(database: Database) -> None:
    while database.return_free_pages():
        time.sleep(STEP_ASIDE_SECONDS)
