"""Roughly how many CPU seconds linking a graph takes, from timings of the benchmark sets on one core."""

import math

from vicino.spec import HnswSpec

_HNSWLIB_SECONDS_A_ROW, _PARTITIONS_SECONDS_A_ROW = 2.3e-4, 2e-5
# The sketch and the calibration, which every build makes anew.
_SHARED_SECONDS_A_ROW = 2e-5
# Each row of a graph that is extended is handed to hnswlib and read back, and some are held out and added again.
_SECONDS_AN_OLD_ROW = 5e-6
_USUAL = HnswSpec(kind="hnsw")


def _by_hnswlib(spec: HnswSpec, rows: int) -> float:
    return rows * _HNSWLIB_SECONDS_A_ROW * spec.ef_construction / _USUAL.ef_construction * math.sqrt(spec.m / _USUAL.m)


def linking_seconds(spec: HnswSpec, rows: int) -> float:
    if spec.builder_for(extension=False) == "hnswlib":
        return rows * _SHARED_SECONDS_A_ROW + _by_hnswlib(spec, rows)
    return rows * (_SHARED_SECONDS_A_ROW + _PARTITIONS_SECONDS_A_ROW * max(1, spec.m / _USUAL.m))


def extension_seconds(spec: HnswSpec, old_rows: int, new_rows: int) -> float:
    return (old_rows + new_rows) * _SHARED_SECONDS_A_ROW + old_rows * _SECONDS_AN_OLD_ROW + _by_hnswlib(spec, new_rows)
