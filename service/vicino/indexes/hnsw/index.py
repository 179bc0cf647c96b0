"""The HNSW index as it is searched. `hnsw_build` makes it."""

from typing import Self

from vicino.arrays import Floats, Ints
from vicino.indexes.base import NO_MASK, NO_ROWS, Allowed, Found, Saved
from vicino.indexes.calibration import Calibration
from vicino.indexes.flat import FlatIndex, saved_codes
from vicino.kernels.hnsw_search import Graph, WalkLimits, walk
from vicino.kernels.sketches import Sketch
from vicino.metrics import Metric

_ARRAYS, _FACTS = Graph._fields[:4], Graph._fields[4:]


class HnswIndex(FlatIndex):
    def __init__(self, flat: FlatIndex, graph: Graph, sketch: Sketch, calibration: Calibration | None = None) -> None:
        super().__init__(flat.vectors, flat.metric, flat.codes)
        self.kind = "hnsw"
        self.graph, self.sketch, self.calibration = graph, sketch, calibration

    @classmethod
    def load(cls, vectors: Floats, metric: Metric, saved: Saved) -> Self:
        fields = [saved.arrays[name] for name in _ARRAYS] + [saved.facts[name] for name in _FACTS]
        calibration = saved.facts["calibration"] and Calibration.model_validate(saved.facts["calibration"])
        sketch = Sketch._make(saved.arrays[f"sketch_{name}"] for name in Sketch._fields)
        return cls(FlatIndex(vectors, metric, saved_codes(saved)), Graph._make(fields), sketch, calibration)

    def search(
        self, queries: Floats, k: int, allowed: Allowed | None, effort: WalkLimits, hidden: Ints = NO_ROWS
    ) -> Found:
        """With `hidden`, query i walks as if row `hidden[i]` had never been added; -1 hides nothing."""
        mask = NO_MASK if allowed is None else allowed.mask
        return walk(self.metric, self.vectors, self.codes, self.sketch, self.graph, mask, queries, k, effort, hidden)

    def save(self) -> Saved:
        flat, fields = super().save(), self.graph._asdict()
        facts = {name: fields[name] for name in _FACTS}
        facts["calibration"] = self.calibration and self.calibration.model_dump()
        sketch = {f"sketch_{name}": array for name, array in self.sketch._asdict().items()}
        return Saved(flat.arrays | sketch | {name: fields[name] for name in _ARRAYS}, flat.facts | facts)
