"""The keyword arguments of the client's methods, named as the HTTP contract names them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from vicino.arrays import Array
from vicino.spec import Label, Metric, Missing, PointId, Refit, Scaler, Weights

Ids = Collection[PointId] | Array


class Changes(TypedDict, total=False):
    metric: Metric
    p: float | None
    scaler: Scaler
    refit: Refit
    feature_weights: Sequence[float] | Array | Mapping[str, float] | None
    pca: int | None
    missing: Missing
    index: Mapping[str, Any]
    defaults: Mapping[str, Any]
    projections: Sequence[Mapping[str, Any]] | None
    tuned: bool | None
    sparse: Mapping[str, Any]
    text: Mapping[str, Any]
    svd: int | None
    shards: int | None
    ttl_seconds: float | None


class Settings(Changes, total=False):
    dim: int
    dtype: Literal["float32", "float64"]
    features: Sequence[Mapping[str, Any]]


class Search(TypedDict, total=False):
    k: int
    radius: float
    exact: bool
    effort: int
    ef_search: int
    target_recall: float
    filter: Mapping[str, Any]
    exclude: Ids
    include: Sequence[Literal["metadata", "vector", "text", "neighbors"]]
    min_version: int
    explain: bool
    # Beside a dense query these make it hybrid: `text` or `sparse` for one query, and `texts` or `sparse` for a batch.
    text: str
    texts: Collection[str]
    sparse: Any
    fusion: Mapping[str, float]


class Regress(Search, total=False):
    weights: Weights
    coverage: float


class Classify(Regress, total=False):
    tie_break: Literal["smallest", "nearest"]
    positive_label: Label
    threshold: float
    class_weight: Literal["balanced"]


class Recommend(Search, total=False):
    strategy: Literal["average", "best"]
    lookup_from: str
    on_unknown: Literal["error", "skip"]
    diversity: float
    group_by: str
    per_group: int
    boost: Mapping[str, Any]
    offset: int
    candidates: int
