"""The neighbours' vote."""

from itertools import pairwise

import numpy as np

from vicino.errors import InvalidError, quoted
from vicino.kernels.votes import TIE_ROUNDING
from vicino.messages.queries import ClassifyOptions
from vicino.search.coverage import add_label_sets
from vicino.search.neighbors import find, list_neighbors, voters_of
from vicino.search.query_vectors import QueryVectors
from vicino.snapshot.points import Rendered
from vicino.snapshot.snapshot import Snapshot
from vicino.spec import Label, category_text
from vicino.steps import Steps


def _is_among(label: Label, classes: list[Label]) -> bool:
    # Python holds true equal to 1, and a dataset does not.
    return label in classes and type(label) is type(classes[0])


def _check_threshold(snapshot: Snapshot, options: ClassifyOptions, voted: list[Label]) -> Steps[None]:
    positive = options.positive_label
    if positive is None:
        raise InvalidError("threshold: needs a positive_label, the label that it applies to")
    if not _is_among(positive, voted):
        yield snapshot.class_counts_nanoseconds
        if (classes := list(snapshot.class_counts)) and not _is_among(positive, classes):
            raise InvalidError(f"positive_label: got {quoted(positive)}; expected one of {quoted(classes)}")


def classify(snapshot: Snapshot, queries: QueryVectors, options: ClassifyOptions) -> Steps[list[Rendered]]:
    found = yield from find(snapshot, "label", queries, options)
    voters, log, positive = voters_of(snapshot, found, options), snapshot.table.log, options.positive_label
    labels = log.labels.values.take(log.records_of(found.rows)).tolist()
    classes = sorted(set(labels))
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.array([code_of[label] for label in labels], np.int64)
    if positive is not None or options.threshold is not None:
        yield from _check_threshold(snapshot, options, classes)
    if options.class_weight:
        yield snapshot.class_counts_nanoseconds
        sizes = np.array([snapshot.class_counts[label] for label in classes])
        voters = voters._replace(weights=voters.weights / sizes[codes])
    if options.include:
        list_neighbors(snapshot, found, options)

    nearest_wins = options.tie_break == "nearest"
    vote = voters.vote(codes, len(classes), nearest_wins=nearest_wins)
    shares = vote.shares.tolist()
    if positive is not None:
        # The positive label wins by reaching its threshold and in no other way, so the others vote without it.
        others = voters._replace(weights=voters.weights * (codes != code_of.get(positive, -1)))
        vote = others.vote(codes, len(classes), nearest_wins=nearest_wins)
    threshold = (0.5 if options.threshold is None else options.threshold) * (1 - TIE_ROUNDING)
    answers = []
    outcomes = zip(vote.winners[0].tolist(), vote.tied.tolist(), pairwise(found.bounds.tolist()), strict=True)
    for answer, (winner, tied, (start, stop)) in zip(found.answers, outcomes, strict=True):
        places = sorted(range(start, stop), key=shares.__getitem__, reverse=True)
        probabilities = {category_text(labels[at]): shares[at] for at in places if shares[at]}
        label = classes[winner] if winner >= 0 else None
        if positive is not None and probabilities and probabilities.get(category_text(positive), 0) >= threshold:
            label, tied = positive, False
        answers.append({"label": label, "probabilities": probabilities, "tied": tied} | answer)
    if options.coverage:
        yield from add_label_sets(snapshot, queries, options, options.coverage, answers)
    return answers
