"""Predicting for the rows of a file, and scoring on a file whose answers are known."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from vicino.messages.common import Version
from vicino.messages.quality import Scoring, Task
from vicino.messages.queries import Coverage
from vicino.messages.tables import ReadOptions
from vicino.spec import Exponent, K, Metric, Scaler, Text, Weights

PredictionFormat = Literal["csv", "jsonl"]
SUMMARY_HEADER = "Vicino-Summary"
"""Carries `Predicted` as JSON, since the body is the file."""


class FileQuery(ReadOptions):
    task: Task | None = Field(None, description="By default `classify` when there are labels, else `regress`")
    min_version: Version | None = Field(None, description="Wait up to 5 seconds for this server to reach the version")


class PredictOptions(FileQuery):
    k: K | None = Field(None, description="By default the dataset's `defaults.k`")
    weights: Weights | None = Field(None, description="By default the dataset's `defaults.weights`")
    coverage: Coverage | None = Field(None, description="Adds a set of labels or an interval, as in a query")
    exact: bool = False
    output: PredictionFormat = "csv"


class EvaluateFileOptions(FileQuery):
    """The dataset's own settings are scored, or every combination of the lists, each of which is repeated."""

    k: list[K] = Field([], description="By default the dataset's own")
    weights: list[Weights] = Field([], description="By default the dataset's own")
    metric: list[Metric] = Field([], description="By default the dataset's own")
    p: Exponent | None = Field(None, description="The exponent of `minkowski`; by default the dataset's")
    scaler: list[Scaler] = Field([], description="By default the dataset's own")
    scoring: Scoring | None = Field(None, description="By default `accuracy`, or `r2` to regress")
    positive_label: Text | None = Field(None, description="Makes `f1` that label's own")
    sample: Annotated[int, Field(ge=2, le=100_000_000)] | None = Field(
        None, description="The most stored points to use"
    )
    apply: bool = Field(False, description="Make the best combination the dataset's settings")


class Predicted(BaseModel):
    task: Task
    rows: int
    warnings: list[str]
