"""Exact search with no structure: every allowed row is looked at."""

from typing import Self

from vicino.arrays import Floats, Ints
from vicino.indexes.base import NO_ROWS, SCAN, Allowed, CodedVectors, Demand, Found, Index, Plan, Progress, Saved


class FlatIndex(Index):
    kind = SCAN
    only_scans = True

    @classmethod
    def build(cls, source: CodedVectors, spec: object, progress: Progress, base: None = None) -> Self:
        return cls(source)

    @classmethod
    def load(cls, source: CodedVectors, saved: Saved) -> Self:
        return cls(source)

    def save(self) -> Saved:
        return Saved({}, {})

    def _plan(self, demand: Demand) -> Plan:
        return self.scan_plan(demand)

    def search(self, queries: Floats, k: int, allowed: Allowed | None, plan: Plan, hidden: Ints = NO_ROWS) -> Found:
        return self.scan(queries, k, allowed)
