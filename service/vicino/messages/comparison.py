"""Comparing kinds of index on a sample of a dataset."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from vicino.messages.common import Read
from vicino.spec import INDEX_SPECS, IndexSpec, K, Recall

MOST_INDEXES = 16
_EFFORT_FIELDS = ("target_recall", "effort", "ef_search")
_EXAMPLE: dict[str, Any] = {"indexes": [{"kind": "brute"}, {"kind": "hnsw", "m": 32}], "target_recall": 0.95}


def aimed_at(recall: float | None, index: Any) -> Any:
    """An index's settings as written, with this target if the kind takes one and they name no effort of their own."""
    kind = index.get("kind") if isinstance(index, dict) else None
    if not isinstance(kind, str) or kind not in INDEX_SPECS or "target_recall" not in INDEX_SPECS[kind].model_fields:
        return index
    has_own = any(index.get(field) is not None for field in _EFFORT_FIELDS)
    return index if has_own or recall is None else index | {"target_recall": recall}


class CompareRequest(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    k: K = Field(10, description="How many neighbours count")
    target_recall: Recall = Field(0.98, description="For each approximate index that names no effort of its own")
    sample: int | None = Field(
        None, ge=1, le=100_000_000, description="The most points to index; 50,000 by default, or fewer wide ones"
    )
    indexes: Annotated[list[IndexSpec], Field(min_length=1, max_length=MOST_INDEXES, fail_fast=True)] | None = Field(
        None, description="By default every installed kind that suits the dataset"
    )

    # Before the settings are parsed, since parsing fills in a default effort that cannot be told from a given one.
    @field_validator("indexes", mode="before")
    @classmethod
    def _aim(cls, indexes: Any, info: ValidationInfo) -> Any:
        if not isinstance(indexes, list) or len(indexes) > MOST_INDEXES:
            return indexes
        return [aimed_at(info.data.get("target_recall"), index) for index in indexes]


class ComparedIndex(BaseModel):
    index: IndexSpec = Field(description="Give this as the dataset's `index` to switch to it")
    build_seconds: float
    memory_bytes: int = Field(description="For the sample, with its vectors unless they stay on disk")
    recall: float
    recall_ci: tuple[float, float] = Field(description="The 95% interval")
    queries_per_second: float = Field(description="Single queries on one core, without HTTP")
    strategy: str = Field(description="What answered the queries. An index scans where that is quicker")
    exact: bool
    effort: int | None = Field(description="What an approximate search took")


class Comparison(BaseModel):
    results: list[ComparedIndex] = Field(description="In the order of `indexes`")
    k: int
    points: int = Field(description="How many the dataset has")
    sample: int = Field(description="How many of them each index was built on")
    queries: int = Field(description="How many others were held out as queries")
    warnings: list[str]
