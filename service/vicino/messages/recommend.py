"""Recommending: more like these, less like those."""

from typing import Annotated, Literal, NotRequired, Self

from pydantic import ConfigDict, Field, model_validator

from vicino import limits
from vicino.messages.common import Document, NamedValues, SparseVector, Vector
from vicino.messages.queries import Answer, Neighbor, SearchOptions
from vicino.spec import K, Model, Name, Number, PointId, Text

DEFAULT_CANDIDATES = 200
MAX_EXAMPLES = 1_000
MAX_BATCH_CANDIDATES = DEFAULT_CANDIDATES * limits.MAX_BATCH_QUERIES


class WrittenExample(Model):
    id: PointId | None = None
    vector: Vector | None = None
    features: NamedValues | None = None
    sparse: SparseVector | None = None
    text: Document | None = None
    weight: float = Field(1, ge=1e-30, le=1e30, description="How much it counts beside the other examples")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.id, self.vector, self.features, self.sparse, self.text)) != 1:
            raise ValueError("expected an id, or an object with exactly one of id, vector, features, sparse and text")
        return self

    @property
    def dense_part(self) -> Vector | NamedValues | None:
        return self.features if self.vector is None else self.vector

    @property
    def sparse_part(self) -> SparseVector | str | None:
        return self.sparse if self.text is None else self.text


Example = Annotated[PointId | WrittenExample, Field(union_mode="left_to_right")]


class Boost(Model):
    field: Text = Field(description="A metadata path or `$target`; a point without a number there counts as 0")
    weight: Number


class RecommendOptions(SearchOptions):
    strategy: Literal["average", "best"] = Field(
        "average", description="Search from the examples' mean, or from whichever positive is nearest"
    )
    lookup_from: Name | None = Field(None, description="The dataset that holds the examples' ids; by default this one")
    on_unknown: Literal["error", "skip"] = Field("error", description="What becomes of an id that no point has")
    diversity: float = Field(0, ge=0, le=1, description="The weight of distance from earlier picks, against the score")
    group_by: Text | None = Field(None, description="A metadata path or `$label`")
    per_group: K | None = Field(None, description="The most points from one group; 1 with only `group_by`")
    boost: Boost | None = Field(None, description="Adds weight x field to the score")
    offset: int = Field(0, ge=0, le=limits.MAX_K)
    candidates: K = Field(DEFAULT_CANDIDATES, description="How many of the nearest points are ranked; raised to k")


class RecommendRequest(RecommendOptions):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"positive": [60, 70], "negative": [0], "k": 3, "diversity": 0.2}]}
    )

    positive: list[Example] = Field(min_length=1, max_length=MAX_EXAMPLES, fail_fast=True)
    negative: list[Example] = Field([], max_length=MAX_EXAMPLES, fail_fast=True)


class RecommendBatch(RecommendOptions):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"queries": [{"positive": [0]}, {"positive": [60], "exclude": [93]}], "k": 3}]}
    )

    queries: list[RecommendRequest] = Field(
        max_length=limits.MAX_BATCH_QUERIES,
        fail_fast=True,
        description="Whole requests; options given beside this list are their defaults",
    )


class Recommended(Neighbor):
    score: float


class RecommendAnswer(Answer):
    neighbors: list[Recommended]
    unknown: NotRequired[Annotated[list[PointId], Field(description="With `on_unknown: skip`, the ids left out")]]
