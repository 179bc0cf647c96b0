"""A dataset as a LangChain vector store. LangChain's base class runs these methods on a thread for `async` callers."""

import asyncio
import math
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

from vicino.client import Client
from vicino.client.base import BlockingClient
from vicino.client.options import Settings
from vicino.errors import ConflictError, InvalidError, NotFoundError, quoted
from vicino.messages.datasets import DatasetInfo
from vicino.messages.queries import Fusion
from vicino.messages.validation import parse_value
from vicino.spec import Metric, Ranking, is_distance

try:
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import VectorStore
except ImportError as error:
    raise ImportError(
        f'vicino.langchain needs the extra langchain ({error}): run pip install ".[langchain]" in the checkout'
    ) from error

Scored = list[tuple[Document, float]]

_NEW_DATASET: Settings = {"metric": "cosine", "text": {"weighting": "bm25"}}


def _document(point: Mapping[str, Any]) -> Document:
    return Document(id=str(point["id"]), page_content=point["text"], metadata=point.get("metadata") or {})


def _relevance_under(name: Metric | Ranking | None) -> Callable[[float], float]:
    """A function that falls as the distance rises. Its caller clips it to between 0 and 1."""
    if name in ("cosine", "jaccard", "hamming"):
        return lambda distance: 1 - distance
    if name == "bm25":
        return lambda distance: distance / (distance - 1)
    if is_distance(name):
        return lambda distance: 1 / (1 + distance)
    # The logistic function of the dot product, in a form that cannot overflow.
    return lambda distance: (1 - math.tanh(distance / 2)) / 2


def _opened(client: BlockingClient, name: str, settings: Settings) -> DatasetInfo:
    # Looking comes before creating, so that a key that may only read will do for a dataset that is there.
    with suppress(NotFoundError):
        return client.describe(name)
    with suppress(ConflictError):
        text = {**_NEW_DATASET["text"], **settings.get("text", {})}
        return client.create(name, **(_NEW_DATASET | settings | {"text": text}))
    return client.describe(name)


class VicinoVectorStore(VectorStore):
    """Each document is a point: its embedding is the vector, and its page content the text.

    `client` is a `vicino.client.Client`, a server's URL, or what `vicino.open` returns. `settings` are for the dataset,
    if it has yet to be created. With `hybrid`, a search fuses the embedding's ranking with that of the words.

    A search's further keywords are those of `Client.neighbors`, such as `filter`, `exact` and `fusion`.
    """

    def __init__(
        self,
        embedding: Embeddings,
        client: BlockingClient | str | None = None,
        dataset: str = "langchain",
        *,
        hybrid: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        if not isinstance(client, BlockingClient | str | None):
            raise InvalidError(f"client: got {type(client).__name__}; expected a Client, a URL or vicino.open()")
        self.client = client if isinstance(client, BlockingClient) else Client(client)
        self.dataset, self.hybrid, self._embedding = dataset, hybrid, embedding
        info = _opened(self.client, dataset, settings)
        if info.text is None or info.dim == 0:
            raise InvalidError(
                f"dataset: the points of {quoted(dataset)} have no {'vector' if info.text else 'text'}, "
                "and a document needs both a vector and a text; give a new name"
            )

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        store = cls(embedding, **kwargs)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """A known id's document is replaced. Further keywords are those of `Client.upsert`."""
        # LangChain's `index` passes this, and the client sizes its own requests.
        kwargs.pop("batch_size", None)
        if not (texts := list(texts)):
            return []
        given = [None] * len(texts) if ids is None else ids
        written = self.client.upsert(
            self.dataset,
            self._embedding.embed_documents(texts),
            texts=texts,
            ids=[str(uuid.uuid4()) if each is None else each for each in given],
            metadata=metadatas or None,
            **kwargs,
        )
        return list(map(str, written.ids))

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return list(map(_document, self.client.get(self.dataset, ids)))

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Give either `ids` or `filter`. With neither, the call is refused."""
        self.client.delete(self.dataset, ids, **kwargs)
        return True

    def _words(self, query: str, hybrid: bool | None, options: Mapping[str, Any]) -> dict[str, Any]:
        """The option that makes a search hybrid, if it is to be."""
        if hybrid is None:
            hybrid = self.hybrid or options.get("fusion") is not None
        return {"text": query} if hybrid else {}

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **kwargs)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, *, hybrid: bool | None = None, **kwargs: Any
    ) -> Scored:
        """The score is the distance, so the lowest comes first."""
        words = self._words(query, hybrid, kwargs)
        return self.similarity_search_with_score_by_vector(self._embedding.embed_query(query), k, **words, **kwargs)

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score_by_vector(embedding, k, **kwargs)]

    def similarity_search_with_score_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> Scored:
        answer = self.client.neighbors(self.dataset, embedding, k=k, include=["metadata", "text"], **kwargs)
        return [(_document(point), point["distance"]) for point in answer["neighbors"]]

    def _relevance(self, is_hybrid: bool, given_fusion: Mapping[str, float] | None) -> Callable[[float], float]:
        fusion = parse_value(Fusion, given_fusion or {}, "fusion")
        if is_hybrid and fusion.dense and fusion.sparse:
            first_in_both = (fusion.dense + fusion.sparse) / (fusion.constant + 1)
            return lambda distance: -distance / first_in_both
        # Asked each time, since the metric may have been changed, or an alias moved.
        info = self.client.describe(self.dataset)
        return _relevance_under(info.ranking if is_hybrid and not fusion.dense else info.metric)

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, *, hybrid: bool | None = None, **kwargs: Any
    ) -> Scored:
        found = self.similarity_search_with_score(query, k, hybrid=hybrid, **kwargs)
        relevance = self._relevance(bool(self._words(query, hybrid, kwargs)), kwargs.get("fusion"))
        return [(document, min(1.0, max(0.0, relevance(distance)))) for document, distance in found]

    async def _asimilarity_search_with_relevance_scores(self, query: str, k: int = 4, **kwargs: Any) -> Scored:
        return await asyncio.to_thread(self._similarity_search_with_relevance_scores, query, k, **kwargs)

    def max_marginal_relevance_search(
        self,
        query: str,
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        *,
        hybrid: bool | None = None,
        **kwargs: Any,
    ) -> list[Document]:
        """A hybrid search chooses the `fetch_k` candidates, and the embeddings alone choose among those."""
        embedding = self._embedding.embed_query(query)
        if words := self._words(query, hybrid, kwargs):
            pool = self.client.neighbors(self.dataset, embedding, k=max(k, fetch_k), **(kwargs | words))["neighbors"]
            among = {"$id": {"$in": [point["id"] for point in pool]}}
            # The filter holds again, since a document may have been replaced between the two requests.
            kwargs = {"filter": {"$and": [among, kwargs.get("filter") or {}]}, "exact": True}
        return self.max_marginal_relevance_search_by_vector(embedding, k, fetch_k, lambda_mult, **kwargs)

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        if not 0 <= lambda_mult <= 1:
            raise InvalidError(f"lambda_mult: got {lambda_mult}; expected 0 to 1")
        kwargs |= {"k": k, "candidates": fetch_k, "diversity": 1 - lambda_mult, "include": ["metadata", "text"]}
        answer = self.client.recommend(self.dataset, [list(embedding)], **kwargs)
        return list(map(_document, answer["neighbors"]))
