"""The neighbours' mean target."""

import math
from operator import mul

from vicino.messages.queries import RegressOptions
from vicino.search.neighbors import find, list_neighbors
from vicino.search.query_vectors import QueryVectors
from vicino.search.votes import weighting_for, weights_of
from vicino.snapshot.budget import Budget
from vicino.snapshot.extent import outside_range
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot


def _mean_and_spread(targets: list[float], weights: list[float]) -> tuple[float, float]:
    total = math.fsum(weights)
    mean = math.fsum(map(mul, targets, weights)) / total
    squares = [(target - mean) ** 2 for target in targets]
    return mean, math.sqrt(math.fsum(map(mul, squares, weights)) / total)


def regress(snapshot: Snapshot, queries: QueryVectors, options: RegressOptions, budget: Budget) -> list[Rendered]:
    weighting = weighting_for(snapshot, options, budget)
    found = find(snapshot, "target", queries, options, budget)
    log = snapshot.table.log
    targets = log.targets.values.take(log.records_of(found.rows)).tolist()
    if options.include:
        list_neighbors(snapshot, found, options, budget)
    answers = []
    for answer, span, outside in zip(
        found.answers, found.spans, outside_range(snapshot, queries.raw, budget), strict=True
    ):
        value = std = None
        if span.stop > span.start:
            value, std = _mean_and_spread(targets[span], weights_of(found.distances[span], weighting))
        answers.append({"value": value, "std": std, "extrapolating": outside} | answer)
    return answers
