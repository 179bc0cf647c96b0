"""A target beside its measured figure."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}" if abs(value) < 1 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    return f"{figure(min(values))} to {figure(max(values))}"


def geometric_mean(ratios: Collection[float]) -> float:
    return statistics.geometric_mean(ratios) if all(ratios) else 0.0


def percentiles(seconds: Sequence[float]) -> str:
    return "p50 {:.1f} ms, p99 {:.1f} ms, longest {:.1f} ms".format(*np.percentile(seconds, [50, 99, 100]) * 1e3)


class Target(NamedTuple):
    """`detail` holds the raw figures behind a ratio."""

    work: str
    measured: float
    bound: float
    is_floor: bool
    unit: str
    detail: str

    @classmethod
    def at_least(cls, work: str, measured: float, bound: float, unit: str = "", detail: str = "") -> Self:
        return cls(work, measured, bound, True, unit, detail)

    @classmethod
    def at_most(cls, work: str, measured: float, bound: float, unit: str = "", detail: str = "") -> Self:
        return cls(work, measured, bound, False, unit, detail)

    @property
    def met(self) -> bool:
        return self.measured >= self.bound if self.is_floor else self.measured <= self.bound

    @property
    def wanted(self) -> str:
        return f"at {'least' if self.is_floor else 'most'} {figure(self.bound)} {self.unit}".rstrip()

    @property
    def reached(self) -> str:
        return f"{figure(self.measured)} {self.unit}".rstrip()

    def __str__(self) -> str:
        line = f"{'met   ' if self.met else 'MISSED'} {self.work}: {self.reached} (target: {self.wanted})"
        return f"{line}; {self.detail}" if self.detail else line


def mean_and_least(work: str, ratios: Mapping[str, float], peer: str, mean: float, least: float) -> Iterator[Target]:
    """The floors of several ratios to a peer, which are named by their cases. Without ratios there are no targets."""
    if ratios:
        cases = "; ".join(f"{case}: {figure(ratio)}" for case, ratio in ratios.items())
        yield Target.at_least(f"{work}: geometric mean", geometric_mean(ratios.values()), mean, f"x {peer}", cases)
        worst = min(ratios, key=ratios.__getitem__)
        yield Target.at_least(f"{work}: the least", ratios[worst], least, f"x {peer}", worst)


def show(targets: Iterable[Target]) -> bool:
    """Print each target as it comes, and return whether all were met."""
    all_met = True
    for target in targets:
        print(target, flush=True)
        all_met &= target.met
    return all_met
