"""Sparse vectors and text in process, on one thread: beside scikit-learn and bm25s, and hybrid search."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import vicino
from loadtest.benchmark.bench import Bench, K
from loadtest.benchmark.results import Checks, Speeds
from loadtest.curves import in_turns, seconds_of
from loadtest.recipes import minilm_embeddings, package_sections
from loadtest.servers import pinned
from loadtest.targets import Target
from vicino.in_process import InProcessClient

_QUERIES, _FEWEST_TEXTS, _NUMBERS, _SINGLES_A_TURN = 1_000, 200, 100, 200
_PHONE_NUMBER = re.compile(r"\b0\d{9,10}\b")
# What `stats` counts for a point's id and attributes, and for where its text ends.
_BYTES_BESIDE_TERMS = 88


class Texts(NamedTuple):
    """The queries are held out of the stored texts."""

    name: str
    stored: list[str]
    queries: list[str]
    labels: list[str]
    """Of the stored texts, and then of the queries."""

    @classmethod
    def of(cls, bench: Bench, name: str, labelled: list[tuple[str, str]]) -> "Texts":
        order = np.random.default_rng(0).permutation(len(labelled))[: bench.scaled(len(labelled), _FEWEST_TEXTS)]
        texts, labels = map(list, zip(*(labelled[at] for at in order), strict=True))
        held = min(_QUERIES, len(texts) // 5)
        return cls(name, texts[:-held], texts[-held:], labels)


def _messages(bench: Bench) -> list[tuple[str, str]]:
    if bench.tables is None or not (path := bench.tables / "sms.tsv").exists():
        bench.notes.append("The SMS Spam Collection was skipped: name a folder that has sms.tsv with --tables")
        return []
    lines = path.read_text(encoding="utf-8").rstrip("\n").split("\n")
    return [(text, label) for label, _, text in (line.partition("\t") for line in lines)]


def _speeds(bench: Bench, calls: Mapping[str, Callable[[], object]], queries: int) -> Speeds:
    """Each call answers this many queries."""
    for call in calls.values():
        call()
    with pinned(bench.one_core), threadpool_limits(1):
        trials = {name: partial(lambda call: queries / seconds_of(call), call) for name, call in calls.items()}
        return Speeds(rounds=in_turns(trials, bench.rounds))


def _one_by_one(search: Callable[[Any], object], queries: list[Any], count: int) -> Callable[[], object]:
    endless = cycle(queries)
    return lambda: [search(next(endless)) for _ in range(count)]


def _filled(db: InProcessClient, name: str, data: Any, **settings: Any) -> Callable[[Any], Any]:
    db.create(name, **settings)
    db.upsert(name, data)
    db.build(name)
    return partial(db.kneighbors, name, k=K)


def _cosine(bench: Bench, db: InProcessClient, texts: Texts) -> Iterator[Target]:
    vectorizer = TfidfVectorizer()
    matrix, queries = vectorizer.fit_transform(texts.stored), vectorizer.transform(texts.queries)
    theirs = NearestNeighbors(n_neighbors=K, metric="cosine").fit(matrix).kneighbors
    ours, by_text = _filled(db, "matrix", matrix, sparse={}), _filled(db, "tfidf", texts.stored, text={})
    count, rows = bench.scaled(_SINGLES_A_TURN), [queries[[at]] for at in range(queries.shape[0])]

    singles = {"Vicino": _one_by_one(ours, rows, count), "scikit-learn": _one_by_one(theirs, rows, count)}
    yield from _speeds(bench, singles, count).targets(f"cosine, single queries, {texts.name}", {"scikit-learn": 20})
    batches = {"Vicino": partial(ours, queries), "scikit-learn": partial(theirs, queries)}
    yield from _speeds(bench, batches, len(rows)).targets(f"cosine, a batch, {texts.name}", {"scikit-learn": 2})

    found, truth = by_text(texts.queries), theirs(queries)[0]
    gap = max(float(np.abs(each.distances - truth).max()) for each in (ours(queries), found))
    labels = np.array(texts.labels)
    right = np.mean(labels[found.ids[:, 0]] == labels[len(texts.stored) :])
    detail = f"from rows and from texts; the nearest text has the query's label {right:.1%} of the time"
    yield Target.at_most(f"cosine, largest gap to scikit-learn's distances, {texts.name}", gap, 1e-9, detail=detail)

    csr_bytes = sum(array.nbytes for array in (matrix.data, matrix.indices, matrix.indptr))
    beside = len(texts.stored) * _BYTES_BESIDE_TERMS
    for name, other in [("matrix", beside), ("tfidf", beside + sum(len(text.encode()) for text in texts.stored))]:
        held = db.stats(name).memory_bytes - other
        work, detail = f"memory as {name}, {texts.name}", f"{held / 1e6:.2f} against {csr_bytes / 1e6:.2f} MB"
        yield Target.at_most(work, held / csr_bytes, 3, "x the CSR matrix", detail)


def _bm25(bench: Bench, db: InProcessClient, texts: Texts) -> Iterator[Target]:
    """Both sides begin with the queries as text. The peer runs with each of its back ends, and its best counts."""
    import bm25s

    tokens = partial(bm25s.tokenize, stopwords=None, return_ids=False, show_progress=False)
    # bm25s takes no text without a word.
    stored, queries = (
        [text for text, words in zip(some, tokens(some), strict=True) if words]
        for some in (texts.stored, texts.queries)
    )
    ours, peers = _filled(db, "bm25", stored, text={"weighting": "bm25"}), {}
    for backend in ("numpy", "numba"):
        peer = bm25s.BM25(backend=backend)
        peer.index(tokens(stored), show_progress=False)
        peers[backend] = partial(lambda peer, some: peer.retrieve(tokens(some), k=K, show_progress=False), peer)

    searches: dict[str, Callable[[Any], Any]] = {"Vicino": ours, **peers}
    count = bench.scaled(_SINGLES_A_TURN)
    singles = {name: _one_by_one(search, [[query] for query in queries], count) for name, search in searches.items()}
    batches = {name: partial(search, queries) for name, search in searches.items()}
    for work, speeds in [
        ("single queries", _speeds(bench, singles, count)),
        ("a batch", _speeds(bench, batches, len(queries))),
    ]:
        best = max(peers, key=speeds.of)
        speeds.rounds[f"bm25s on {best}"] = speeds.rounds[best]
        yield from speeds.targets(f"BM25, {work}, {texts.name}", {f"bm25s on {best}": 1})
    scores = peers["numpy"](queries).scores
    gap = float((np.abs(ours(queries).distances + scores) / np.maximum(scores, 1)).max())
    yield Target.at_most(f"BM25, largest relative gap to bm25s's float32 scores, {texts.name}", gap, 1e-5)


def _phone_numbers(db: InProcessClient, messages: list[str]) -> Target:
    """Each query is a number that one message alone has, as a text and as its embedding."""
    messages = sorted(sorted(set(messages)), key=len)
    numbers = [set(_PHONE_NUMBER.findall(message)) for message in messages]
    uses = Counter(number for some in numbers for number in some)
    owners = sorted((number, at) for at, some in enumerate(numbers) for number in some if uses[number] == 1)
    asked = [owners[at] for at in np.random.default_rng(0).permutation(len(owners))[:_NUMBERS]]
    queries, wanted = [number for number, _ in asked], np.array([[at] for _, at in asked])
    db.create("hybrid", metric="cosine", text={"weighting": "bm25"})
    db.upsert("hybrid", minilm_embeddings(messages), texts=messages)
    search = partial(db.kneighbors, "hybrid", minilm_embeddings(queries), k=5)
    dense, hybrid = (
        100 * float((found.ids == wanted).any(axis=1).mean()) for found in (search(), search(texts=queries))
    )
    detail = f"{len(asked)} numbers; the embedding alone finds {dense:.0f}"
    return Target.at_least(
        "hybrid search finds a message by its phone number, in the top five", hybrid, 95, "in 100", detail
    )


def _targets(bench: Bench) -> Iterator[Target]:
    messages = _messages(bench)
    for name, labelled in {"sms": messages, "debian": sorted(package_sections().items())}.items():
        if labelled:
            texts = Texts.of(bench, name, labelled)
            bench.notes.append(f"{name} has {len(texts.stored):,} texts, and {len(texts.queries):,} more as queries")
            with vicino.open() as db:
                yield from _cosine(bench, db, texts)
                if bench.has("bm25s", "bm25s"):
                    yield from _bm25(bench, db, texts)
    if messages and bench.has("Hybrid search", "onnxruntime"):
        with vicino.open() as db:
            yield _phone_numbers(db, [text for text, _ in messages])


def run(bench: Bench) -> Checks:
    return Checks.of(_targets(bench))
