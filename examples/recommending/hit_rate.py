"""How often a method that knows only the early ratings recommends an item that the user went on to like."""

import random
import secrets
import sys
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from vicino.client import Client

from .methods import METHODS, Method
from .publishing import publish, withdraw
from .ratings import History, Ratings

K, MOST_USERS = 10, 1_000


class Trial(NamedTuple):
    """`liked` has the items that are new to the user, and that they later rated at least at the early mean."""

    user: str
    history: History
    liked: set[str]


def trials_of(early: Ratings, late: Ratings) -> list[Trial]:
    histories, mean, trials = early.histories(), early.values.mean(), []
    for user, later in late.histories().items():
        history = histories.get(user)
        if history and (liked := {item for item, rating in later.items() if rating >= mean and item not in history}):
            trials.append(Trial(user, history, liked))
    return random.Random(0).sample(trials, min(MOST_USERS, len(trials)))


def _hit_rate(trials: list[Trial], recommend: Callable[[Trial], list[str]]) -> float:
    return sum(not trial.liked.isdisjoint(recommend(trial)) for trial in trials) / len(trials)


def _of_popularity(early: Ratings, trials: list[Trial]) -> float:
    matrix = early.matrix()
    ranking = matrix.items[np.argsort(-matrix.counts, kind="stable")].tolist()
    return _hit_rate(trials, lambda trial: list(islice((item for item in ranking if item not in trial.history), K)))


def _of_method(method: Method, early: Ratings, trials: list[Trial]) -> float:
    aliases = publish(method, early)
    try:
        return _hit_rate(trials, lambda trial: [item["id"] for item in method.recommend(trial.user, trial.history, K)])
    finally:
        withdraw(method, aliases)


def report_hit_rates(client: Client, prefix: str, ratings: Ratings) -> None:
    early, late = ratings.split()
    if not (trials := trials_of(early, late)):
        sys.exit("no user of the early ratings likes a new item in the late ones; sort the ratings by time, or shuffle")
    print(f"Hit rate in the top {K}, for {len(trials):,} users, with the last {len(late.values):,} ratings held out")
    print(f"{'popularity':<12}{_of_popularity(early, trials):.3f}")
    # Under names of their own, so that a model which is being served stays in place.
    prefix = f"{prefix}-{secrets.token_hex(2)}"
    for name, method in METHODS.items():
        print(f"{name:<12}{_of_method(method(client, prefix), early, trials):.3f}")
