"""Factorise ratings, serve recommendations from a running Vicino, then retrain and swap the model in."""

import argparse
import os
import secrets
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import duckdb
import httpx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

FACTORS, POINTS_PER_REQUEST, FIRST_MODEL_SHARE = 16, 5_000, 0.8
Array = NDArray[Any]


class Ratings(NamedTuple):
    users: Array
    items: Array
    values: Array

    def first(self, count: int) -> "Ratings":
        return Ratings(*(column[:count] for column in self))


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


def factorise(ratings: Ratings) -> dict[str, list[dict[str, Any]]]:
    """Points for users and items, by a truncated SVD. Their dot product approximates the rating, 0 where none."""
    users, user_of = np.unique(ratings.users, return_inverse=True)
    items, item_of = np.unique(ratings.items, return_inverse=True)
    # Of several ratings of one item by one user, the last counts.
    last = len(user_of) - 1 - np.unique((user_of * len(items) + item_of)[::-1], return_index=True)[1]
    matrix = csr_array((ratings.values[last], (user_of[last], item_of[last])))
    left, strengths, right = randomized_svd(matrix, min(FACTORS, *matrix.shape), random_state=0)
    popularity = np.log1p(np.bincount(item_of[last])).tolist()
    return {
        "users": [
            {"id": user, "vector": vector}
            for user, vector in zip(users.tolist(), (left * strengths).tolist(), strict=True)
        ],
        "items": [
            {"id": item, "vector": vector, "metadata": {"popularity": popular, "in_stock": True}}
            for item, vector, popular in zip(items.tolist(), right.T.tolist(), popularity, strict=True)
        ],
    }


def call(http: httpx.Client, method: str, path: str, body: Any = None) -> Any:
    response = http.request(method, f"/v1/{path}", json=body)
    if response.is_error:
        sys.exit(f"{method} {path}: {response.status_code} {response.text}")
    return response.json() if response.content else None


def publish(http: httpx.Client, prefix: str, ratings: Ratings) -> None:
    """Train, load the model into new datasets, swap both aliases at once, and drop the model before it."""
    generation, aliases = secrets.token_hex(4), {}
    for kind, points in factorise(ratings).items():
        name = aliases[f"{prefix}-{kind}"] = f"{prefix}-{kind}-{generation}"
        call(http, "POST", "datasets", {"name": name, "metric": "dot"})
        for start in range(0, len(points), POINTS_PER_REQUEST):
            call(http, "POST", f"datasets/{name}/points", {"points": points[start : start + POINTS_PER_REQUEST]})
    call(http, "POST", f"datasets/{prefix}-items-{generation}/build?wait=3600", {})
    before = call(http, "GET", "aliases")["aliases"]
    call(http, "POST", "aliases", {"set": aliases})
    for alias in aliases:
        if before.get(alias, "").startswith(f"{alias}-"):
            call(http, "DELETE", f"datasets/{before[alias]}")
    print(f"Trained on {len(ratings.values):,} ratings, and swapped the model in")


def recommend(http: httpx.Client, prefix: str, user: str, ratings: Ratings) -> list[str]:
    body = {
        "positive": [user],
        "lookup_from": f"{prefix}-users",
        "exclude": ratings.items[ratings.users == user].tolist(),
        "filter": {"in_stock": True},
        "boost": {"field": "popularity", "weight": 0.05},
        "k": 5,
    }
    found = call(http, "POST", f"datasets/{prefix}-items/recommend", body)["neighbors"]
    print(f"For {user}:", ", ".join(f"{item['id']} ({item['score']:.2f})" for item in found) or "nothing unseen")
    return [item["id"] for item in found]


def run(http: httpx.Client, prefix: str, ratings: Ratings) -> None:
    user, early = str(ratings.users[0]), ratings.first(max(1, int(FIRST_MODEL_SHARE * len(ratings.values))))
    publish(http, prefix, early)
    for item in recommend(http, prefix, user, early)[:1]:
        call(
            http,
            "PATCH",
            f"datasets/{prefix}-items/points",
            {"points": [{"id": item, "metadata": {"in_stock": False}}]},
        )
        print(f"{item} has sold out")
        recommend(http, prefix, user, early)
    publish(http, prefix, ratings)
    recommend(http, prefix, user, ratings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", help="a UTF-8 CSV file with a header; without one, ratings are generated")
    parser.add_argument("--columns", nargs=3, default=["user", "item", "rating"], metavar=("USER", "ITEM", "RATING"))
    parser.add_argument("--url", default=os.environ.get("VICINO_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--prefix", default="shop", help="the aliases are PREFIX-users and PREFIX-items")
    options, key = parser.parse_args(), os.environ.get("VICINO_API_KEY")
    if options.ratings is None:
        print("No file was given, so these ratings are generated")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        ratings = generate_ratings() if options.ratings is None else read_ratings(options.ratings, options.columns)
        with httpx.Client(base_url=options.url, headers=headers, timeout=3_660) as http:
            run(http, options.prefix, ratings)
    except duckdb.Error as error:
        sys.exit(f"{options.ratings}: {error}")
    except httpx.TransportError as error:
        sys.exit(f"{options.url}: {error}; start a server with `vicino serve`")


if __name__ == "__main__":
    main()
