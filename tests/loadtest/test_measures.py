import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from loadtest.benchmark.estimators import untied_rows
from loadtest.benchmark.release import Contender, Release, take_turns
from loadtest.benchmark.walk import Walk
from loadtest.curves import Sample, in_turns, least_ef, speed_at
from loadtest.served import hits
from loadtest.sets import VectorSet
from loadtest.targets import Target, show

LINE = VectorSet("line", np.float32([[1], [2], [-2], [3], [4]]), np.float32([[0]]))


@pytest.mark.parametrize(
    ("found", "recall"),
    [([0, 1], 1), ([2, 0], 1), ([0, 3], 0.5), ([0, 0], 0.5), ([0, -1], 0.5), ([0], 0.5), ([3, 4], 0)],
)
def test_recall_is_fair_to_ties_and_counts_no_repeat_or_padding(found, recall):
    assert LINE.truth(2).recall([found]) == recall


def test_a_row_that_the_filter_bars_is_a_miss():
    truth = LINE.truth(2, np.array([False, True, False, True, True]))
    assert truth.recall([[1, 3]]) == 1
    assert truth.recall([[0, 1]]) == 0.5


def test_the_cached_truth_follows_the_data():
    random = np.random.default_rng(0)
    queries = random.random((20, 8), np.float32)
    for points in random.random((2, 300, 8), np.float32):
        for _ in range(2):
            kth = VectorSet("same name", points, queries).kth_distances(5)
            np.testing.assert_allclose(kth, np.sort(cdist(queries, points))[:, 4], rtol=1e-12)


def test_speed_is_read_between_samples_and_never_beyond_them():
    curve = [Sample(10, 0.9, 4_000), Sample(20, 0.98, 1_000)]
    assert [speed_at(curve, recall) for recall in (0.5, 0.94, 0.98, 0.99)] == pytest.approx([4_000, 2_000, 1_000, 0])


@pytest.mark.parametrize(("wanted", "ef"), [(0.05, 10), (0.11, 11), (0.37, 37)])
def test_the_least_ef_is_found(wanted, ef):
    assert least_ef(lambda ef: ef / 100, wanted, 10) == (ef, ef / 100)


def test_a_recall_out_of_reach_is_an_error():
    with pytest.raises(RuntimeError, match=r"only 0\.500"):
        least_ef(lambda ef: 0.5, 0.9, 10)


def test_contenders_take_turns():
    clock = iter(range(4)).__next__
    assert in_turns({"ours": clock, "theirs": clock}, 2) == {"ours": [0, 2], "theirs": [1, 3]}


@pytest.mark.parametrize(("share", "met"), [(0.93, False), (0.97, True)])
def test_a_small_loss_is_found_on_a_machine_whose_speed_drifts(share, met):
    speeds, pairs = iter(np.geomspace(1_000, 2_000, 90)), {}

    def contender(factor):
        return Contender(lambda: (10, 1.0), lambda effort: lambda: factor * next(speeds))

    take_turns(pairs, "work", contender(share), contender(1), range(44))
    (target,) = Release(baseline="old", pairs=pairs).targets()
    assert target.measured == pytest.approx(share, abs=0.001)
    assert target.met == met


@pytest.mark.parametrize(("rows", "untied"), [([[0]], 0), ([[1.4]], 1), ([], 0)])
def test_only_a_tie_for_the_last_place_excuses_a_prediction(rows, untied):
    assert untied_rows(KNeighborsClassifier(2).fit(LINE.points, [0, 0, 1, 1, 1]), np.array(rows)) == untied


def test_a_served_neighbour_counts_when_true_or_tied():
    def neighbors(**distances):
        return [{"id": name, "distance": distance} for name, distance in distances.items()]

    assert hits(neighbors(a=1, c=2), neighbors(a=1, b=2)) == 2
    assert hits(neighbors(a=1, d=3), neighbors(a=1, b=2)) == 1


def test_the_walk_is_set_against_a_peers_best_setting_at_each_recall():
    def curve(at_95, at_98):
        return [Sample(10, 0.95, at_95), Sample(20, 0.98, at_98)]

    curves = {"Vicino": {"defaults": curve(800, 100)}, "SymphonyQG": {"a": curve(100, 50), "b": curve(80, 200)}}
    mean, least = Walk(points={"set": 1}, curves={"set": curves}).targets()
    assert (mean.measured, mean.met) == (pytest.approx(2), True)
    assert (least.measured, least.met, least.detail) == (pytest.approx(0.5), False, "set at 0.98")


def test_a_miss_is_shown_as_one(capsys):
    assert not show([Target.at_most("memory", 1500, 1300, "MB"), Target.at_least("speed", 2.5, 2, "x peer", "raw")])
    assert capsys.readouterr().out.splitlines() == [
        "MISSED memory: 1,500 MB (target: at most 1,300 MB)",
        "met    speed: 2.5 x peer (target: at least 2 x peer); raw",
    ]
