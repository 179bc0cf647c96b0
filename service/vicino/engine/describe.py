"""What a dataset reports of itself."""

from vicino.builds import merge_policy
from vicino.builds.status import build_status
from vicino.features.named import category_code
from vicino.indexes.hnsw.index import HnswIndex
from vicino.messages.datasets import DatasetInfo, Fitted, IndexInUse, SegmentSummary
from vicino.snapshot.segment import Part
from vicino.snapshot.snapshot import View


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
    summary = SegmentSummary(kind=index.kind, rows=rows, dead_rows=rows - merge_policy.live_rows(view, part))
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
