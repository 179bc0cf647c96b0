"""Copying a whole store, as it stands at one moment, into an empty one of either kind."""

import logging
import shutil
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from vicino.errors import ConflictError, quoted
from vicino.store.disk.folder import DataFolder
from vicino.store.disk.manifest import Cache, Manifest
from vicino.store.sql import schema
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader
from vicino.store.sql.upgrade import upgrade
from vicino.store.sql.writer import BLOCK_BYTES, new_uid, transaction

_log = logging.getLogger(__name__)

_ROWS_PER_STEP = 256
_blocks, _contents = schema.blocks.c, schema.contents.c
_CONTENTS = select(schema.contents).execution_options(returns_bytes=True)


class Copied(NamedTuple):
    datasets: int
    version: int


def _refuse_data(reader: Reader) -> None:
    if names := sorted(head.name for head in reader.heads()):
        raise ConflictError(
            f"the destination already has the datasets {quoted(names)}; nothing was changed, so choose an empty one"
        )


def _copy_blocks(source: Connection, target: Connection) -> None:
    """Those of datasets: an import that is still being staged has not happened yet."""
    headers = source.execute(select(schema.blocks).where(_blocks.owner.in_(select(schema.datasets.c.uid)))).all()
    step, size = [], 0
    for header in headers:
        step.append(header._asdict())
        size += header.bytes
        if size >= BLOCK_BYTES or len(step) >= _ROWS_PER_STEP or header is headers[-1]:
            contents = source.execute(_CONTENTS.where(_contents.block.in_([row["uid"] for row in step])))
            target.execute(insert(schema.blocks), step)
            target.execute(insert(schema.contents), [row._asdict() for row in contents])
            step, size = [], 0


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in schema.tables.sorted_tables:
        if table is not schema.store:
            # A store without datasets may still hold the unswept blocks of dropped ones.
            target.execute(delete(table))
        if table not in (schema.store, schema.stagings, schema.blocks, schema.contents):
            for rows in source.execute(select(table)).partitions(_ROWS_PER_STEP):
                target.execute(insert(table), [row._asdict() for row in rows])
    _copy_blocks(source, target)


def _copy_segments(source: Cache, target: Cache, version: int) -> None:
    manifest = source.read(Manifest)
    if manifest is None or manifest.read_at > version:
        return
    target.path.mkdir()
    try:
        for segment in manifest.segments:
            # With its time of change, by which a start tells that the vectors on disk need not be read.
            shutil.copy2(source.path / segment.file, target.path / segment.file)
        target.write(manifest)
    except FileNotFoundError:
        _log.warning("an index was replaced while it was being copied, so the copy will build its own")
        shutil.rmtree(target.path, ignore_errors=True)


def copy_store(source: Database, caches: Path | None, target: Database, folder: DataFolder) -> Copied:
    """All or nothing. The segments under `caches` go to `folder`, so that the copy walks the very same graphs."""
    upgrade(target)
    with target.reading() as connection:
        _refuse_data(Reader(connection))
    # The copy's history parts from the original's here, and no segment of one may ever be taken for the other's.
    uid = new_uid()
    if caches:
        # Before the store, which must have reached every version that a segment was read at.
        with source.reading() as connection:
            reader = Reader(connection)
            heads = reader.heads()
        for head in heads:
            original = Cache(caches / folder.cache(reader.stamp.uid, head.uid).name)
            _copy_segments(original, Cache(folder.cache(uid, head.uid)), reader.stamp.version)
    with transaction(target) as writer, source.reading() as connection:
        _refuse_data(writer)
        reader = Reader(connection)
        _copy_tables(connection, writer.connection)
        version = max(reader.stamp.version, writer.stamp.version)
        writer.connection.execute(update(schema.store).values(uid=uid, version=version, names_version=version))
        writer.commit()
        folder.signals.announce_write([*(head.name for head in reader.heads()), *reader.aliases()])
        return Copied(len(reader.heads()), version)
