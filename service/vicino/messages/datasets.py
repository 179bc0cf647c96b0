"""Creating, changing and describing datasets."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vicino.errors import InvalidError
from vicino.messages.validation import parse_value
from vicino.spec import (
    ANALYSIS_SETTINGS,
    Builder,
    DatasetSettings,
    Defaults,
    Dim,
    Exponent,
    FeatureWeights,
    IndexSpec,
    Label,
    Metric,
    Missing,
    Model,
    Name,
    NamedWeights,
    Projections,
    Refit,
    ReportedStrategy,
    Scaler,
    Shards,
    SparseSettings,
    Svd,
    TextSettings,
    Ttl,
)
from vicino.spec.values import optional

Status = Literal["ready", "building", "failed"]


class CreateDataset(DatasetSettings):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "flowers", "scaler": "standard"}]})

    name: Name
    # Weights by name are a list by the time that the settings are checked.
    feature_weights: FeatureWeights | NamedWeights | None = None  # type: ignore[assignment]


class ChangeDataset(Model):
    """The settings to change. Null restores a default, and a given `index` replaces the old one whole."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"index": {"kind": "hnsw", "ef_search": 100}}]})

    metric: Metric | None = None
    p: Exponent | None = None
    scaler: Scaler | None = None
    refit: Refit | None = None
    feature_weights: FeatureWeights | NamedWeights | None = None
    pca: Dim | None = None
    missing: Missing | None = None
    index: IndexSpec | None = None
    defaults: Defaults | None = None
    projections: Projections | None = None
    tuned: bool | None = None
    sparse: SparseSettings | None = None
    text: TextSettings | None = Field(None, description="Only the fields that are given change")
    svd: Svd | None = None
    shards: Shards | None = None
    ttl_seconds: Ttl | None = Field(None, description="For the points that are written from now on")

    @model_validator(mode="before")
    @classmethod
    def _shape_is_fixed(cls, body: Any) -> Any:
        if isinstance(body, dict) and (fixed := body.keys() & {"name", "dim", "dtype", "features"}):
            raise ValueError(f"{min(fixed)} cannot change; create another dataset")
        return body

    def applied_to(self, settings: DatasetSettings) -> DatasetSettings:
        given = self.model_dump(include=self.model_fields_set)
        defaults = DatasetSettings().model_dump()
        changes = {name: defaults.get(name) if value is None else value for name, value in given.items()}
        if isinstance(self.feature_weights, dict):
            changes["feature_weights"] = settings.listed_weights(self.feature_weights, settings.feature_weights)
        if self.defaults is not None:
            changes["defaults"] = settings.defaults.model_dump() | self.defaults.model_dump(exclude_unset=True)
        return settings.changed(**changes | self._sparse_part_changes(settings))

    def _sparse_part_changes(self, settings: DatasetSettings) -> dict[str, Any]:
        for field in {"sparse", "text"} & self.model_fields_set:
            if (getattr(self, field) is None) != (getattr(settings, field) is None):
                raise InvalidError(f"{field}: a dataset cannot gain or lose its sparse part; create another one")
        part, name = settings.text or settings.sparse, settings.sparse_field
        if part is None or name is None:
            return {}
        svd = self.svd if "svd" in self.model_fields_set else settings.svd
        only_terms, asked = settings.dim == 0 and not svd, self.text or self.sparse
        given, known = asked.model_dump(exclude_unset=True) if asked else {}, part.model_dump()
        if fixed := [each for each in ANALYSIS_SETTINGS if given.get(each, known.get(each)) != known.get(each)]:
            raise InvalidError(f"text.{fixed[0]} cannot change; create another dataset")
        # Without a dense part, `metric` can only mean the sparse part's.
        implied = {"metric": self.metric} if only_terms and self.metric else {}
        if given.get("weighting") == "bm25":
            known["metric"] = None
        changed = parse_value(type(part), known | implied | given, name)
        changes: dict[str, Any] = {name: changed.model_dump()}
        # The components of `svd` are searched by the dense metric, which follows the sparse part's unless it is given.
        follows = not settings.svd or changed.ranking != part.ranking or "metric" in self.model_fields_set
        if only_terms:
            changes |= {"metric": "euclidean", "p": None}
        elif svd and follows and self.metric is None and changed.ranking != "bm25":
            changes["metric"] = changed.ranking
        if bool(svd) != bool(settings.svd) and self.index is None:
            changes["index"] = {"kind": "auto"}
        return changes


class BuildRequest(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"refit": True}]})

    refit: bool = False


class Fitted(BaseModel):
    """A number becomes (value - center) / scale. The lists follow the number features, in order."""

    count: int = Field(description="How many points the parameters came from")
    center: list[float] | None = None
    scale: list[float] | None = None
    medians: list[float] | None = None
    categories: dict[str, list[Label | None]] | None = None
    pca_components: int | None = None
    terms: int | None = optional("The size of the vocabulary")


class SegmentSummary(BaseModel):
    """A kind of index may add fields of its own."""

    model_config = ConfigDict(extra="allow")

    kind: ReportedStrategy
    rows: int
    dead_rows: int
    walks_on: Literal["sketch", "codes", "floats"] | None = None
    builder: Builder | None = Field(None, description="What linked the graph, or last extended it")


class IndexInUse(BaseModel):
    kind: ReportedStrategy
    exact: bool = Field(True, description="False when a segment has an approximate index")
    segments: list[SegmentSummary]
    unindexed: int = Field(description="Points newer than the segments; they are scanned exactly")


class DatasetInfo(DatasetSettings):
    model_config = ConfigDict(extra="ignore")

    name: str
    count: int
    version: int
    status: Status
    progress: float = Field(description="Of the build, from 0 to 1")
    error: str | None = Field(None, description="Why the build failed")
    classes: list[Label]
    fitted: Fitted | None
    index_in_use: IndexInUse


class DatasetList(BaseModel):
    datasets: list[DatasetInfo]
