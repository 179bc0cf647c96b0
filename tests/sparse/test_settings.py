import numpy as np
import psutil
import pytest
from scipy import sparse

import vicino
from tests.indexes.kinds import installed
from tests.sparse.data import random_texts
from vicino.errors import InvalidError, MemoryFullError

THREE, ONE = sparse.csr_array([[3.0]]), sparse.csr_array([[1.0]])


def test_a_metric_is_never_passed_over_in_silence(db):
    db.create("d", metric="manhattan", sparse={})
    with pytest.raises(InvalidError, match=r"set sparse\.metric instead"):
        db.upsert("d", THREE)
    db.change("d", metric=None)
    db.upsert("d", THREE)

    for changes, distance in [
        ({"metric": "dot"}, -3),
        ({"svd": 1, "metric": "chebyshev"}, 2),
        ({"metric": None}, -3),
        ({"svd": None, "sparse": {"metric": "manhattan"}}, 2),
    ]:
        db.change("d", **changes)
        assert db.kneighbors("d", ONE).distances.item() == pytest.approx(distance)
    with pytest.raises(InvalidError, match="gives the weight 0 to the only part"):
        db.neighbors("d", ONE, fusion={"sparse": 0})


def test_the_components_of_svd_count_against_the_memory_limit():
    with vicino.open(max_memory_mb=2) as db:
        db.create("d", text={"ngrams": 4})
        db.upsert("d", random_texts(1_000))
        with pytest.raises(MemoryFullError, match="the fit of these settings"):
            db.change("d", svd=40)
        assert db.describe("d").svd is None


def test_small_writes_beside_vectors_on_disk_open_no_file_each(db):
    installed("ivf")
    db.create("d", text={"weighting": "bm25"}, index={"kind": "ivf"})
    before = psutil.Process().num_fds()

    for at in range(80):
        db.upsert("d", np.full((1, 4), at), texts=["word " * 10_000])

    assert psutil.Process().num_fds() < before + 20
