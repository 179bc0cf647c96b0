"""The HNSW graph as a kind of index."""

from typing import Any, Self

import numpy as np

from vicino.arrays import Floats, Ints
from vicino.indexes.approximate import ApproximateIndex
from vicino.indexes.base import NO_MASK, NO_ROWS, Allowed, BuildCost, CodedVectors, Demand, Found, Plan, Progress, Saved
from vicino.indexes.calibration import Calibration
from vicino.indexes.hnsw.build import BuiltGraph, build_graph
from vicino.indexes.hnsw.cost import extension_seconds, linking_seconds
from vicino.indexes.hnsw.draft import Draft
from vicino.indexes.hnsw.plan import plan_walk, walk_nanoseconds
from vicino.kernels.hnsw_search import Graph, walk
from vicino.kernels.sketches import Sketch
from vicino.spec import HnswSpec

_ARRAYS, _FACTS = Graph._fields[:4], Graph._fields[4:]
_DRAFT = [f"draft_{name}" for name in Draft._fields]


class HnswIndex(ApproximateIndex):
    """Its effort is the walk's `ef`."""

    kind = "hnsw"

    def __init__(self, source: CodedVectors, built: BuiltGraph) -> None:
        super().__init__(source, built.calibration)
        self.built, self.graph, self.sketch = built, built.graph, built.sketch

    @classmethod
    def build(cls, source: CodedVectors, spec: HnswSpec, progress: Progress, base: "HnswIndex | None" = None) -> Self:
        return cls(source, build_graph(source, spec, progress, base.built if base else None))

    @classmethod
    def build_cost(cls, spec: HnswSpec, rows: int, width: int) -> BuildCost:
        return BuildCost(super().build_cost(spec, rows, width).seconds + linking_seconds(spec, rows))

    def extension_cost(self, spec: HnswSpec, more_rows: int) -> BuildCost | None:
        if self.built.draft is None or spec.builder_for(extension=True) != "hnswlib":
            return None
        rows, width = self.vectors.shape
        copying = super().build_cost(spec, rows + more_rows, width)
        return BuildCost(copying.seconds + extension_seconds(spec, rows, more_rows))

    @classmethod
    def load(cls, source: CodedVectors, saved: Saved) -> Self:
        graph = Graph._make([saved.arrays[name] for name in _ARRAYS] + [saved.facts[name] for name in _FACTS])
        sketch = Sketch._make(saved.arrays[f"sketch_{name}"] for name in Sketch._fields)
        calibration = saved.facts["calibration"] and Calibration.model_validate(saved.facts["calibration"])
        draft = Draft._make(saved.arrays[name] for name in _DRAFT) if _DRAFT[0] in saved.arrays else None
        return cls(source, BuiltGraph(graph, sketch, saved.facts.get("builder", "hnswlib"), calibration, draft))

    def save(self) -> Saved:
        fields = self.graph._asdict()
        sketch = {f"sketch_{name}": array for name, array in self.sketch._asdict().items()}
        facts = {name: fields[name] for name in _FACTS} | {"builder": self.built.builder}
        facts["calibration"] = self.calibration and self.calibration.model_dump()
        draft = dict(zip(_DRAFT, self.built.draft, strict=True)) if self.built.draft else {}
        return Saved(sketch | draft | {name: fields[name] for name in _ARRAYS}, facts)

    def plan_effort(self, demand: Demand, effort: int) -> Plan:
        size, width = self.vectors.shape
        if (planned := plan_walk(size, demand, effort)) is None:
            return self.scan_plan(demand)
        limits, pool = planned
        return Plan(self.kind, walk_nanoseconds(pool, width), exact=False, parameters=limits)

    def search(self, queries: Floats, k: int, allowed: Allowed | None, plan: Plan, hidden: Ints = NO_ROWS) -> Found:
        mask = NO_MASK if allowed is None else allowed.mask
        if len(hidden):
            # A node that also stands for copies of the row must stay, since those are true neighbours.
            hidden = np.where(self.graph.next_copy[hidden] < 0, hidden, -1).astype(np.int32)
        return walk(
            self.metric, self.vectors, self.codes, self.sketch, self.graph, mask, queries, k, plan.parameters, hidden
        )

    @property
    def is_outdated(self) -> bool:
        # Without a draft, it may have been extended and then calibrated on its newest rows alone.
        return self.calibration is not None and self.built.draft is None

    @property
    def resident_bytes(self) -> int:
        # Only a build reads the draft.
        return super().resident_bytes - sum(array.nbytes for array in self.built.draft or ())

    def details(self) -> dict[str, Any]:
        walks_on = "sketch" if len(self.sketch.rows) else "codes" if self.graph.on_codes else "floats"
        return {"walks_on": walks_on, "builder": self.built.builder}
