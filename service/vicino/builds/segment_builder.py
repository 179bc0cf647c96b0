"""Running one build job: from the store's points to a segment file."""

from pathlib import Path

import numpy as np

from vicino.arrays import Array, Floats, Ints, positions_in, row_slices
from vicino.builds.job import Job
from vicino.indexes.base import Progress, Saved
from vicino.indexes.registry import build_index, save_index
from vicino.snapshot.segment import SegmentData
from vicino.snapshot.sparse_part import SparsePart
from vicino.sparse_rows import SparseRows
from vicino.store.disk.manifest import SegmentInfo
from vicino.store.disk.segment_file import write_segment
from vicino.store.disk.spill import empty_on_disk
from vicino.store.records import NO_SEQS
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader

# Up to this many values, a file for them would cost more than it saves.
_VALUES_IN_MEMORY = 1 << 23


def _room_for(job: Job, shape: tuple[int, int], dtype: str, folder: Path) -> Array:
    spills = job.spec.on_disk and shape[0] * shape[1] > _VALUES_IN_MEMORY
    return empty_on_disk(shape, dtype, folder) if spills else np.empty(shape, dtype)


def _transformed(job: Job, raw: Floats, sparse: SparseRows | None, folder: Path) -> Floats:
    transform = job.space.transform
    if transform.is_identity:
        return raw
    vectors = _room_for(job, (len(raw), transform.width), job.space.settings.dtype or "float64", folder)
    for run in row_slices(len(raw), max(transform.width, raw.shape[1])):
        vectors[run] = job.space.vectors(raw[run], None if sparse is None else sparse.without_texts()[run])
    return vectors


def _read_points(
    reader: Reader, job: Job, folder: Path, base: SegmentData | None
) -> tuple[Ints, Floats, SparseRows | None]:
    """The base's rows, dead ones too since its graph runs through them, and then the job's live points."""
    settings, count = job.space.settings, len(base.seqs) if base else 0
    seqs = np.empty(count + job.rows, np.int64)
    raw = _room_for(job, (len(seqs), settings.dim or 0), settings.raw_dtype, folder)
    if base:
        seqs[:count], raw[:count] = base.seqs, base.raw
    sparse = [base.sparse.rows()] if base and base.sparse else []
    edit, first_seq = reader.edit(job.dataset), job.base.next_seq if job.base else job.first_seq
    deleted = np.sort(edit.deleted) if edit else NO_SEQS
    for block in reader.blocks(job.dataset, settings.raw_dtype, first_seq):
        if block.raw is None or block.seqs[0] >= job.next_seq:
            break
        wanted = (block.seqs < job.next_seq) & (positions_in(deleted, block.seqs) < 0)
        rows = slice(count, count + int(wanted.sum()))
        seqs[rows], raw[rows], count = block.seqs[wanted], block.raw if wanted.all() else block.raw[wanted], rows.stop
        if block.sparse is not None:
            sparse.append(block.sparse if wanted.all() else block.sparse[wanted])
    return seqs[:count], raw[:count], SparseRows.joined(sparse) if sparse else None


def build_segment(database: Database, path: Path, job: Job, progress: Progress) -> SegmentInfo | None:
    """None when every point was deleted meanwhile."""
    base = SegmentData.mapped(path.parent, job.base, job.space, verify=True) if job.base else None
    caches = path.parent.parent
    with database.reading() as connection:
        reader = Reader(connection)
        seqs, raw, sparse = _read_points(reader, job, caches, base)
    if not len(seqs):
        return None
    progress(0.05)
    vectors = _transformed(job, raw, sparse, caches)
    index = build_index(
        vectors, job.space.metric, job.spec, lambda share: progress(0.05 + 0.9 * share), base.index if base else None
    )
    saved = save_index(index)
    if sparse is not None:
        saved.arrays.update(SparsePart(sparse, job.space).saved(with_fit=not job.first_seq))
    path.parent.mkdir(parents=True, exist_ok=True)
    on_disk = ("vectors", "raw") if index.is_on_disk else ()
    write_segment(path, Saved(saved.arrays | {"seqs": seqs, "raw": raw}, saved.facts), on_disk)
    return SegmentInfo(file=path.name, next_seq=job.next_seq, planned_at=job.planned_at, read_at=reader.stamp.version)
