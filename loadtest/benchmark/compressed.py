"""`ivf` with `pq` on minilm: the memory that a point takes, and the speed of batches beside bare FAISS."""

from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Checks, Speeds
from loadtest.curves import Search, in_turns, least_ef, seconds_of
from loadtest.in_process import index_of, search_of
from loadtest.servers import pinned
from loadtest.sets import VectorSet
from loadtest.targets import Target
from vicino.arrays import Array, Floats
from vicino.indexes.extras import is_installed
from vicino.indexes.shortlists.ivf import IvfIndex
from vicino.spec import IvfSpec

_RECALL, _ID_BYTES = 0.95, 8


def _bare_faiss(vectors: VectorSet, ours: IvfIndex) -> Search:
    """The same lists and codes. At an effort, it probes as many lists and rescores as many rows as ours does."""
    import faiss

    width = vectors.points.shape[1]
    index = faiss.index_factory(width, f"IVF{ours.shape['lists']},PQ{IvfSpec.pq_parts(width)}x4fs,RFlat")
    index.train(vectors.points)
    index.add(vectors.points)

    def search(queries: Floats, k: int, effort: int) -> Array:
        probes, rows = ours.probes_and_rows(effort)
        faiss.extract_index_ivf(index).nprobe, index.k_factor = probes, rows / k
        found: Array = index.search(queries, k)[1]
        return found

    return search


def _targets(bench: Bench) -> Iterator[Target]:
    vectors = bench.load("minilm")
    index, truth, queries = index_of(vectors, IvfSpec(kind="ivf", quantizer="pq")), vectors.truth(K), vectors.queries
    assert isinstance(index, IvfIndex)
    held, raw = index.resident_bytes / len(vectors.points) - _ID_BYTES, vectors.points[0].nbytes
    detail = f"{held:.1f} of {raw:,} bytes, centroids included"
    yield Target.at_most("ivf with pq, minilm: memory for each point beyond its id", held / raw, 0.1, "x raw", detail)

    searches = {"Vicino": search_of(index), "FAISS": _bare_faiss(vectors, index)}

    def recall_at(name: str, effort: int) -> float:
        return truth.recall(searches[name](queries, K, effort))

    def per_second(name: str) -> float:
        return len(queries) / seconds_of(lambda: searches[name](queries, K, efforts[name][0]))

    with pinned(bench.one_core), threadpool_limits(1):
        efforts = {name: least_ef(partial(recall_at, name), _RECALL, K) for name in searches}
        speeds = Speeds(rounds=in_turns({name: partial(per_second, name) for name in searches}, bench.rounds))
    for name, (effort, recall) in efforts.items():
        probes, rows = index.probes_and_rows(effort)
        bench.notes.append(f"{name} probes {probes} lists and rescores {rows} rows, for a recall of {recall:.3f}")
    work = f"ivf with pq, minilm: batches of {len(queries):,} at recall {_RECALL}, one thread"
    yield from speeds.targets(work, {"FAISS": 0.8})


def run(bench: Bench) -> Checks:
    if not is_installed(IvfSpec):
        raise SystemExit('compressed needs FAISS: run pip install ".[faiss]"')
    return Checks.of(_targets(bench))
