"""Serve recommendations from ratings with a running Vicino, then retrain and swap the model in."""

import argparse
import sys

import duckdb
from recommending.hit_rate import report_hit_rates
from recommending.methods import METHODS, Method
from recommending.publishing import publish
from recommending.ratings import Ratings, generate_ratings, read_ratings

from vicino.client import Client
from vicino.errors import VicinoError


def train(method: Method, ratings: Ratings) -> None:
    publish(method, ratings)
    print(f"Trained on {len(ratings.values):,} ratings, and swapped the model in")


def recommend(method: Method, user: str, ratings: Ratings) -> list[str]:
    found = method.recommend(user, ratings.histories()[user], k=5)
    print(f"For {user}:", ", ".join(f"{item['id']} ({item['score']:.2f})" for item in found) or "nothing unseen")
    return [item["id"] for item in found]


def run(method: Method, ratings: Ratings) -> None:
    user, (early, _) = str(ratings.users[0]), ratings.split()
    train(method, early)
    for item in recommend(method, user, early)[:1]:
        method.client.patch(method.alias(method.items), [{"id": item, "metadata": {"in_stock": False}}])
        print(f"{item} has sold out")
        recommend(method, user, early)
    train(method, ratings)
    recommend(method, user, ratings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", help="a UTF-8 CSV file with a header; without one, ratings are generated")
    parser.add_argument("--columns", nargs=3, default=["user", "item", "rating"], metavar=("USER", "ITEM", "RATING"))
    parser.add_argument("--url", help="by default VICINO_URL, or else http://127.0.0.1:8000")
    parser.add_argument("--prefix", default="shop", help="the aliases begin with it, as in PREFIX-items")
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--method", choices=METHODS, default="factors", help="an SVD, similar users or similar items")
    task.add_argument("--evaluate", action="store_true", help="report each method's hit rate on held-out ratings")
    options = parser.parse_args()
    if options.ratings is None:
        print("No file was given, so these ratings are generated")
    try:
        ratings = generate_ratings() if options.ratings is None else read_ratings(options.ratings, options.columns)
        with Client(options.url) as client:
            if options.evaluate:
                report_hit_rates(client, options.prefix, ratings)
            else:
                run(METHODS[options.method](client, options.prefix), ratings)
    except duckdb.Error as error:
        sys.exit(f"{options.ratings}: {error}")
    except VicinoError as error:
        sys.exit(error.detail)


if __name__ == "__main__":
    main()
