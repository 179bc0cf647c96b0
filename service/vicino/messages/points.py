"""Writing and reading points. A point is a plain dictionary, since a request may hold 100,000 of them."""

from typing import Annotated, Any, Literal, Required, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from vicino import limits
from vicino.messages.common import Document, Filter, Ids, NamedValues, Read, SparseVector, Time, Vector, exactly_one
from vicino.spec import STRICT, Label, Model, Number, PointId

PageSize = Annotated[int, Field(ge=1, le=limits.MAX_PAGE)]
Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,18}$", description="The `next` of the page before")]
_BATCH = Field(max_length=limits.MAX_BATCH_POINTS, fail_fast=True)


@with_config(STRICT)
class PointAttributes(TypedDict, total=False):
    label: Label | None
    target: Number | None
    metadata: dict[str, Any] | None
    expires_at: Time | None


@with_config(STRICT)
class Point(PointAttributes, total=False):
    id: PointId | None
    vector: Vector
    features: NamedValues
    sparse: SparseVector
    text: Document


@with_config(STRICT)
class PointPatch(PointAttributes):
    id: Required[PointId]


class WritePoints(Model):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"points": [{"id": 150, "vector": [5.0, 3.4, 1.5, 0.2], "metadata": {"site": "meadow"}}]}]
        }
    )

    points: Annotated[list[Point], _BATCH]
    mode: Literal["upsert", "insert"] = "upsert"


class PatchPoint(Model):
    """A JSON Merge Patch: null removes a field."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"metadata": {"in_stock": False}}]})

    label: Label | None = None
    target: Number | None = None
    metadata: dict[str, Any] | None = None
    expires_at: Time | None = None


class PatchPoints(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"points": [{"id": 0, "metadata": {"seen": True}}]}]})

    points: Annotated[list[PointPatch], _BATCH]


class GetPoints(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ids": [0, 1]}]})

    ids: Ids | None = None
    filter: Filter | None = None
    limit: PageSize = 100
    cursor: Cursor | None = None

    @model_validator(mode="after")
    def _ids_or_page(self) -> Self:
        if self.ids is not None and (paging := self.model_fields_set & {"filter", "limit", "cursor"}):
            raise ValueError(f"give ids or {min(paging)}, not both")
        return self


class DeletePoints(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ids": [150]}]})

    ids: Ids | None = None
    filter: Filter | None = None

    @model_validator(mode="after")
    def _ids_or_filter(self) -> Self:
        exactly_one(self, "ids", "filter")
        if self.filter == {}:
            raise ValueError('an empty filter would delete every point; to do that on purpose, send {"$and": []}')
        return self


class Written(BaseModel):
    ids: list[PointId]
    count: int = Field(description="The points in the dataset now")
    version: int


class Deleted(BaseModel):
    deleted: int
    count: int = Field(description="The points in the dataset now")
    version: int


class PointPage(BaseModel):
    points: list[Point]
    total: int
    next: str | None
