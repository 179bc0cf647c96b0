"""Named features, and the projections that `tune` learns from them."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vicino import limits
from vicino.errors import InvalidError
from vicino.spec.values import Cycle, Integer, Label, Model, Number, ShortText, Text, expecting, optional


def category_text(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Feature(Model):
    name: Text
    type: Literal["number", "category", "datetime", "ordinal"] = "number"
    order: Annotated[list[Label], Field(min_length=2, max_length=limits.MAX_ONE_HOT_WIDTH, fail_fast=True)] | None = (
        optional("The values of an `ordinal`, from the lowest to the highest")
    )

    @model_validator(mode="after")
    def _order_suits_type(self) -> Self:
        if (self.order is None) == (self.type == "ordinal"):
            raise ValueError("an ordinal needs its order, and no other type takes one")
        if self.order and len(set(map(category_text, self.order))) < len(self.order):
            raise ValueError("order holds a value twice")
        return self


_CURVE_LENGTH = Field(min_length=1, max_length=limits.MAX_CURVE_VALUES, fail_fast=True)
_PROJECTED_WIDTH = Field(min_length=1, max_length=limits.MAX_PROJECTED_WIDTH, fail_fast=True)
_CurveValue = Annotated[bool | Integer | Number | ShortText, expecting("a number or a category")]


class Curve(Model):
    """Gives each value of one feature a position. It is straight between two numbers, and level beyond its ends."""

    feature: Annotated[Text | Annotated[int, Field(ge=0, le=limits.MAX_DIM)], expecting("a feature's name or position")]
    cycle: Cycle | None = optional("Makes a datetime's `values` the part of this cycle that has passed, from 0 to 1")
    values: Annotated[list[_CurveValue | None], _CURVE_LENGTH] = Field(
        description="Rising numbers, or categories. A last null stands for a missing value. What is not listed adds 0"
    )
    positions: Annotated[list[Annotated[list[Number], _PROJECTED_WIDTH]], _CURVE_LENGTH] = Field(
        description="For each value, what it adds to each of the projection's columns"
    )

    def check(self, feature_type: str, width: int, where: str) -> None:
        if len(self.positions) != len(self.values) or any(len(position) != width for position in self.positions):
            raise InvalidError(f"{where}.positions: expected {len(self.values)} lists of {width} numbers")
        if self.cycle and feature_type != "datetime":
            raise InvalidError(f"{where}.cycle: only a datetime has cycles, and this feature is a {feature_type}")
        listed: list[Any] = self.values[:-1] if self.values[-1] is None else self.values
        kinds = set(map(type, listed))
        if feature_type == "category":
            if not kinds <= {str, int, bool} or len(set(map(category_text, listed))) < len(listed):
                raise InvalidError(f"{where}.values: expected distinct categories, and null only as the last")
        elif not kinds <= {int, float} or any(float(low) >= float(high) for low, high in pairwise(listed)):
            raise InvalidError(f"{where}.values: expected rising numbers, and null only as the last")


class Projection(Model):
    """Further columns of the searched vectors: the sum of the positions that its curves give a point."""

    name: ShortText = ""
    curves: Annotated[list[Curve], _CURVE_LENGTH]

    @property
    def width(self) -> int:
        return len(self.curves[0].positions[0])


Projections = Annotated[list[Projection], _PROJECTED_WIDTH]
