"""What a dataset reports of itself."""

from vicino.builds import merge_policy
from vicino.builds.status import build_status
from vicino.features.named import category_code
from vicino.features.transform import MISSING_CATEGORY
from vicino.indexes.base import SCAN
from vicino.indexes.inverted import INVERTED
from vicino.messages.datasets import DatasetInfo, Fitted, IndexInUse, SegmentSummary
from vicino.snapshot.segment import Segment
from vicino.snapshot.snapshot import Snapshot


def _fitted(snapshot: Snapshot) -> Fitted | None:
    space = snapshot.searched().space
    fit = space.fit
    if fit is None:
        return None
    categories = {}
    names = [feature.name for feature in snapshot.settings.features or () if feature.type == "category"]
    for name, codes in zip(names, fit.category_codes, strict=True):
        by_code = {category_code(value): value for value in snapshot.definition.categories.get(name, ())}
        # A stored fit can outlive a value that was pruned, whose text is then no longer known.
        values = (by_code.get(code) for code in codes if code in by_code or code == MISSING_CATEGORY)
        categories[name] = sorted(values, key=lambda value: (value is None, str(value)))
    return Fitted(
        count=snapshot.fit_policy.fitted_count(space, snapshot.table.count),
        center=fit.center,
        scale=fit.scale,
        medians=fit.medians,
        categories=categories or None,
        pca_components=len(fit.pca_components) if fit.pca_components else None,
        terms=fit.terms.size if fit.terms else None,
    )


def _summary(snapshot: Snapshot, segment: Segment) -> SegmentSummary:
    index, rows = segment.data.index, len(segment.data.seqs)
    dead_rows = rows - merge_policy.live_rows(snapshot, segment)
    kind = INVERTED if snapshot.searched().space.settings.only_terms else index.kind
    return SegmentSummary(kind=kind, rows=rows, dead_rows=dead_rows, **index.details())


def describe(snapshot: Snapshot, version: int) -> DatasetInfo:
    segments = [_summary(snapshot, segment) for segment in snapshot.searched().built]
    indexed = sum(segment.rows - segment.dead_rows for segment in segments)
    return DatasetInfo(
        **dict(snapshot.settings),
        **build_status(snapshot)._asdict(),
        name=snapshot.head.name,
        count=snapshot.table.count,
        version=version,
        classes=list(snapshot.class_counts),
        fitted=_fitted(snapshot),
        index_in_use=IndexInUse(
            kind=segments[0].kind if segments else INVERTED if snapshot.settings.only_terms else SCAN,
            exact=not snapshot.searched().is_approximate,
            segments=segments,
            unindexed=snapshot.table.count - indexed,
        ),
    )
