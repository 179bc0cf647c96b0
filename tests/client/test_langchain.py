import subprocess
import sys
import warnings
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.special import expit

from tests import oracle
from tests.conftest import needs
from vicino.client import AsyncClient
from vicino.errors import InvalidError

try:
    needs(find_spec("langchain_core") and find_spec("langchain_tests"), "the extra langchain, or langchain-tests,")
except pytest.skip.Exception as skipped:
    pytest.skip(skipped.msg, allow_module_level=True)

import langsmith
from langchain_core.callbacks import CallbackManager
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import InMemoryVectorStore

from vicino.langchain import VicinoVectorStore

with warnings.catch_warnings():
    # The package's other suites use the marks of plugins that are not loaded here.
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    from langchain_tests.integration_tests import VectorStoreIntegrationTests

# This overrides the variables by which a developer's shell would send every run to LangSmith.
langsmith.configure(enabled=False)

EMBEDDING = DeterministicFakeEmbedding(size=8)
TEXTS = [f"call 0871{number:03} about order {number % 7}" for number in range(120)]
DOCUMENTS = [Document(text, id=str(at), metadata={"shop": {"floor": at % 3}}) for at, text in enumerate(TEXTS)]
VECTORS, QUERY = np.array(EMBEDDING.embed_documents(TEXTS)), "who is 0871042"


class TestStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture(params=["in process", "over HTTP and hybrid"])
    def vectorstore(self, request):
        if request.param == "in process":
            yield VicinoVectorStore(self.get_embeddings(), request.getfixturevalue("db"))
            return
        store = VicinoVectorStore(self.get_embeddings(), request.getfixturevalue("server").url, hybrid=True)
        with store.client:
            yield store
            store.client.drop(store.dataset)


@pytest.fixture
def store(db):
    return VicinoVectorStore.from_documents(DOCUMENTS, EMBEDDING, client=db)


@pytest.fixture
def peer():
    return InMemoryVectorStore.from_documents(DOCUMENTS, EMBEDDING)


def on_first_floor(document):
    return document.metadata["shop"]["floor"] == 1


def test_a_filtered_search_finds_what_langchains_own_store_does(store, peer):
    truth = peer.similarity_search_with_score(QUERY, 7, filter=on_first_floor)

    found = store.similarity_search_with_score(QUERY, 7, filter={"shop.floor": 1})

    assert found == [(document, pytest.approx(1 - similarity)) for document, similarity in truth]
    assert store.similarity_search_by_vector(EMBEDDING.embed_query(QUERY)) == peer.similarity_search(QUERY)


@pytest.mark.parametrize("lambda_mult", [0, 0.3, 0.5, 1])
async def test_mmr_picks_what_langchains_own_store_does(store, peer, lambda_mult):
    truth = peer.max_marginal_relevance_search(QUERY, 6, 15, lambda_mult, filter=on_first_floor)

    assert await store.amax_marginal_relevance_search(QUERY, 6, 15, lambda_mult, filter={"shop.floor": 1}) == truth


def test_hybrid_mmr_picks_among_the_fused_candidates(store):
    options = {"hybrid": True, "filter": {"shop.floor": 0}}
    pool = store.similarity_search(QUERY, 6, **options)
    truth = InMemoryVectorStore.from_documents(pool, EMBEDDING).max_marginal_relevance_search(QUERY, 6)

    assert DOCUMENTS[42] in truth
    assert store.max_marginal_relevance_search(QUERY, 6, 6, **options) == truth
    assert store.max_marginal_relevance_search(QUERY, hybrid=True, filter={"shop.floor": 9}) == []


@pytest.mark.parametrize(
    ("metric", "relevance"),
    [
        ("cosine", lambda distances: np.clip(1 - distances, 0, 1)),
        ("euclidean", lambda distances: 1 / (1 + distances)),
        ("dot", lambda distances: expit(-distances)),
    ],
)
async def test_relevance_runs_from_0_to_1_and_a_retriever_cuts_by_it(db, metric, relevance):
    store = await VicinoVectorStore.afrom_documents(DOCUMENTS, EMBEDDING, client=db, metric=metric)
    truth = relevance(np.sort(oracle.distances(np.array([EMBEDDING.embed_query(QUERY)]), VECTORS, metric)[0]))

    found = store.similarity_search_with_relevance_scores(QUERY, len(TEXTS))

    assert [score for _, score in found] == pytest.approx(truth)
    options = {"k": 20, "score_threshold": truth[4:6].mean().item()}
    retriever = store.as_retriever(search_type="similarity_score_threshold", search_kwargs=options)
    assert retriever.invoke(QUERY) == await retriever.ainvoke(QUERY) == [document for document, _ in found[:5]]


def test_hybrid_search_finds_a_number_that_the_embedding_misses(store, peer):
    rank = peer.similarity_search(QUERY, len(TEXTS)).index(DOCUMENTS[42]) + 1
    fused = 1 / 61 + 1 / (60 + rank)
    assert 4 < rank <= 100

    assert DOCUMENTS[42] not in store.similarity_search(QUERY)
    assert store.similarity_search_with_score(QUERY, 1, hybrid=True) == [(DOCUMENTS[42], pytest.approx(-fused))]
    store.hybrid = True
    assert store.similarity_search_with_relevance_scores(QUERY, 1) == [(DOCUMENTS[42], pytest.approx(fused * 61 / 2))]
    assert store.similarity_search(QUERY, hybrid=False) == peer.similarity_search(QUERY)
    assert DOCUMENTS[42] not in store.similarity_search(QUERY, filter={"shop.floor": 1})


def test_the_words_alone_rank_by_bm25(store):
    bm25 = np.log(1 + (len(TEXTS) - 0.5) / 1.5) / 2.5

    found = store.similarity_search_with_relevance_scores(QUERY, 2, fusion={"dense": 0})

    assert found == [(DOCUMENTS[42], pytest.approx(bm25 / (1 + bm25))), (DOCUMENTS[0], 0)]


def test_documents_are_deleted_by_id_or_by_filter_but_never_all_by_default(store):
    with pytest.raises(InvalidError, match="exactly one of ids, filter"):
        store.delete()
    store.delete([])
    store.delete(["0"])
    store.delete(filter={"shop.floor": 1})

    assert store.get_by_ids(["0", "1", "2", "3", "nobody"]) == DOCUMENTS[2:4]
    assert store.get_by_ids([]) == []


def test_langchains_indexing_keeps_the_store_in_step(db):
    store, records = VicinoVectorStore(EMBEDDING, db), InMemoryRecordManager("test")
    for texts in (TEXTS[:5], TEXTS[3:8]):
        index(map(Document, texts), records, store, cleanup="full", key_encoder="sha256")

    assert sorted(document.page_content for document in store.similarity_search(QUERY, 20)) == TEXTS[3:8]


def test_an_empty_store_answers_every_kind_of_search(db):
    store = VicinoVectorStore(EMBEDDING, db)

    assert store.add_texts([]) == []
    for kind in ("similarity", "similarity_score_threshold", "mmr"):
        assert store.search(QUERY, kind) == store.search(QUERY, kind, hybrid=True) == []


def test_a_second_store_opens_the_dataset_as_it_is(db, store):
    db.upsert(store.dataset, [[1] * 8], ids=[700])

    again = VicinoVectorStore(EMBEDDING, db, metric="dot")

    assert again.get_by_ids(["5", "700"]) == [DOCUMENTS[5], Document("", id="700")]
    assert db.describe(store.dataset).metric == "cosine"


async def test_bad_input_is_named_and_stores_nothing(db, store):
    db.create("plain")
    with pytest.raises(InvalidError, match="'plain' have no text"):
        VicinoVectorStore(EMBEDDING, db, "plain")
    async with AsyncClient("http://127.0.0.1:8300") as client:
        with pytest.raises(InvalidError, match="client: got AsyncClient"):
            VicinoVectorStore(EMBEDDING, client)
    with pytest.raises(InvalidError, match="id: got 1 values for 2 rows"):
        store.add_texts(["a", "b"], ids=["new"])
    with pytest.raises(InvalidError, match=r"lambda_mult: got 2"):
        store.max_marginal_relevance_search(QUERY, lambda_mult=2)
    with pytest.raises(InvalidError, match="filtre"):
        store.similarity_search(QUERY, filtre={})
    assert db.describe(store.dataset).count == len(TEXTS)


def test_nothing_is_traced_even_where_the_shell_asks_for_it(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    langsmith.utils.get_env_var.cache_clear()

    assert not langsmith.utils.tracing_is_enabled()
    assert CallbackManager.configure().handlers == []


def test_a_missing_extra_gives_its_install_command():
    code = "import sys; sys.modules['langchain_core'] = None; import vicino.langchain"

    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert 'run pip install ".[langchain]"' in result.stderr.splitlines()[-1]
