"""Measuring recall and latency, evaluating settings, and diagnosing a dataset."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vicino import limits
from vicino.messages.common import Filter, NamedValues, Read, Vector
from vicino.messages.points import Point
from vicino.messages.shards import ShardInfo
from vicino.spec import Ef, Exponent, K, Label, Metric, Model, ReportedStrategy, Scaler, Weights
from vicino.spec.values import optional

Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]
Task = Literal["classify", "regress"]
Scoring = Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss", "mae", "rmse", "r2"]
FindingCode = Literal[
    "dominant_feature",
    "constant_feature",
    "low_contrast",
    "duplicates",
    "conflicting_labels",
    "imbalance",
    "tree_too_slow",
    "leaking_feature",
    "coordinates",
    "similar_labels",
]
_AXIS = Field(min_length=1, max_length=256, fail_fast=True)


class Latency(BaseModel):
    p50: float
    p95: float
    p99: float


class RecallRequest(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [{"k": 10, "ef_search": [16, 64], "sample": 100}]})

    k: K = 10
    ef_search: Annotated[list[Ef], Field(min_length=1, max_length=32)] | None = Field(
        None, description="Another name for `effort`"
    )
    effort: Annotated[list[Ef], Field(min_length=1, max_length=32)] | None = Field(
        None, description="By default, the effort that the dataset's own settings give"
    )
    queries: (
        Annotated[list[Vector | NamedValues], Field(min_length=1, max_length=limits.MAX_BATCH_QUERIES, fail_fast=True)]
        | None
    ) = None
    sample: Annotated[int, Field(ge=1, le=limits.MAX_BATCH_QUERIES)] | None = Field(
        None, description="How many live queries or stored points to measure with; 200 by default"
    )
    filter: Filter | None = None
    seed: Seed = 0

    @model_validator(mode="after")
    def _queries_or_sample(self) -> Self:
        if self.queries is not None and self.sample is not None:
            raise ValueError("give queries or sample, not both")
        if self.effort and self.ef_search:
            raise ValueError("give effort or ef_search, not both")
        return self


class Speed(BaseModel):
    latency_ms: Latency
    qps: float


class RecallAtEffort(Speed):
    ef_search: int | None
    strategy: ReportedStrategy
    exact: bool = False
    recall: float
    recall_ci: tuple[float, float] = Field(description="A 95% interval")
    speedup: float


class RecallReport(BaseModel):
    source: Literal["given", "live", "stored"]
    note: str | None
    k: int
    queries: int
    exact: Speed
    results: list[RecallAtEffort]


class OperationStats(BaseModel):
    count: int
    errors: int
    latency_ms: Latency | None = Field(description="Over each worker's last 1,024 requests")


class SampledRecall(BaseModel):
    recall: float
    recall_ci: tuple[float, float] = Field(description="A 95% interval")
    queries: int


class LiveRecall(SampledRecall):
    """Recent real queries, whatever effort they asked for, replayed against exact search."""

    target_recall: float | None = Field(description="The dataset's own, if it has one")
    at_target: SampledRecall | None = Field(
        description="Only the queries that aimed at that target, since the effort last changed"
    )
    effort_factor: int = Field(description="How many times the calibrated ef it takes to hold the target; usually 1")


class Stats(BaseModel):
    operations: dict[str, OperationStats]
    live_recall: LiveRecall | None = Field(None, description="Null until a query that a graph could answer is replayed")
    memory_bytes: int
    disk_bytes: int
    shards: list[ShardInfo] | None = optional("Of a sharded dataset. Their memory is not part of `memory_bytes`")


class Folds(Model):
    folds: int = Field(5, ge=2, le=1_000)
    repeats: int = Field(1, ge=1, le=100)
    seed: Seed = 0


class EvaluateRequest(Read):
    """Every combination of the four lists is scored. `weights`, `metric` and `scaler` default to the dataset's own."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"k": [1, 5, 15], "scaler": ["none", "standard"], "cv": {"folds": 5}}]}
    )

    task: Task | None = Field(None, description="By default `classify` when there are labels, else `regress`")
    k: Annotated[list[K], _AXIS] | None = Field(None, description="By default eight values from 1 to 31, and its own")
    weights: Annotated[list[Weights], _AXIS] | None = None
    metric: Annotated[list[Metric], _AXIS] | None = None
    p: Exponent | None = Field(None, description="The exponent of `minkowski`; by default the dataset's")
    scaler: Annotated[list[Scaler], _AXIS] | None = None
    cv: Folds | Literal["loo"] | None = Field(None, description="By default 5 folds")
    test: Annotated[list[Point], Field(min_length=1, max_length=limits.MAX_BATCH_POINTS, fail_fast=True)] | None = None
    scoring: Scoring | None = Field(None, description="By default `accuracy`, or `r2` to regress")
    positive_label: Label | None = Field(None, description="Makes `f1` that label's own, not the mean over the classes")
    sample: Annotated[int, Field(ge=2, le=100_000_000)] | None = Field(
        None, description="Use at most this many stored points; by default all, unless that would take long"
    )
    apply: bool = Field(False, description="Make the best combination the dataset's settings")

    @model_validator(mode="after")
    def _cv_or_test(self) -> Self:
        if self.cv is not None and self.test is not None:
            raise ValueError("give cv or test, not both")
        return self


class Scored(BaseModel):
    k: int
    weights: Weights
    metric: Metric
    scaler: Scaler
    score: float = Field(description="Higher is better, except for `log_loss`, `mae` and `rmse`")
    std: float = Field(description="Over the folds; with `loo` or `test`, over resamples of the scored points")
    within_noise: bool = Field(description="Whether this could be as good as the best")


class ClassFigures(BaseModel):
    label: Label
    precision: float
    recall: float
    f1: float
    support: int


class Confusion(BaseModel):
    labels: list[Label]
    matrix: list[list[int]] = Field(description="A row for each true label, and a column for each predicted one")


class Best(Scored):
    """The figures beyond the score pool every held-out prediction, those of all repeats included."""

    per_class: list[ClassFigures] | None = None
    confusion: Confusion | None = Field(None, description="Null beyond 200 classes")
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None


class Evaluation(BaseModel):
    task: Task
    scoring: Scoring
    cv: Folds | Literal["loo"] | None = Field(description="Null with `test`")
    points: int = Field(description="The stored points that took part")
    results: list[Scored] = Field(description="By scaler, metric, weights and rising k")
    best: Best
    baseline: float = Field(description="The score of always answering the commonest label, or the mean target")
    warnings: list[str]
    applied: bool = False


class Finding(BaseModel):
    """Each code adds its own figures, such as `feature` and `share`."""

    model_config = ConfigDict(extra="allow")

    code: FindingCode
    message: str
    remedy: str
    settings: dict[str, Any] | None = Field(None, description="The remedy as a body for `PATCH`, where it is one")

    @classmethod
    def of(
        cls, code: FindingCode, message: str, remedy: str, settings: dict[str, Any] | None = None, **figures: Any
    ) -> Self:
        return cls(code=code, message=message, remedy=remedy, settings=settings, **figures)


class Diagnosis(BaseModel):
    findings: list[Finding]
    points: int
    sampled: int = Field(description="How many of the points the spreads and distances were measured on")
