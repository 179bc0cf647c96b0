"""Every kind of index, and the way from a dataset's settings or a saved segment to one of them."""

import logging
from typing import Any

from vicino.arrays import Floats
from vicino.indexes import auto
from vicino.indexes.base import BuildCost, CodedVectors, Index, Progress, Saved
from vicino.indexes.extras import check_installed, is_installed
from vicino.indexes.flat import FlatIndex
from vicino.indexes.hnsw.index import HnswIndex
from vicino.indexes.quantizers.bounds import NO_BOUNDS, make_bounds
from vicino.indexes.quantizers.sq8 import make_codes
from vicino.indexes.shortlists.forest import ForestIndex
from vicino.indexes.shortlists.ivf import IvfIndex
from vicino.indexes.shortlists.lsh import LshIndex
from vicino.indexes.trees import BallTreeIndex, KdTreeIndex
from vicino.kernels.bounds import Bounds
from vicino.kernels.sketches import Sketch
from vicino.kernels.sq8 import Codes
from vicino.metrics import Metric
from vicino.spec import INDEX_SPECS, AutoSpec, IndexSpec

_log = logging.getLogger(__name__)

_CLASSES: tuple[type[Index], ...] = (
    FlatIndex,
    KdTreeIndex,
    BallTreeIndex,
    HnswIndex,
    IvfIndex,
    LshIndex,
    ForestIndex,
)
KINDS = {each.kind: each for each in _CLASSES}
_BOUNDS = [f"bounds_{name}" for name in Sketch._fields]


def coded(vectors: Floats, metric: Metric) -> CodedVectors:
    return CodedVectors(vectors, metric, make_codes(vectors, metric))


def bounded(vectors: Floats, metric: Metric) -> CodedVectors:
    """As `coded`, for vectors that will be scanned often enough to repay the finding of their bounds."""
    codes = make_codes(vectors, metric)
    return CodedVectors(vectors, metric, codes, make_bounds(codes, metric))


def only_scans(spec: IndexSpec, rows: int) -> bool:
    """Whether these settings call for nothing but a scan of this many rows."""
    return rows < auto.EXACT_BELOW if isinstance(spec, AutoSpec) else KINDS[spec.kind].only_scans


def default_settings(index: Index) -> IndexSpec:
    return INDEX_SPECS[index.kind].model_validate({"kind": index.kind})


def settings_to_match(spec: IndexSpec, index: Index) -> IndexSpec:
    """The settings for more of an index that was built under `spec`. What `auto` chose then is not chosen again."""
    return default_settings(index) if isinstance(spec, AutoSpec) else spec


def build_cost(spec: IndexSpec, rows: int, width: int) -> BuildCost:
    return (
        auto.build_cost(rows, width) if isinstance(spec, AutoSpec) else KINDS[spec.kind].build_cost(spec, rows, width)
    )


def build_index(
    vectors: Floats, metric: Metric, spec: IndexSpec, progress: Progress = lambda _: None, base: Index | None = None
) -> Index:
    """Index the vectors. `base` is an index of the first of them that has an `extension_cost`."""
    spec = settings_to_match(spec, base) if base else spec
    if isinstance(spec, AutoSpec):
        return auto.quickest(bounded(vectors, metric), spec, progress)
    check_installed(spec)
    source = CodedVectors(vectors, metric) if spec.on_disk else bounded(vectors, metric)
    return KINDS[spec.kind].build(source, spec, progress, base)


def save_index(index: Index) -> Saved:
    """All of an index but its metric."""
    own, codes = index.save(), index.codes
    arrays = {"vectors": index.vectors, "codes": codes.rows, "code_errors": codes.errors, "code_low": codes.low}
    facts: dict[str, Any] = {"kind": index.kind, "code_step": codes.step}
    if index.bounds is not NO_BOUNDS:
        arrays |= dict(zip(_BOUNDS, index.bounds.sketch, strict=True))
        facts["bounds"] = index.bounds[1:]
    return Saved(arrays | own.arrays, facts | own.facts)


def load_index(saved: Saved, metric: Metric) -> Index:
    arrays, facts = saved
    codes = Codes(arrays["codes"], arrays["code_errors"], arrays["code_low"], facts["code_step"])
    bounds = Bounds(Sketch._make(map(arrays.get, _BOUNDS)), *facts["bounds"]) if "bounds" in facts else NO_BOUNDS
    source, spec = CodedVectors(arrays["vectors"], metric, codes, bounds), INDEX_SPECS[facts["kind"]]
    if not is_installed(spec):
        _log.warning("the extra %s is not installed, so a segment of the kind %s is scanned", spec.extra, facts["kind"])
        return FlatIndex(source)
    return KINDS[facts["kind"]].load(source, saved)
