"""What a dataset reports of itself."""

from vicino.builds.status import build_status
from vicino.builds.summary import index_in_use
from vicino.errors import ShardUnavailableError
from vicino.features.named import category_code
from vicino.features.transform import MISSING_CATEGORY
from vicino.messages.datasets import DatasetInfo, Fitted
from vicino.snapshot.snapshot import Snapshot


def _fitted(snapshot: Snapshot) -> Fitted | None:
    # A fit that follows the points cannot be made without every shard, and the rest of a description can.
    if snapshot.fit_policy.nanoseconds and any(shard.state != "serving" for shard in snapshot.shard_infos):
        return None
    try:
        space = snapshot.searched().space
    except ShardUnavailableError:
        return None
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


def describe(snapshot: Snapshot, version: int) -> DatasetInfo:
    return DatasetInfo(
        **dict(snapshot.settings),
        **build_status(snapshot)._asdict(),
        name=snapshot.head.name,
        count=snapshot.table.count,
        version=version,
        classes=list(snapshot.class_counts),
        fitted=_fitted(snapshot),
        index_in_use=index_in_use(snapshot),
    )
