"""An example reply for every route, by operation id. Examples of requests stand with their models."""

from typing import Any

_SEARCH = {"strategy": "hnsw", "exact": False, "ef_search": 64, "expected_recall": 0.99, "version": 41, "took_ms": 0.08}
_NEIGHBORS = {"neighbors": [{"id": 17, "distance": 0.13, "label": "setosa"}], "search": _SEARCH}
_LABEL = {"label": "setosa", "probabilities": {"setosa": 0.8, "versicolor": 0.2}, "tied": False, "search": _SEARCH}
_VALUE = {"value": 171.4, "std": 10.3, "extrapolating": False, "search": _SEARCH}
_RECOMMENDED = {"neighbors": [{"id": 91, "distance": 3.02, "label": "versicolor", "score": -3.02}], "search": _SEARCH}
_POINT = {"id": 0, "vector": [5.1, 3.5, 1.4, 0.2], "label": "setosa", "metadata": {"site": "meadow"}}
_PAGE = {"points": [_POINT], "total": 150, "next": "1"}
_WRITTEN = {"ids": [0], "count": 150, "version": 42}
_LATENCY = {"p50": 0.08, "p95": 0.12, "p99": 0.2}
_SCORED = {
    "k": 5,
    "weights": "uniform",
    "metric": "euclidean",
    "scaler": "standard",
    "score": 0.96,
    "std": 0.02,
    "within_noise": True,
}
_DATASET = {
    "name": "flowers",
    "dim": 2,
    "dtype": "float64",
    "metric": "euclidean",
    "scaler": "standard",
    "index": {"kind": "hnsw", "m": 16, "ef_construction": 128, "ef_search": 64},
    "count": 150,
    "version": 41,
    "status": "ready",
    "progress": 1.0,
    "classes": ["setosa", "versicolor"],
    "fitted": {"count": 150, "center": [5.84, 3.06], "scale": [0.83, 0.43]},
    "index_in_use": {"kind": "hnsw", "segments": [{"kind": "hnsw", "rows": 150, "dead_rows": 0}], "unindexed": 0},
}

REPLIES: dict[str, Any] = {
    "create_dataset": _DATASET,
    "list_datasets": {"datasets": [_DATASET]},
    "describe_dataset": _DATASET,
    "change_dataset": _DATASET,
    "build_dataset": _DATASET,
    "write_points": _WRITTEN,
    "patch_points": _WRITTEN,
    "patch_point": _WRITTEN,
    "list_points": _PAGE,
    "get_points": _PAGE,
    "get_point": _POINT,
    "delete_points": {"deleted": 1, "count": 149, "version": 43},
    "neighbors": _NEIGHBORS,
    "classify": _LABEL,
    "regress": _VALUE,
    "neighbors_batch": {"results": [_NEIGHBORS]},
    "classify_batch": {"results": [_LABEL]},
    "regress_batch": {"results": [_VALUE]},
    "recommend": _RECOMMENDED,
    "recommend_batch": {"results": [_RECOMMENDED]},
    "recall": {
        "source": "given",
        "note": None,
        "k": 10,
        "queries": 100,
        "exact": {"latency_ms": {"p50": 1.1, "p95": 1.3, "p99": 1.6}, "qps": 880.0},
        "results": [
            {
                "ef_search": 64,
                "strategy": "hnsw",
                "recall": 0.99,
                "recall_ci": [0.98, 0.995],
                "latency_ms": _LATENCY,
                "qps": 11_400.0,
                "speedup": 12.95,
            }
        ],
    },
    "compare": {
        "results": [
            {
                "index": {"kind": "hnsw", "m": 32, "ef_construction": 128, "target_recall": 0.95},
                "build_seconds": 4.2,
                "memory_bytes": 46_000_000,
                "recall": 0.961,
                "recall_ci": [0.953, 0.968],
                "queries_per_second": 14_000.0,
                "strategy": "hnsw",
                "exact": False,
                "effort": 24,
            }
        ],
        "k": 10,
        "points": 50_500,
        "sample": 50_000,
        "queries": 500,
        "warnings": [],
    },
    "stats": {
        "operations": {"neighbors": {"count": 1_200, "errors": 0, "latency_ms": _LATENCY}},
        "live_recall": {
            "recall": 0.985,
            "recall_ci": [0.979, 0.989],
            "queries": 400,
            "target_recall": 0.98,
            "at_target": {"recall": 0.985, "recall_ci": [0.979, 0.989], "queries": 400},
            "effort_factor": 1,
        },
        "memory_bytes": 41_000,
        "disk_bytes": 58_000,
    },
    "evaluate": {
        "task": "classify",
        "scoring": "accuracy",
        "cv": {"folds": 5, "repeats": 1, "seed": 0},
        "points": 100,
        "results": [_SCORED],
        "best": _SCORED
        | {
            "per_class": [
                {"label": label, "precision": 0.96, "recall": 0.96, "f1": 0.96, "support": 50}
                for label in ("versicolor", "virginica")
            ],
            "confusion": {"labels": ["versicolor", "virginica"], "matrix": [[48, 2], [2, 48]]},
        },
        "baseline": 0.5,
        "warnings": [],
        "applied": False,
    },
    "tune": {
        "task": "classify",
        "scoring": "accuracy",
        "before": {"score": 0.9, "k": 5, "weights": "uniform"},
        "after": {"score": 0.967, "k": 15, "weights": "gaussian"},
        "baseline": 0.333,
        "better": True,
        "importances": {"length": 0.8, "width": 0.2},
        "settings": {"feature_weights": {"length": 6.4, "width": 1.6}, "defaults": {"k": 15, "weights": "gaussian"}},
        "undo": {"feature_weights": None, "defaults": {"k": 5, "weights": "uniform"}},
        "points": 150,
        "held_out": 30,
        "seconds": 0.1,
        "warnings": ["The gain is within the noise of 30 held-out points."],
        "applied": False,
    },
    "outliers": {
        "results": [{"id": 117, "score": 1.05, "percentile": 99.3}, {"id": 131, "score": 1.02, "percentile": 98.7}],
        "median": 0.39,
        "warnings": [],
    },
    "duplicates": {"groups": [[101, 142]], "total": 1, "copies": 1, "warnings": []},
    "diagnose": {
        "findings": [
            {
                "code": "dominant_feature",
                "message": "Feature 'proline' makes 99.8% of the squared distance between points.",
                "remedy": "Set scaler to standard, so that every feature counts alike.",
                "settings": {"scaler": "standard"},
                "feature": "proline",
                "share": 0.998,
            }
        ],
        "points": 178,
        "sampled": 178,
    },
    "healthz": {"status": "ok"},
    "readyz": {"status": "ready", "version": 41, "store": "up"},
    "metrics": 'vicino_points{dataset="iris"} 150.0\n',
}
