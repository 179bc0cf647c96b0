"""Seeded sparse rows and texts, and their right answers by other code than ours."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

METRICS = ["cosine", "dot", "euclidean", "manhattan", "jaccard"]
_COMMONEST = "run runs running the of and free prize call win winner lunch home late sorry über 東京 0871 meet meeting"


def random_rows(count, width=60, seed=0):
    """Small signed integers, so that many distances tie exactly. Some rows are empty, and some are copies."""
    random = np.random.default_rng(seed)
    rows = random.integers(-2, 4, (count, width)) * (random.random((count, width)) < 0.06)
    rows[random.integers(count, size=count // 10)] = rows[random.integers(count, size=count // 10)]
    return sparse.csr_array(rows.astype(float))


def random_texts(count, seed=0):
    random = np.random.default_rng(seed)
    words = np.array(_COMMONEST.split() + [f"w{number}" for number in range(300)])
    shares = 1 / np.arange(1, len(words) + 1)
    return [
        " ".join(random.choice(words, random.integers(0, 14), p=shares / shares.sum())).title() for _ in range(count)
    ]


def distances(metric, queries, rows):
    queries, rows = queries.toarray(), rows.toarray()
    if metric == "dot":
        return -queries @ rows.T
    if metric == "jaccard":
        return cdist(queries != 0, rows != 0, metric)
    return np.nan_to_num(cdist(queries, rows, "cityblock" if metric == "manhattan" else metric), nan=1.0)


def assert_nearest(found, truth, ids=None, ties=False):
    """`truth` has every distance, to points with these ids. With `ties`, equal ones must come in write order."""
    ids, k = np.arange(truth.shape[1]) if ids is None else np.asarray(ids), found.ids.shape[1]
    np.testing.assert_allclose(found.distances, np.sort(truth, axis=1)[:, :k], rtol=1e-6, atol=1e-9)
    column_of = {point_id: column for column, point_id in enumerate(ids.tolist())}
    columns = np.vectorize(column_of.__getitem__)(found.ids)
    np.testing.assert_allclose(found.distances, np.take_along_axis(truth, columns, axis=1), rtol=1e-6, atol=1e-9)
    if ties:
        np.testing.assert_array_equal(columns, truth.argsort(axis=1, kind="stable")[:, :k])
