"""Second names for datasets."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vicino.errors import quoted
from vicino.spec import Model, Name

MAX_ALIASES = 10_000


class SetAlias(Model):
    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "diabetes"}]})

    dataset: Name


class ChangeAliases(Model):
    """All or nothing. An alias given as a dataset stands for the dataset that it named before the change."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"set": {"patients": "diabetes"}}]})

    set: dict[Name, Name] = Field({}, max_length=MAX_ALIASES, description="A dataset for each alias")
    remove: list[Name] = Field([], max_length=MAX_ALIASES, fail_fast=True)

    @model_validator(mode="after")
    def _set_or_removed(self) -> Self:
        if both := self.set.keys() & self.remove:
            raise ValueError(f"{quoted(min(both))} is in both set and remove; expected it in one")
        return self


class Aliases(BaseModel):
    aliases: dict[str, str] = Field(description="Every alias, with its dataset's name")
    version: int
