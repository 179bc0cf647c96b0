"""How the shards of a dataset are faring."""

from typing import Literal

from pydantic import BaseModel, Field


class ShardInfo(BaseModel):
    shard: int = Field(description="Its number, from 0")
    of: int = Field(description="How many its set has. While `shards` changes, the old set and the new are both listed")
    state: Literal["loading", "serving", "down"]
    node: str | None = Field(None, description="The address and the short id of the Ray node that holds it")
    points: int = 0
    memory_bytes: int = 0
    problem: str | None = None

    @property
    def name(self) -> str:
        return f"shard {self.shard} of {self.of}"
