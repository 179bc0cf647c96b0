"""Right answers, worked out in float64 without any of the product's code."""

import numpy as np
from scipy.spatial.distance import cdist


def distances(queries, points, metric="euclidean", p=None):
    queries, points = np.atleast_2d(np.asarray(queries, np.float64)), np.asarray(points, np.float64)
    if metric == "dot":
        return -np.einsum("qd,nd->qn", queries, points)
    if metric == "minkowski":
        return cdist(queries, points, "minkowski", p=p)
    result = cdist(queries, points, {"manhattan": "cityblock"}.get(metric, metric))
    return np.nan_to_num(result, nan=1.0) if metric == "cosine" else result


def nearest(queries, points, k, metric="euclidean", p=None, allowed=None):
    """Rows and distances, with ties in row order."""
    matrix = distances(queries, points, metric, p)
    if allowed is not None:
        matrix[:, ~allowed] = np.inf
        k = min(k, int(allowed.sum()))
    rows = matrix.argsort(axis=1, kind="stable")[:, :k]
    return rows, np.take_along_axis(matrix, rows, axis=1)


def ids_of(results):
    return np.array([[neighbor["id"] for neighbor in result["neighbors"]] for result in results])


def distances_of(results):
    return np.array([[neighbor["distance"] for neighbor in result["neighbors"]] for result in results])


def recall(results, true_rows):
    return np.mean(
        [len(set(found) & set(true)) / len(true) for found, true in zip(ids_of(results), true_rows, strict=True)]
    )


def clustered(count, dim, seed=0, latent=8, dtype=np.float64):
    """Points that lie near a low-dimensional surface, as real data does; every seed shares that surface."""
    mixing = np.random.default_rng(dim).normal(size=(latent, dim))
    random = np.random.default_rng(seed)
    return (random.normal(size=(count, latent)) @ mixing + 0.1 * random.normal(size=(count, dim))).astype(dtype)
