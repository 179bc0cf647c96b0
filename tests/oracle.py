"""Right answers, worked out in float64 without any of the product's code."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

EARTH_RADIUS_KM = 6371.0088


def distances(queries, points, metric="euclidean", p=None):
    queries, points = np.atleast_2d(np.asarray(queries, np.float64)), np.asarray(points, np.float64)
    if metric == "dot":
        return -np.einsum("qd,nd->qn", queries, points)
    if metric == "haversine":
        return EARTH_RADIUS_KM * haversine_distances(np.radians(queries), np.radians(points))
    if metric == "jaccard":
        return cdist(queries != 0, points != 0, "jaccard")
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


def places(count, seed=0):
    """Latitudes and longitudes all over the Earth, crowded at both poles and on both sides of the date line."""
    random = np.random.default_rng(seed)
    points = np.column_stack([np.degrees(np.arcsin(random.uniform(-1, 1, count))), random.uniform(-180, 180, count)])
    for column, edge in enumerate((90, 180)):
        near = points[column::4, column]
        near[:] = np.sign(near) * (edge - random.uniform(0, 1, len(near)))
    return points


def suited_to(metric, count, seed=0):
    """Places, sets whose members are any numbers but 0, or a few levels of each feature."""
    if metric == "haversine":
        return places(count, seed)
    values = clustered(count, 48, seed)
    return np.where(np.abs(values) > 2.5, values, 0) if metric == "jaccard" else np.digitize(values, [-2, 2]) - 1.0
