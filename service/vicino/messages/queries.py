"""Finding neighbours, classifying and regressing, one query or many."""

from typing import Annotated, Any, Generic, Literal, NotRequired, Self, TypeVar

from pydantic import ConfigDict, Field, model_validator
from typing_extensions import TypedDict

from vicino import limits
from vicino.messages.common import Document, Filter, Ids, NamedValues, Read, SparseVector, Vector, exactly_one
from vicino.spec import Ef, K, Label, Model, PointId, Recall, ReportedStrategy, Weights

_BATCH = Field(max_length=limits.MAX_BATCH_QUERIES, fail_fast=True)
_FLOWER = [5.1, 3.5, 1.4, 0.2]
_AnswerT = TypeVar("_AnswerT")
Coverage = Annotated[float, Field(gt=0, lt=1)]


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Fusion(Model):
    """How a query with both parts is ranked. A point scores weight / (constant + rank) in each part's ranking."""

    model_config = ConfigDict(frozen=True)

    dense: float = Field(1, ge=0, le=1e30, description="With 0, the sparse part is searched alone")
    sparse: float = Field(1, ge=0, le=1e30, description="With 0, the dense part is searched alone")
    constant: float = Field(60, ge=0, le=1e6)
    depth: K = Field(100, description="How far down each ranking is read; raised to k")

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if not self.dense and not self.sparse:
            raise ValueError("dense and sparse cannot both be 0")
        return self


class SearchOptions(Read):
    k: K | None = Field(None, description="By default the dataset's `defaults.k`")
    radius: float | None = Field(None, description="Only points within it, inclusive; without `k`, all of them")
    exact: bool = False
    effort: Ef | None = Field(None, description="How hard an approximate index tries")
    ef_search: Ef | None = Field(None, description="Another name for `effort`")
    target_recall: Recall | None = None
    filter: Filter | None = None
    exclude: Ids | None = None
    include: Annotated[list[Literal["metadata", "vector", "text", "neighbors"]], Field(max_length=16)] | None = None
    fusion: Fusion | None = None

    @model_validator(mode="after")
    def _one_effort(self) -> Self:
        if self.effort is not None and (self.exact or self.ef_search or self.target_recall):
            raise ValueError("give at most one of exact, effort, ef_search and target_recall")
        if self.exact + (self.ef_search is not None) + (self.target_recall is not None) > 1:
            raise ValueError("give at most one of exact, ef_search and target_recall")
        return self


class RegressOptions(SearchOptions):
    weights: Weights | None = Field(None, description="By default the dataset's `defaults.weights`")
    coverage: Coverage | None = Field(
        None, description="Adds `labels` or an `interval` that holds the true answer this often"
    )


class ClassifyOptions(RegressOptions):
    tie_break: Literal["smallest", "nearest"] = "smallest"
    positive_label: Label | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(None, description="0.5 with only `positive_label`")
    class_weight: Literal["balanced"] | None = None


class OneQuery(SearchOptions):
    vector: Vector | None = None
    features: NamedValues | None = None
    sparse: SparseVector | None = None
    text: Document | None = None
    id: PointId | None = Field(None, description="A stored point, left out of its own answer")
    explain: bool = Field(False, description="List the neighbours, each with the `reasons` that it is near")


class ManyQueries(SearchOptions):
    vectors: Annotated[list[Vector], _BATCH] | None = None
    features: Annotated[list[NamedValues], _BATCH] | None = None
    sparse: Annotated[list[SparseVector], _BATCH] | None = None
    texts: Annotated[list[Document], _BATCH] | None = None
    ids: Annotated[list[PointId], _BATCH] | None = None

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if self.sparse is None and self.texts is None:
            exactly_one(self, "vectors", "features", "ids", "queries")
            return self
        exactly_one(self, "sparse", "texts", "ids", "queries")
        if self.vectors is not None:
            exactly_one(self, "vectors", "features")
        return self


class NeighborsRequest(OneQuery):
    model_config = _example(vector=_FLOWER, k=3)


class ClassifyRequest(OneQuery, ClassifyOptions):
    model_config = _example(vector=_FLOWER, k=5, weights="distance")


class RegressRequest(OneQuery, RegressOptions):
    model_config = _example(id=0, k=5)


_QUERIES = Field(None, description="Whole requests; options given beside this list are their defaults")


class NeighborsBatch(ManyQueries):
    model_config = _example(vectors=[_FLOWER, [6.7, 3.0, 5.2, 2.3]], k=3)

    queries: Annotated[list[NeighborsRequest], _BATCH] | None = _QUERIES


class ClassifyBatch(ManyQueries, ClassifyOptions):
    model_config = _example(vectors=[_FLOWER, [6.7, 3.0, 5.2, 2.3]])

    queries: Annotated[list[ClassifyRequest], _BATCH] | None = _QUERIES


class RegressBatch(ManyQueries, RegressOptions):
    model_config = _example(queries=[{"id": 0, "k": 3}, {"id": 1, "exclude": [2]}])

    queries: Annotated[list[RegressRequest], _BATCH] | None = _QUERIES


class SearchReport(TypedDict):
    """What really ran."""

    strategy: ReportedStrategy
    exact: bool
    effort: NotRequired[int | None]
    ef_search: int | None
    expected_recall: float | None
    version: int
    took_ms: float


class Neighbor(TypedDict):
    id: PointId
    distance: float
    label: NotRequired[Label]
    target: NotRequired[float]
    metadata: NotRequired[dict[str, Any]]
    vector: NotRequired[list[float]]
    features: NotRequired[NamedValues]
    sparse: NotRequired[SparseVector]
    text: NotRequired[str]
    expires_at: NotRequired[str]
    reasons: NotRequired[
        Annotated[
            dict[str, float],
            Field(description="With `explain`: how much of a usual point's squared distance each feature saves"),
        ]
    ]
    differences: NotRequired[
        Annotated[dict[str, float], Field(description="With `explain`: each feature's share of its squared distance")]
    ]


class Answer(TypedDict):
    search: SearchReport
    truncated: NotRequired[bool]
    warnings: NotRequired[
        Annotated[list[str], Field(description="Of a category that the fit never saw, or a missing value")]
    ]


class NeighborsAnswer(Answer):
    neighbors: list[Neighbor]


class ClassifyAnswer(Answer):
    label: Label | None
    probabilities: dict[str, float]
    tied: bool
    labels: NotRequired[Annotated[list[Label], Field(description="With `coverage`; the likeliest first")]]
    neighbors: NotRequired[list[Neighbor]]


class RegressAnswer(Answer):
    value: float | None
    std: float | None
    extrapolating: bool
    interval: NotRequired[Annotated[list[float], Field(description="With `coverage`: the low end and the high")]]
    neighbors: NotRequired[list[Neighbor]]


class Results(TypedDict, Generic[_AnswerT]):
    results: list[_AnswerT]
