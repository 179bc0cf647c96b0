"""Three ways to recommend. Each says which datasets it makes of the ratings, and how it asks them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from vicino.client import Client
from vicino.messages.recommend import MAX_EXAMPLES

from .ratings import Array, History, RatingMatrix

FACTORS, SIMILAR_USERS = 16, 30
Found = list[dict[str, Any]]


class Dataset(NamedTuple):
    settings: dict[str, Any]
    ids: Array
    rows: Any
    metadata: list[dict[str, Any]] | None = None


def _items(matrix: RatingMatrix, rows: Any, **settings: Any) -> Dataset:
    metadata = [{"popularity": popularity, "in_stock": True} for popularity in np.log1p(matrix.counts).tolist()]
    return Dataset(settings, matrix.items, rows, metadata)


def _on_offer(history: History) -> dict[str, Any]:
    return {"in_stock": True, "$id": {"$nin": list(history)}}


@dataclass
class Method(ABC):
    """Its datasets are reached through the aliases PREFIX-KIND. The one of the kind `items` holds the answers."""

    client: Client
    prefix: str
    items: ClassVar[str]

    def alias(self, kind: str) -> str:
        return f"{self.prefix}-{kind}"

    @abstractmethod
    def datasets(self, matrix: RatingMatrix) -> dict[str, Dataset]:
        """By kind."""

    @abstractmethod
    def recommend(self, user: str, history: History, k: int) -> Found:
        """The best items that are in stock and not in the history, each with its `score`."""


class Factors(Method):
    """A truncated SVD. The dot product of a user and an item approximates the rating, or 0 where there is none."""

    items = "items"

    def datasets(self, matrix: RatingMatrix) -> dict[str, Dataset]:
        left, strengths, right = randomized_svd(matrix.values, min(FACTORS, *matrix.values.shape), random_state=0)
        return {
            "users": Dataset({"metric": "dot"}, matrix.users, left * strengths),
            self.items: _items(matrix, right.T, metric="dot"),
        }

    def recommend(self, user: str, history: History, k: int) -> Found:
        return self.client.recommend(
            self.alias(self.items),
            [user],
            lookup_from=self.alias("users"),
            on_unknown="skip",
            exclude=list(history),
            filter={"in_stock": True},
            boost={"field": "popularity", "weight": 0.05},
            k=k,
        )["neighbors"]


class SimilarUsers(Method):
    """Users like you: an item scores the sum of their ratings of it, each times that user's cosine with you."""

    items = "columns"

    def datasets(self, matrix: RatingMatrix) -> dict[str, Dataset]:
        # An item's vector has each user's rating at that user's index.
        indices = [{"index": index} for index in range(len(matrix.users))]
        return {
            "rows": Dataset({"sparse": {"metric": "cosine"}}, matrix.users, matrix.values, indices),
            self.items: _items(matrix, matrix.values.T, sparse={"metric": "dot"}),
        }

    def recommend(self, user: str, history: History, k: int) -> Found:
        users = self.client.recommend(
            self.alias("rows"), [user], on_unknown="skip", k=SIMILAR_USERS, include=["metadata"]
        )["neighbors"]
        cosines = {each["metadata"]["index"]: 1 - each["distance"] for each in users if each["distance"] < 1}
        if not cosines:
            return []
        crowd = {"sparse": {"indices": list(cosines), "values": list(cosines.values())}}
        return self.client.recommend(self.alias(self.items), [crowd], filter=_on_offer(history), k=k)["neighbors"]


class SimilarItems(Method):
    """Items like those you rated: an item scores the mean of its cosines with them, weighted by your ratings."""

    items = "profiles"

    def datasets(self, matrix: RatingMatrix) -> dict[str, Dataset]:
        # Between vectors of length 1 the dot product is the cosine, and a product with their mean is a mean of cosines.
        return {self.items: _items(matrix, normalize(matrix.values.T), sparse={"metric": "dot"})}

    def recommend(self, user: str, history: History, k: int) -> Found:
        favourites = sorted(history.items(), key=lambda pair: -pair[1])[:MAX_EXAMPLES]
        examples = [{"id": item, "weight": rating} for item, rating in favourites if rating > 0]
        if not examples:
            return []
        # The history may be newer than the dataset, and hold items that it lacks.
        answer = self.client.recommend(
            self.alias(self.items), examples, on_unknown="skip", filter=_on_offer(history), k=k
        )
        return answer["neighbors"]


METHODS: dict[str, type[Method]] = {"factors": Factors, "users": SimilarUsers, "items": SimilarItems}
