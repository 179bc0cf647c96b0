"""The neighbours' mean target."""

import math

from vicino.messages.queries import RegressOptions
from vicino.search.coverage import add_intervals
from vicino.search.neighbors import find, list_neighbors, voters_of
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.extent import outside_range
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot
from vicino.steps import Steps


def regress(snapshot: Snapshot, queries: QueryVectors, options: RegressOptions) -> Steps[list[Rendered]]:
    found, log = (yield from find(snapshot, "target", queries, options)), snapshot.table.log
    means, spreads = voters_of(snapshot, found, options).means(log.targets.values.take(log.records_of(found.rows)))
    if options.include:
        list_neighbors(snapshot, found, options)
    outside = yield from outside_range(snapshot, queries.raw)
    answers = []
    for answer, mean, spread, is_outside in zip(
        found.answers, means[0].tolist(), spreads.tolist(), outside, strict=True
    ):
        value, std = (None, None) if math.isnan(mean) else (mean, spread)
        answers.append({"value": value, "std": std, "extrapolating": is_outside} | answer)
    if options.coverage:
        yield from add_intervals(snapshot, queries, options, options.coverage, answers)
    return answers
