"""Finding the points that are far from all others, and those that are copies of another."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vicino import limits
from vicino.messages.common import Document, Filter, NamedValues, Read, SparseVector, Vector
from vicino.spec import K, PointId

_BATCH = Field(max_length=limits.MAX_BATCH_QUERIES, fail_fast=True)
_Limit = Annotated[int, Field(ge=1, le=limits.MAX_IDS)]


class _Survey(Read):
    filter: Filter | None = Field(None, description="Only these points take part")
    exact: bool = False


class OutliersRequest(_Survey):
    model_config = ConfigDict(json_schema_extra={"examples": [{"k": 10, "limit": 2}]})

    k: K = Field(10, description="A score is the mean distance to this many neighbours")
    limit: _Limit = Field(10, description="How many of the strangest stored points to list")
    vectors: Annotated[list[Vector], _BATCH] | None = Field(None, description="Score all these, in their order")
    features: Annotated[list[NamedValues], _BATCH] | None = Field(None, description="As `vectors`")
    texts: Annotated[list[Document], _BATCH] | None = Field(None, description="As `vectors`")
    sparse: Annotated[list[SparseVector], _BATCH] | None = Field(None, description="As `vectors`")

    @property
    def inputs(self) -> list[str]:
        """The names of the lists that are given."""
        return [field for field in ("vectors", "features", "texts", "sparse") if getattr(self, field) is not None]

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if len(inputs := self.inputs) > 1:
            raise ValueError(f"give {inputs[0]} or {inputs[1]}, not both")
        return self


class Outlier(BaseModel):
    id: PointId | None = Field(None, description="Of a stored point", exclude_if=lambda value: value is None)
    score: float = Field(description="Larger is stranger")
    percentile: float = Field(description="How many in a hundred stored points have a lower score")


class Outliers(BaseModel):
    results: list[Outlier]
    median: float = Field(description="The score of a usual stored point")
    warnings: list[str]


class DuplicatesRequest(_Survey):
    model_config = ConfigDict(json_schema_extra={"examples": [{"radius": 0.05}]})

    radius: float = Field(0, ge=0, description="Points this near to each other are in one group")
    limit: _Limit = Field(100, description="How many of the largest groups to list")


class Duplicates(BaseModel):
    groups: list[list[PointId]] = Field(description="The largest first, each in write order")
    total: int = Field(description="How many groups there are, listed or not")
    copies: int = Field(description="How many points would go if each group kept one")
    warnings: list[str]
