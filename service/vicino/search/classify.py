"""The neighbours' vote."""

from vicino.errors import InvalidError, quoted
from vicino.messages.queries import ClassifyOptions
from vicino.search.neighbors import find, list_neighbors
from vicino.search.query_vectors import QueryVectors
from vicino.search.votes import weighting_for, weights_of
from vicino.snapshot.budget import Budget
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import Label

# Sums of the same weights in another order can differ by this much, and are still a tie.
_ROUNDING = 1e-12


def _key(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _check_threshold(snapshot: Snapshot, options: ClassifyOptions, voters: list[Label], budget: Budget) -> None:
    positive = options.positive_label
    if positive is None:
        if options.threshold is not None:
            raise InvalidError("threshold: needs a positive_label, the label that it applies to")
        return
    if positive in voters and type(positive) is type(voters[0]):
        return
    classes = snapshot.class_counts(budget)
    if classes and not (positive in classes and type(positive) is type(next(iter(classes)))):
        raise InvalidError(f"positive_label: got {quoted(positive)}; expected one of {quoted(list(classes))}")


def _decide(votes: dict[Label, float], options: ClassifyOptions) -> Rendered:
    """`votes` stands in the order of each label's nearest neighbour."""
    total, positive = sum(votes.values()), options.positive_label
    probabilities = {_key(label): votes[label] / total for label in sorted(votes, key=votes.__getitem__, reverse=True)}
    if positive is not None:
        threshold = 0.5 if options.threshold is None else options.threshold
        if votes.get(positive, 0) / total >= threshold * (1 - _ROUNDING):
            return {"label": positive, "probabilities": probabilities, "tied": False}
        votes.pop(positive, None)
    enough = max(votes.values()) * (1 - _ROUNDING)
    leaders = [label for label, vote in votes.items() if vote >= enough]
    label = leaders[0] if options.tie_break == "nearest" else min(leaders)
    return {"label": label, "probabilities": probabilities, "tied": len(leaders) > 1}


def classify(snapshot: Snapshot, queries: QueryVectors, options: ClassifyOptions, budget: Budget) -> list[Rendered]:
    weighting = weighting_for(snapshot, options, budget)
    found = find(snapshot, "label", queries, options, budget)
    log = snapshot.table.log
    labels = log.labels.values.take(log.records_of(found.rows)).tolist()
    _check_threshold(snapshot, options, labels, budget)
    class_sizes = snapshot.class_counts(budget) if options.class_weight else None
    if options.include:
        list_neighbors(snapshot, found, options, budget)
    answers: list[Rendered] = []
    for answer, span in zip(found.answers, found.spans, strict=True):
        if span.start == span.stop:
            answers.append({"label": None, "probabilities": {}, "tied": False} | answer)
            continue
        votes: dict[Label, float] = {}
        for label, weight in zip(labels[span], weights_of(found.distances[span], weighting), strict=True):
            if weight:
                votes[label] = votes.get(label, 0.0) + weight
        if class_sizes:
            votes = {label: vote / class_sizes[label] for label, vote in votes.items()}
        answers.append(_decide(votes, options) | answer)
    return answers
