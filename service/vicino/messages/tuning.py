"""Learning a dataset's distance."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from vicino.messages.common import Read
from vicino.messages.quality import Scoring, Task
from vicino.spec import Weights


class TuneRequest(Read):
    model_config = ConfigDict(json_schema_extra={"examples": [{"scoring": "accuracy", "seconds": 10}]})

    task: Task | None = Field(None, description="By default `classify` when there are labels, else `regress`")
    scoring: Scoring | None = Field(None, description="By default `accuracy`, or `r2` to regress")
    seconds: float = Field(30, gt=0, le=600, description="The most time to take; most tables need far less")
    apply: bool = Field(False, description="Make the result the dataset's settings, if it is `better`")


class HeldOutScore(BaseModel):
    score: float = Field(description="On points that neither the learning nor the choosing saw")
    k: int
    weights: Weights


class Tuning(BaseModel):
    task: Task
    scoring: Scoring
    before: HeldOutScore = Field(description="Under the dataset's settings")
    after: HeldOutScore = Field(description="Under `settings`")
    baseline: float = Field(description="The score of a prediction that ignores the features")
    better: bool = Field(description="Whether `after` beats `before`, and clearly beats the baseline")
    importances: dict[str, float] = Field(description="Each feature's share of the distance under `settings`, falling")
    settings: dict[str, Any] = Field(description="The result, as a body for `PATCH`")
    undo: dict[str, Any] = Field(description="A body for `PATCH` that brings back what `settings` replace")
    points: int = Field(description="The stored points that took part")
    held_out: int = Field(description="How many of them the scores come from")
    seconds: float
    warnings: list[str]
    applied: bool = False
