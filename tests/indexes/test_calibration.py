"""The choice of an ef, on a made-up graph where each query finds its neighbour from a known ef on."""

import numpy as np
import pytest

from vicino.indexes.calibration import calibrate


def calibrated(needed_efs):
    def walk(chosen, k, ef):
        return np.where(needed_efs[chosen, None] <= ef, 1.0, 2.0)

    return calibrate(walk, np.ones((len(needed_efs), 1)), np.ones(len(needed_efs)), scan_seconds=1)


@pytest.fixture(scope="module")
def long_tailed():
    """The hardest queries come first, where a sample of the first few would make too much of them."""
    return calibrated(np.repeat([10_000, 500, 100, 10], [3, 12, 35, 950]))


def test_wide_walks_are_judged_on_every_query(long_tailed):
    curve = long_tailed.curves[0]
    measured = dict(zip(curve.efforts, curve.recalls, strict=True))
    assert [measured[ef] for ef in (10, 100, 500, 4_000)] == [0.95, 0.985, 0.997, 0.997]


def test_a_claim_is_lowered_where_the_sample_leaves_it_uncertain(long_tailed):
    standard_error = (0.95 * 0.05 / 1_000) ** 0.5
    assert long_tailed.recall_at(10, 1) == pytest.approx(0.95 - 3 * standard_error + 0.01, abs=0.001)
    assert long_tailed.recall_at(500, 1) == 0.997


def test_a_high_target_gets_an_ef_if_the_graph_reaches_it(long_tailed):
    assert 300 < long_tailed.effort_for(0.99, 1) <= 500
    assert long_tailed.effort_for(0.998, 1) is None


def test_the_last_of_the_caution_is_waived_where_it_is_dear():
    flat_topped = calibrated(np.repeat([2_500, 10], [8, 992]))
    assert flat_topped.effort_for(0.99, 1) <= 10


def test_a_clean_sample_promises_no_perfect_recall():
    clean = calibrated(np.ones(1_000))
    assert (clean.effort_for(0.99, 1), clean.effort_for(0.9999, 1), clean.effort_for(1, 1)) == (1, None, None)
