"""Ratings: read from a file or generated, and laid out as a matrix."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]
History = dict[str, float]
"""One user's rating of each item."""

EARLY_SHARE = 0.8


class RatingMatrix(NamedTuple):
    """`values` has a row for each of the `users`, and a column for each of the `items`."""

    users: Array
    items: Array
    values: csr_array

    @property
    def counts(self) -> Array:
        """How many users rated each item."""
        return np.bincount(self.values.indices, minlength=len(self.items))


class Ratings(NamedTuple):
    """Oldest first. Of several ratings of one item by one user, the last counts."""

    users: Array
    items: Array
    values: Array

    def split(self) -> tuple["Ratings", "Ratings"]:
        """The early ratings, and the late ones."""
        count = max(1, int(EARLY_SHARE * len(self.values)))
        return Ratings(*(column[:count] for column in self)), Ratings(*(column[count:] for column in self))

    def histories(self) -> dict[str, History]:
        histories: dict[str, History] = {}
        for user, item, value in zip(*(column.tolist() for column in self), strict=True):
            histories.setdefault(user, {})[item] = value
        return histories

    def matrix(self) -> RatingMatrix:
        users, user_of = np.unique(self.users, return_inverse=True)
        items, item_of = np.unique(self.items, return_inverse=True)
        last = len(user_of) - 1 - np.unique((user_of * len(items) + item_of)[::-1], return_index=True)[1]
        return RatingMatrix(users, items, csr_array((self.values[last], (user_of[last], item_of[last]))))


def read_ratings(path: str, columns: Sequence[str]) -> Ratings:
    # Ids are read as text, so that 007 and 7 stay apart.
    table = duckdb.read_csv(path, header=True, all_varchar=True)
    if missing := [name for name in columns if name.lower() not in map(str.lower, table.columns)]:
        sys.exit(f"{path}: no column is named {missing[0]!r} among {table.columns}; name yours with --columns")
    user, item, rating = ('"' + name.replace('"', '""') + '"' for name in columns)
    rows = (
        table.filter(f"coalesce({user}, {item}, {rating}) IS NOT NULL")
        .select(f"trim({user}), trim({item}), {rating}::DOUBLE")
        .fetchall()
    )
    for number, row in enumerate(rows, 1):
        if not row[0] or not row[1] or row[2] is None or not np.isfinite(row[2]):
            sys.exit(f"{path}: rating {number} is {row}; expected a user, an item and a finite number")
    if not rows:
        sys.exit(f"{path}: holds no ratings")
    return Ratings(*map(np.array, zip(*rows, strict=True)))


def generate_ratings(users: int = 500, items: int = 400, tastes: int = 8, per_user: int = 25) -> Ratings:
    """User n mostly rates, and likes, the items whose number leaves the same remainder by `tastes`."""
    random = np.random.default_rng(0)
    user = random.permutation(np.repeat(np.arange(users), per_user))
    liked = random.random(len(user)) < 0.8
    taste = np.where(liked, user % tastes, random.integers(tastes, size=len(user)))
    item = random.integers(items // tastes, size=len(user)) * tastes + taste
    values = np.where(liked, 4, 1) + random.integers(2, size=len(user))
    return Ratings(np.char.add("user-", user.astype(str)), np.char.add("item-", item.astype(str)), values.astype(float))
