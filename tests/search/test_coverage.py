"""Label sets and intervals, judged by how often they hold the answers of points that were never stored."""

import numpy as np
import pytest

from tests.tuning.tables import houses, store
from vicino.errors import InvalidError


def blobs(count, seed):
    """Five classes that overlap."""
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=count)
    return random.normal(size=(count, 3)) + 2 * np.eye(5, 3)[labels] * labels[:, None].clip(1), labels


def slope(count, seed, noise=1.0):
    """The noise grows from left to right."""
    random = np.random.default_rng(seed)
    xs = random.random((count, 1))
    return xs, 5 * xs[:, 0] + random.normal(size=count) * xs[:, 0] * noise


def held(answers, truth):
    low, high = np.array([answer["interval"] for answer in answers]).T
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("options", [{"k": 1}, {"k": 5}, {"k": 40, "weights": "gaussian"}])
def test_sets_hold_the_true_label_as_often_as_asked_even_where_votes_tie(db, options):
    (vectors, labels), (new, truth) = blobs(2_500, 0), blobs(2_500, 1)
    db.create("blobs")
    db.upsert("blobs", vectors, labels=labels)
    narrower = [[]] * len(new)
    for coverage in (0.5, 0.8, 0.95):
        answers = db.classify_batch("blobs", new, coverage=coverage, **options)
        sets = [answer["labels"] for answer in answers]
        assert np.mean(list(map(list.__contains__, sets, truth))) == pytest.approx(coverage, abs=0.03)
        assert all(wide[: len(narrow)] == narrow for wide, narrow in zip(sets, narrower, strict=True))
        assert all(each["labels"][:1] in ([], [each["label"]]) for each in answers if not each["tied"])
        narrower = sets
    assert np.mean(list(map(len, sets))) < 2.5


def test_intervals_follow_the_noise_and_are_renewed_when_the_targets_change(db):
    db.create("slope", defaults={"k": 20})
    for noise in (1, 10):
        (xs, targets), (new, truth) = slope(2_000, 0, noise), slope(2_000, 1, noise)
        db.upsert("slope", xs, targets=targets, ids=range(2_000))
        for coverage in (0.8, 0.95):
            assert held(db.regress_batch("slope", new, coverage=coverage), truth) == pytest.approx(coverage, abs=0.025)
    calm, noisy = (np.ptp(each["interval"]) for each in db.regress_batch("slope", [[0.1], [0.9]], coverage=0.9))
    assert noisy > 3 * calm


def test_a_filter_is_calibrated_on_the_points_that_pass_it(db):
    random = np.random.default_rng(0)
    xs, even = random.random((3_000, 1)), np.arange(3_000) % 2 == 0
    targets = np.where(even, random.choice([-1, 1], 3_000), random.standard_cauchy(3_000))
    db.create("mixed", defaults={"k": 20})
    db.upsert("mixed", xs[:2_000], targets=targets[:2_000], metadata=[{"even": bool(each)} for each in even[:2_000]])
    for kind in (True, False):
        new = 2_000 + np.flatnonzero(even[2_000:] == kind)
        answers = db.regress_batch("mixed", xs[new], coverage=0.6, filter={"even": kind})
        assert held(answers, targets[new]) == pytest.approx(0.6, abs=0.07)


@pytest.mark.parametrize("coverage", [5e-324, 0.5])
def test_a_filter_that_passes_nothing_calibrates_no_coverage_however_small(db, coverage):
    frame, prices = houses(20)
    store(db, "houses", frame, targets=prices)
    with pytest.raises(InvalidError, match="needs 1 held-out points to calibrate on, and there are 0"):
        db.regress("houses", id=0, filter={"sold": True}, coverage=coverage)


def test_a_tuned_dataset_calibrates_only_on_the_points_that_were_held_out(db):
    frame, prices = houses(200)
    store(db, "houses", frame, targets=prices)
    assert "interval" in db.regress("houses", id=0, coverage=0.99)
    assert db.tune("houses", apply=True).applied
    with pytest.raises(InvalidError, match=r"0.99 needs 99 held-out points to calibrate on, and there are 4\d"):
        db.regress("houses", id=0, coverage=0.99)


def test_what_cannot_be_calibrated_is_refused(db):
    db.create("few")
    with pytest.raises(InvalidError, match="there are 0"):
        db.classify("few", [0], coverage=0.5)
    db.upsert("few", [[0], [1], [2]], labels=["a"] * 3, targets=[7] * 3)
    assert db.regress("few", [5], coverage=0.5)["interval"] == [7, 7]
    for options, reason in [({"coverage": 1}, "less than 1"), ({"coverage": 0.5, "radius": 1}, "not with a radius")]:
        with pytest.raises(InvalidError, match=reason):
            db.classify("few", [0], **options)
