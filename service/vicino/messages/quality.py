"""Measuring recall and latency."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vicino import limits
from vicino.messages.common import Filter, NamedValues, Read, Vector
from vicino.spec import Ef, K, Strategy

Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]


class Latency(BaseModel):
    p50: float
    p95: float
    p99: float


class RecallRequest(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [{"k": 10, "ef_search": [16, 64], "sample": 100}]})

    k: K = 10
    ef_search: Annotated[list[Ef], Field(min_length=1, max_length=32)] | None = Field(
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
        return self


class Speed(BaseModel):
    latency_ms: Latency
    qps: float


class RecallAtEffort(Speed):
    ef_search: int | None
    strategy: Strategy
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


class Stats(BaseModel):
    operations: dict[str, OperationStats]
    memory_bytes: int
    disk_bytes: int
