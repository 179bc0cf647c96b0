"""Running one build job: from the store's points to a segment file."""

from pathlib import Path

import numpy as np

from vicino.arrays import Floats, Ints, positions_in
from vicino.builds.job import Job
from vicino.indexes.base import Progress, Saved
from vicino.indexes.registry import build_index, save_index
from vicino.snapshot.segment import SegmentData
from vicino.store.disk.manifest import SegmentInfo
from vicino.store.disk.segment_file import write_segment
from vicino.store.records import NO_SEQS
from vicino.store.sql.database import Database
from vicino.store.sql.reader import Reader


def _read_points(reader: Reader, job: Job, base: SegmentData | None) -> tuple[Ints, Floats]:
    """The base's rows, dead ones too since its graph runs through them, and then the job's live points."""
    settings, count = job.space.settings, len(base.seqs) if base else 0
    seqs = np.empty(count + job.rows, np.int64)
    raw = np.empty((len(seqs), settings.dim or 0), settings.raw_dtype)
    if base:
        seqs[:count], raw[:count] = base.seqs, base.raw
    edit, first_seq = reader.edit(job.dataset), job.base.next_seq if job.base else job.first_seq
    deleted = np.sort(edit.deleted) if edit else NO_SEQS
    for block in reader.blocks(job.dataset, settings.raw_dtype, first_seq):
        if block.raw is None or block.seqs[0] >= job.next_seq:
            break
        wanted = (block.seqs < job.next_seq) & (positions_in(deleted, block.seqs) < 0)
        rows = slice(count, count + int(wanted.sum()))
        seqs[rows], raw[rows], count = block.seqs[wanted], block.raw if wanted.all() else block.raw[wanted], rows.stop
    return seqs[:count], raw[:count]


def build_segment(database: Database, path: Path, job: Job, progress: Progress) -> SegmentInfo | None:
    """None when every point was deleted meanwhile."""
    base = SegmentData.mapped(path.parent, job.base, job.space, verify=True) if job.base else None
    with database.reading() as connection:
        reader = Reader(connection)
        seqs, raw = _read_points(reader, job, base)
    if not len(seqs):
        return None
    progress(0.05)
    vectors = job.space.transform(raw)
    index = build_index(
        vectors, job.space.metric, job.spec, lambda share: progress(0.05 + 0.9 * share), base.index if base else None
    )
    saved = save_index(index)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_segment(path, Saved(saved.arrays | {"seqs": seqs, "raw": raw}, saved.facts))
    return SegmentInfo(file=path.name, next_seq=job.next_seq, planned_at=job.planned_at, read_at=reader.stamp.version)
