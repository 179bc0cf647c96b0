"""What a dataset reports of itself."""

from typing import NamedTuple

from vicino.datasets import build_state, refitting, schedule
from vicino.datasets.parts import Part
from vicino.datasets.view import View
from vicino.features.encoding import category_code
from vicino.indexes.hnsw import HnswIndex
from vicino.indexes.kinds import AUTO_EXACT_BELOW
from vicino.messages.datasets import DatasetInfo, Fitted, IndexInUse, SegmentSummary, Status

_TABLE_BYTES_PER_ROW = 80


class BuildStatus(NamedTuple):
    status: Status
    progress: float
    error: str | None = None


def _changes_no_answer(view: View) -> bool:
    """Whether a scan answers in the wanted space now, and a scan is all that the build would give."""
    kind, layout = view.settings.index.kind, view.searched()
    only_scans = kind == "brute" or (kind == "auto" and view.table.count < AUTO_EXACT_BELOW)
    scanning = all(part.stored.index.kind == "brute" for part in layout.parts)
    return only_scans and scanning and layout.space.key == view.wanted_space.key


def build_status(view: View) -> BuildStatus:
    refit_due = refitting.is_due(view)
    if not refit_due and schedule.next_job(view) is None:
        return BuildStatus("ready", 1.0)
    state = build_state.shown(view.cache, schedule.attempt_key(view))
    if state.error:
        return BuildStatus("failed", 0.0, state.error)
    if not refit_due and not schedule.is_wished(view) and _changes_no_answer(view):
        return BuildStatus("ready", 1.0)
    return BuildStatus("building", round(state.progress, 3))


def is_built(view: View) -> bool:
    """Whether nothing that was wished for remains to be built, or the build has failed."""
    return not schedule.is_wished(view) or build_status(view).status != "building"


def _fitted(view: View) -> Fitted | None:
    fit = view.searched().space.fit
    if fit is None:
        return None
    categories = {}
    names = [feature.name for feature in view.settings.features or () if feature.type == "category"]
    for name, codes in zip(names, fit.category_codes, strict=True):
        by_code = {category_code(value): value for value in view.definition.categories.get(name, ())}
        categories[name] = sorted((by_code.get(code) for code in codes), key=lambda value: (value is None, str(value)))
    return Fitted(
        count=view.table.count if view.definition.fits_lazily else fit.count,
        center=fit.center,
        scale=fit.scale,
        medians=fit.medians,
        categories=categories or None,
        pca_components=len(fit.pca_components) if fit.pca_components else None,
    )


def _summary(view: View, part: Part) -> SegmentSummary:
    index, rows = part.stored.index, len(part.stored.seqs)
    summary = SegmentSummary(kind=index.kind, rows=rows, dead_rows=rows - schedule.live_rows(view, part))
    if isinstance(index, HnswIndex):
        summary.walks_on = "sketch" if len(index.sketch.rows) else "codes" if index.graph.on_codes else "floats"
    return summary


def describe(view: View, version: int) -> DatasetInfo:
    segments = [_summary(view, part) for part in view.searched().segments]
    indexed = sum(segment.rows - segment.dead_rows for segment in segments)
    return DatasetInfo(
        **dict(view.settings),
        **build_status(view)._asdict(),
        name=view.head.name,
        count=view.table.count,
        version=version,
        classes=list(view.class_counts()),
        fitted=_fitted(view),
        index_in_use=IndexInUse(
            kind=segments[0].kind if segments else "brute", segments=segments, unindexed=view.table.count - indexed
        ),
    )


def memory_bytes(view: View) -> int:
    """The arrays that queries read, mapped or not, with the metadata's size judged from a sample."""
    total = _TABLE_BYTES_PER_ROW * len(view.table.log)
    for part in view.layout.parts:
        index = part.stored.index
        total += index.vectors.nbytes + sum(array.nbytes for array in index.save().arrays.values())
        if part.stored.segment is None and index.vectors is not part.stored.raw:
            total += part.stored.raw.nbytes
    metadata = view.table.log.metadata.values
    step = len(metadata) // 1_000 + 1
    return total + step * sum(text.__sizeof__() for text in metadata[::step].tolist() if text)
