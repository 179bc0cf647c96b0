"""The recall of replies that a server gave under load, judged by its own exact search afterwards."""

import math
from collections.abc import Callable
from functools import cache

import httpx
import orjson

from loadtest.generator import Tally
from loadtest.servers import call
from loadtest.workload import Body


def _exact(body: Body) -> Body:
    if "queries" in body:
        return body | {"queries": list(map(_exact, body["queries"]))}
    efforts = ("effort", "ef_search", "target_recall")
    return {name: value for name, value in body.items() if name not in efforts} | {"exact": True}


def _answers(reply: Body) -> list[Body]:
    return list(reply.get("results", [reply]))


def hits(served: list[Body], exact: list[Body]) -> int:
    """How many served neighbours are true ones, or tie with the last of those."""
    if not exact:
        return 0
    true_ids, edge = {neighbor["id"] for neighbor in exact}, exact[-1]["distance"]
    right = {each["id"] for each in served if each["id"] in true_ids or math.isclose(each["distance"], edge)}
    return min(len(right), len(exact))


def served_recall(http: httpx.Client, tally: Tally, is_scratch: Callable[[int | str], bool]) -> float | None:
    """Over the tally's sampled replies; None where they list no neighbours.

    The run's own points are gone by now. An answer that held s of them is judged on its other k - s.
    """

    @cache
    def exact_answers(number: int) -> list[Body]:
        return _answers(call(http, "POST", tally.traffic.path, _exact(tally.traffic.bodies[number])))

    found = wanted = 0
    for number, reply in tally.replies:
        answers = _answers(orjson.loads(reply))
        if not any("neighbors" in answer for answer in answers):
            continue
        for answer, exact in zip(answers, exact_answers(number), strict=True):
            served, true = answer.get("neighbors", []), exact.get("neighbors", [])
            own = [neighbor for neighbor in served if not is_scratch(neighbor["id"])]
            true = true[: max(len(served), len(true)) - (len(served) - len(own))]
            found += hits(own, true)
            wanted += len(true)
    return found / wanted if wanted else None
