"""Every metric, as one row of traits. Other code asks for a trait, and never for a metric's name."""

import math
from typing import Literal, NamedTuple

MetricName = Literal[
    "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine", "hamming", "jaccard"
]
# The mean radius, (2a + b) / 3, of the WGS 84 ellipsoid.
EARTH_RADIUS_KM = 6371.0088

# The formulas of `kernels.distances`.
EUCLIDEAN, COSINE, DOT, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAVERSINE, HAMMING, JACCARD = range(9)
# The integer scores of `kernels.sq8`, which compare 8-bit codes. A metric with NO_SCORE gets no codes.
SQUARES, PRODUCTS, GAPS, LARGEST_GAP, NO_SCORE = range(5)


class Metric(NamedTuple):
    """It holds only numbers, so that kernels can take it as it is."""

    formula: int
    norm: int
    """The formula that obeys the triangle inequality here. Trees and codes measure their bounds in it."""
    code_score: int
    """A score between codes that is never more than their distance in the norm. The scan rules rows out by it."""
    unit_length: bool = False
    """Whether vectors are scaled to length 1 before the norm applies."""
    is_distance: bool = True
    """False where values may be negative. Such a metric cannot weight a vote."""
    codes_rank: bool = True
    """False where the code score is only a lower bound, which rules out few rows and cannot guide a walk."""
    suits_trees: bool = True
    suits_graphs: bool = True
    takes_exponent: bool = False
    p: float = 2.0
    value_nanoseconds: float = 0.5
    """About what each dimension adds to the time of one distance."""
    sphere_radius: float = 0.0
    """Above 0 where a point is a latitude and a longitude. It is searched as a vector from the sphere's centre."""
    is_discrete: bool = False
    """Whether it counts the values that differ, however far apart they are."""

    @property
    def on_sphere(self) -> bool:
        return self.sphere_radius > 0

    @property
    def takes_scaling(self) -> bool:
        """Whether its values keep their meaning when they are shifted, scaled or mixed."""
        return not (self.on_sphere or self.is_discrete)

    @property
    def norm_metric(self) -> "Metric":
        """The metric that compares vectors once they are in this one's geometry."""
        return self if self.formula == self.norm else next(m for m in METRICS.values() if m.formula == self.norm)

    @property
    def is_euclidean(self) -> bool:
        """Whether it ranks rows as the Euclidean distance does, in its own geometry."""
        return self.code_score == SQUARES

    def pair_nanoseconds(self, width: int) -> float:
        return 10 + width * self.value_nanoseconds


METRICS: dict[MetricName, Metric] = {
    "euclidean": Metric(EUCLIDEAN, EUCLIDEAN, SQUARES),
    "manhattan": Metric(MANHATTAN, MANHATTAN, GAPS),
    "chebyshev": Metric(CHEBYSHEV, CHEBYSHEV, LARGEST_GAP),
    "minkowski": Metric(
        MINKOWSKI, MINKOWSKI, LARGEST_GAP, codes_rank=False, takes_exponent=True, value_nanoseconds=20.0
    ),
    "cosine": Metric(COSINE, EUCLIDEAN, SQUARES, unit_length=True),
    "dot": Metric(DOT, EUCLIDEAN, PRODUCTS, is_distance=False, suits_trees=False),
    "haversine": Metric(
        HAVERSINE, EUCLIDEAN, SQUARES, unit_length=True, value_nanoseconds=10.0, sphere_radius=EARTH_RADIUS_KM
    ),
    "hamming": Metric(HAMMING, HAMMING, NO_SCORE, codes_rank=False, is_discrete=True),
    "jaccard": Metric(JACCARD, JACCARD, NO_SCORE, codes_rank=False, is_discrete=True),
}
# These exponents have formulas of their own, which are many times quicker.
_NAMED_EXPONENTS: dict[float, MetricName] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_SCIKIT_LEARN_NAMES = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
    "p": "minkowski",
}


def metric_named(name: MetricName, p: float | None = None) -> Metric:
    """`p` is passed over unless the metric takes an exponent."""
    metric = METRICS[name]
    if not metric.takes_exponent or p is None:
        return metric
    return METRICS[_NAMED_EXPONENTS[p]] if p in _NAMED_EXPONENTS else metric._replace(p=float(p))


def from_scikit_learn(name: str, p: float) -> tuple[str, float | None]:
    """An estimator's `metric` and `p` as a dataset's settings have them. An unknown name stays as it is."""
    name = _SCIKIT_LEARN_NAMES.get(name, name)
    if name != "minkowski":
        return name, None
    return (_NAMED_EXPONENTS[p], None) if p in _NAMED_EXPONENTS else (name, p)
