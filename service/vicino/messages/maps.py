"""A sample of a dataset, laid out on a plane."""

from typing import Annotated, NotRequired

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from vicino import limits
from vicino.messages.common import NamedValues, Read, Vector
from vicino.messages.quality import Seed
from vicino.spec import Label, Model, PointId, Text

_MAX_SIZE, _MAX_PLACED = 5_000, 200

Axis = Annotated[int, Field(ge=0, lt=limits.MAX_DIM)] | Text


class Axes(Model):
    """Two number features, each by name or by its position in the vector."""

    x: Axis
    y: Axis


class MapRequest(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [{"size": 2, "ids": [0]}]})

    size: int = Field(1_000, ge=1, le=_MAX_SIZE, description="Very wide datasets give fewer points")
    seed: Seed = 0
    axes: Axes | None = Field(None, description="By default, the sample's first two principal components")
    ids: Annotated[list[PointId], Field(max_length=_MAX_PLACED, fail_fast=True)] = Field(
        [], description="Stored points to place on the same axes"
    )
    queries: Annotated[list[Vector | NamedValues], Field(max_length=_MAX_PLACED, fail_fast=True)] = Field(
        [], description="Vectors or named features to place on the same axes"
    )


class Position(TypedDict):
    """Null where a feature has no value."""

    x: float | None
    y: float | None


class MappedPoint(Position):
    id: PointId
    label: NotRequired[Label]
    target: NotRequired[float]


class Map(TypedDict):
    sample: list[MappedPoint]
    points: Annotated[list[MappedPoint], Field(description="Those of `ids`")]
    queries: list[Position]
    explained_variance: Annotated[list[float] | None, Field(description="Each principal component's share")]
    total: int
