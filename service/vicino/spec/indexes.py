"""The settings of each kind of index."""

from typing import Annotated, Any, ClassVar, Literal, Self, cast, get_args

from pydantic import Field, model_validator

from vicino.metrics import COSINE, DOT, EUCLIDEAN, Metric
from vicino.spec.values import Ef, Model, Recall

Builder = Literal["hnswlib", "partitions"]
Quantizer = Literal["sq8", "pq", "rabitq"]
Strategy = Literal["brute", "kd_tree", "ball_tree", "hnsw", "ivf", "lsh", "forest"]
_DEFAULT_EF_CONSTRUCTION = 128
_DEFAULT_RECALL = 0.98


class _IndexSettings(Model):
    """What the rest of the code may ask of any kind's settings."""

    extra: ClassVar[str | None] = None
    """The extra that installs the kind's library, which has the same name."""
    on_disk: ClassVar[bool] = False
    """Whether queries read so few of the vectors that those need no room in memory, and get no 8-bit codes."""

    @classmethod
    def serves(cls, metric: Metric) -> bool:
        """Whether the kind can search by this metric."""
        return True

    def default_target(self) -> tuple[int | None, float | None]:
        """The effort or else the recall of a request that names neither. A kind without these fields is exact."""
        return getattr(self, "effort", None), getattr(self, "target_recall", None)

    def bytes_per_point(self, width: int) -> int:
        """About what the kind's own structure takes, beside vectors of this width."""
        return 0

    def beyond_memory(self) -> "IndexSpec":
        """What these settings stand for once the vectors do not fit in memory. A kind that was named stays."""
        return cast("IndexSpec", self)


class AutoSpec(_IndexSettings):
    kind: Literal["auto"]
    target_recall: Recall = _DEFAULT_RECALL

    def bytes_per_point(self, width: int) -> int:
        return HnswSpec(kind="hnsw").bytes_per_point(width)

    def beyond_memory(self) -> "IndexSpec":
        return IvfSpec(kind="ivf", target_recall=self.target_recall)


class BruteSpec(_IndexSettings):
    kind: Literal["brute"]


class TreeSpec(_IndexSettings):
    kind: Literal["kd_tree", "ball_tree"]
    leaf_size: int = Field(30, ge=1, le=10_000)

    @classmethod
    def serves(cls, metric: Metric) -> bool:
        return metric.suits_trees

    def bytes_per_point(self, width: int) -> int:
        # There are up to two nodes for each `leaf_size` points, with two corners or a centre each.
        node_bytes = 32 + 8 * width * (2 if self.kind == "kd_tree" else 1)
        return 8 + 2 * node_bytes // self.leaf_size


class HnswSpec(_IndexSettings):
    kind: Literal["hnsw"]
    m: int = Field(16, ge=2, le=128)
    ef_construction: int = Field(_DEFAULT_EF_CONSTRUCTION, ge=1, le=4_096, description="For the builder `hnswlib`")
    # The default is not written out, so that recipes and replies stay as releases without this setting know them.
    builder: Literal["auto", Builder] = Field(
        "auto", description="What links the graph", exclude_if=lambda builder: builder == "auto"
    )
    ef_search: Ef | None = Field(None, description="64 unless `target_recall` is given")
    effort: Ef | None = Field(None, description="Another name for `ef_search`, under which it is shown", exclude=True)
    target_recall: Recall | None = None

    @model_validator(mode="after")
    def _one_effort(self) -> Self:
        if self.effort is not None:
            if self.ef_search is not None or self.target_recall is not None:
                raise ValueError("give at most one of effort, ef_search and target_recall")
            self.ef_search, self.effort = self.effort, None
        if self.ef_search is not None and self.target_recall is not None:
            raise ValueError("give ef_search or target_recall, not both")
        if self.ef_search is None and self.target_recall is None:
            self.ef_search = 64
        return self

    @classmethod
    def serves(cls, metric: Metric) -> bool:
        return metric.suits_graphs

    def default_target(self) -> tuple[int | None, float | None]:
        return self.ef_search, self.target_recall

    def builder_for(self, extension: bool) -> Builder:
        """The builder that goes first. Only hnswlib can add rows to a graph."""
        if self.builder != "auto":
            return self.builder
        # Stored settings spell out the default, so only another value shows that the user chose one.
        return "hnswlib" if extension or self.ef_construction != _DEFAULT_EF_CONSTRUCTION else "partitions"

    def bytes_per_point(self, width: int) -> int:
        return 8 + 8 * self.m


class _ShortlistSettings(_IndexSettings):
    """Of a kind that proposes a shortlist of points, which are then compared exactly."""

    kind: str
    effort: Ef | None = Field(None, description="How hard to search, in place of `target_recall`")
    target_recall: Recall | None = Field(None, description="0.98 unless `effort` is given")

    @model_validator(mode="after")
    def _one_effort(self) -> Self:
        if self.effort is not None and self.target_recall is not None:
            raise ValueError("give effort or target_recall, not both")
        if self.effort is None and self.target_recall is None:
            self.target_recall = _DEFAULT_RECALL
        return self

    @classmethod
    def serves(cls, metric: Metric) -> bool:
        return metric.formula in (EUCLIDEAN, COSINE, DOT)


class IvfSpec(_ShortlistSettings):
    extra = "faiss"
    on_disk = True

    kind: Literal["ivf"]
    quantizer: Quantizer = "pq"
    lists: int | None = Field(None, ge=1, le=65_536, description="By default the square root of a segment's points")

    @staticmethod
    def pq_parts(width: int) -> int:
        """Into how many parts `pq` cuts a vector, to code each in four bits. Narrow vectors need finer codes."""
        return -(-width // (4 if width >= 256 else 2 if width >= 32 else 1))

    def bytes_per_point(self, width: int) -> int:
        return 8 + {"sq8": width, "pq": self.pq_parts(width) // 2 + 1, "rabitq": width // 8 + 9}[self.quantizer]


class LshSpec(_ShortlistSettings):
    extra = "faiss"

    kind: Literal["lsh"]
    bits: int = Field(512, ge=1, le=4_096, description="The length of each point's hash")

    def bytes_per_point(self, width: int) -> int:
        return -(-self.bits // 8)


class ForestSpec(_ShortlistSettings):
    extra = "annoy"

    kind: Literal["forest"]
    trees: int = Field(32, ge=1, le=1_000)

    def bytes_per_point(self, width: int) -> int:
        # Each tree lists the point. A leaf holds about two thirds of `width` points, and has one plane of that width.
        return self.trees * 11


IndexSpec = Annotated[
    AutoSpec | BruteSpec | TreeSpec | HnswSpec | IvfSpec | LshSpec | ForestSpec, Field(discriminator="kind")
]
INDEX_SPECS: dict[str, type[IndexSpec]] = {
    kind: spec for spec in get_args(get_args(IndexSpec)[0]) for kind in get_args(spec.model_fields["kind"].annotation)
}
"""The class of settings for each `kind`."""


def index_from_scikit_learn(algorithm: str, leaf_size: int) -> dict[str, Any]:
    """An estimator's `algorithm` as a dataset's `index`. Its `auto` is exact, which a dataset's is not."""
    kind = "brute" if algorithm == "auto" else algorithm
    has_leaves = kind in INDEX_SPECS and "leaf_size" in INDEX_SPECS[kind].model_fields
    return {"kind": kind, "leaf_size": leaf_size} if has_leaves else {"kind": kind}


def recipe_of(index: IndexSpec) -> str:
    """The settings that shape an index's files. The others act at query time and need no build."""
    return index.model_dump_json(exclude={"effort", "ef_search", "target_recall"})
