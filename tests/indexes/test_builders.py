"""The two builders of a graph, and how `auto` chooses between them."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import vicino
from tests import oracle
from vicino.arrays import frozen
from vicino.errors import InvalidError
from vicino.indexes import threads
from vicino.indexes.hnsw.partition_graph import link_by_partitions
from vicino.indexes.registry import build_index, save_index
from vicino.kernels.linking import Nodes, choose_leaders
from vicino.metrics import METRICS
from vicino.spec import HnswSpec, recipe_of

# Wide and many enough for a sketch, for groups that are divided again, and for a second partition of the first nodes.
WIDE = frozen(oracle.clustered(9_000, 128, latent=12, dtype=np.float32))


@pytest.fixture
def engine():
    with vicino.open(live_recall_share=0) as opened:
        yield opened


def built(engine, points, metric="euclidean", name="d", **index):
    engine.create(name, metric=metric, index={"kind": "hnsw"} | index, refit="manual")
    engine.upsert(name, points)
    return builder_after_build(engine, name)


def builder_after_build(engine, name="d"):
    (segment,) = engine.build(name).index_in_use.segments
    return segment.builder


def recall_of(engine, queries, points, metric="euclidean", name="d", k=10, **effort):
    answers = engine.neighbors_batch(name, queries, k=k, **effort)
    assert {answer["search"]["strategy"] for answer in answers} == {"hnsw"}
    kth = oracle.nearest(queries, points, k, metric)[1][:, -1:]
    return (oracle.distances_of(answers) <= kth + 1e-9 * np.abs(kth)).mean()


def index_of(points, progress=threads.unwatched):
    return build_index(points, METRICS["euclidean"], HnswSpec(kind="hnsw"), progress)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot", "manhattan"])
def test_partitions_link_as_good_a_graph_as_hnswlib(engine, metric):
    points, queries = oracle.clustered(4_000, 24, latent=16), oracle.clustered(300, 24, seed=1, latent=16)
    recalls = {}
    for builder in ("hnswlib", "partitions"):
        assert built(engine, points, metric, builder, builder=builder) == builder
        recalls[builder] = recall_of(engine, queries, points, metric, builder, ef_search=12)
    assert recalls["partitions"] >= recalls["hnswlib"] - 0.015


AWKWARD = {
    "a line": lambda random: random.random((3_100, 1)),
    "islands": lambda random: 30 * random.normal(size=(31, 16)).repeat(100, axis=0) + random.normal(size=(3_100, 16)),
    "near copies": lambda random: np.vstack([oracle.clustered(1_600, 8), 1 + 1e-5 * random.normal(size=(1_500, 8))]),
    "few values": lambda random: random.integers(0, 3, (3_100, 8)).astype(float),
    "equally far apart": lambda random: np.eye(1_400, dtype=np.float32),
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_partitions_cope_with_awkward_shapes(engine, shape):
    random = np.random.default_rng(0)
    queries, points = np.split(random.permutation(AWKWARD[shape](random)), [100])
    built(engine, points, builder="partitions")
    assert recall_of(engine, queries, points) >= 0.98


@pytest.mark.parametrize(("count", "m"), [(1, 16), (2, 2), (3, 128), (33, 2), (1_024, 16), (1_025, 128)])
def test_a_graph_of_any_size_leads_to_all_its_points(engine, count, m):
    points = oracle.clustered(count, 5)
    assert built(engine, points, m=m, builder="partitions") == "partitions"
    answer = engine.neighbors("d", points[0], k=count, ef_search=count)
    assert sorted(neighbor["id"] for neighbor in answer["neighbors"]) == list(range(count))


def test_auto_leaves_small_extensions_to_hnswlib(engine):
    points, queries = oracle.clustered(3_000, 16), oracle.clustered(100, 16, seed=1)
    assert built(engine, points[:2_000]) == "partitions"
    for start, stop, builder in ((2_000, 2_100, "hnswlib"), (2_100, 3_000, "partitions")):
        engine.upsert("d", points[start:stop])
        assert builder_after_build(engine) == builder
        assert recall_of(engine, queries, points[:stop]) >= 0.99


def test_auto_honours_an_ef_construction_and_a_named_builder_always_builds(engine):
    points = oracle.clustered(1_000, 8)
    assert built(engine, points[:990], ef_construction=100) == "hnswlib"
    engine.change("d", index={"kind": "hnsw", "ef_construction": 100, "builder": "partitions"})
    assert builder_after_build(engine) == "partitions"
    engine.upsert("d", points[990:])
    assert builder_after_build(engine) == "partitions"
    with pytest.raises(InvalidError, match="builder"):
        engine.change("d", index={"kind": "hnsw", "builder": "quick"})


def test_auto_turns_to_hnswlib_when_the_first_graph_calibrates_badly(engine, monkeypatch):
    points, queries = oracle.clustered(4_000, 24, latent=24), oracle.clustered(100, 24, seed=1, latent=24)

    def link_unrelated_points(points, *rest):
        return link_by_partitions(np.random.default_rng(0).random((len(points), 2), np.float32), *rest)

    monkeypatch.setattr("vicino.indexes.hnsw.build.link_by_partitions", link_unrelated_points)
    assert built(engine, points) == "hnswlib"
    assert recall_of(engine, queries, points) >= 0.95


def test_the_default_recipe_is_the_one_that_earlier_releases_stored():
    assert recipe_of(HnswSpec(kind="hnsw")) == '{"kind":"hnsw","m":16,"ef_construction":128}'


def test_the_graph_is_the_same_on_any_number_of_cores(monkeypatch):
    saved = []
    for cores in (1, 5):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        saved.append(save_index(index_of(WIDE)).arrays)
    assert len(saved[0]["sketch_rows"])
    np.testing.assert_equal(*saved)


def test_held_out_rows_leave_no_trace_in_the_graph_that_they_measure():
    rows = np.random.default_rng(0).permutation(3_000).astype(np.int32)
    draft, whole = link_by_partitions(WIDE[:3_000], 8, rows[:2_700], rows[2_700:], threads.unwatched)
    for linked in (draft.links, draft.upper_links, draft.entry):
        assert not np.isin(linked, rows[2_700:]).any()
    assert (whole.links[:, 0] >= 0).all()
    assert np.isin(rows[2_700:], whole.links).mean() > 0.95


def test_progress_rises_to_the_end_and_cancels_the_build_when_it_raises():
    shares, before = [], set(threading.enumerate())
    index_of(WIDE, shares.append)
    assert (np.diff(shares) > -1e-9).all()
    assert np.diff([0, *shares]).max() < 0.3
    assert shares[-1] == 1

    for limit in (0, 0.15, 0.4, 0.8):
        late = []

        def cancel(share, limit=limit, late=late):
            if share > limit:
                late.append(share)
                raise InterruptedError

        with pytest.raises(InterruptedError):
            index_of(WIDE, cancel)
        assert len(late) == 1
        assert not [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("build")]


def test_builds_at_once_leave_blas_as_it_was():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        builds = [threading.Thread(target=index_of, args=[WIDE[:5_000]]) for _ in range(3)]
        for build in builds:
            build.start()
        for build in builds:
            build.join()
        assert threadpool_info() == before


@pytest.mark.parametrize("coded", [True, False])
@pytest.mark.parametrize(("width", "leaders", "fanout"), [(32, 1, 1), (32, 7, 5), (96, 1_024, 13)])
def test_the_matrix_product_finds_the_nearest_leaders(coded, width, leaders, fanout):
    codes = np.random.default_rng(0).integers(0, 256, (1_100, width), np.uint8)
    rows = np.random.default_rng(1).permutation(len(codes)).astype(np.int32)
    nodes = Nodes(frozen(rows), frozen(codes if coded else codes[:0]), frozen(codes.astype(np.float32)))
    members, chosen = np.arange(1_024, 1_100, dtype=np.int32), np.empty((76, fanout), np.int32)
    choose_leaders(nodes, members, np.arange(leaders, dtype=np.int32), chosen)
    distances = oracle.distances(codes[rows[members]], codes[rows[:leaders]])
    np.testing.assert_allclose(np.take_along_axis(distances, chosen, 1), np.sort(distances)[:, :fanout], rtol=1e-4)
