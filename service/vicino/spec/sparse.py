"""The settings of a dataset's sparse part, which points give as sparse vectors or as text."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vicino import limits
from vicino.spec.indexes import Strategy
from vicino.spec.values import Model, expecting

SparseMetric = Literal["cosine", "dot", "euclidean", "manhattan", "jaccard"]
Ranking = Literal[SparseMetric, "bm25"]
"""What an inverted index ranks by."""
ReportedStrategy = Literal[Strategy, "inverted"]
"""What can answer a query: a kind of index for the dense part, or the sparse part's inverted index."""
Language = Literal[
    "arabic", "armenian", "basque", "catalan", "danish", "dutch", "english", "finnish", "french", "german", "greek",
    "hindi", "hungarian", "indonesian", "irish", "italian", "lithuanian", "nepali", "norwegian", "portuguese",
    "romanian", "russian", "serbian", "spanish", "swedish", "tamil", "turkish", "yiddish",
]  # fmt: skip
_Ngram = Annotated[int, Field(ge=1, le=limits.MAX_NGRAM)]
_Ngrams = Annotated[
    _Ngram | Annotated[list[_Ngram], Field(min_length=2, max_length=2)],
    expecting(f"a number of words from 1 to {limits.MAX_NGRAM}, or a list of the fewest and the most"),
]
ANALYSIS_SETTINGS = ("ngrams", "language", "stop_words")
"""They turn a text into the terms that are stored, and so cannot change."""


class SparseSettings(Model):
    metric: SparseMetric = "cosine"

    @property
    def ranking(self) -> Ranking:
        return self.metric


class TextSettings(Model):
    weighting: Literal["tfidf", "bm25"] = "tfidf"
    metric: SparseMetric | None = Field(None, description="For `tfidf`; by default `cosine`")
    ngrams: _Ngrams = Field(1, description="Runs of up to this many words are terms; or `[fewest, most]`")
    language: Language | None = Field(None, description="Words are cut to their stems in this language")
    stop_words: Literal["english"] | None = Field(None, description="Leaves out scikit-learn's list of common words")
    k1: float = Field(1.5, ge=0, le=1_000, description="For `bm25`: the larger, the more a repeated word counts")
    b: float = Field(0.75, ge=0, le=1, description="For `bm25`: how much a long text is marked down")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.weighting == "tfidf":
            # Past pydantic's own assignment, which would mark the field as given.
            self.__dict__["metric"] = self.metric or "cosine"
        elif self.metric is not None:
            raise ValueError("bm25 ranks by its own score, so it takes no metric")
        if self.ngram_range[0] > self.ngram_range[1]:
            raise ValueError("ngrams must give the fewest words first")
        return self

    @property
    def ngram_range(self) -> tuple[int, int]:
        return (1, self.ngrams) if isinstance(self.ngrams, int) else (self.ngrams[0], self.ngrams[1])

    @property
    def ranking(self) -> Ranking:
        return self.metric or "bm25"
