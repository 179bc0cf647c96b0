"""`evaluate` beside scikit-learn's `GridSearchCV`: the same table, grid, folds and cores."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from loadtest import upload
from loadtest.servers import Vicino
from loadtest.targets import Target, show
from vicino.arrays import Array

KS, WEIGHTS = [1, 3, 5, 7, 11, 15, 21, 31], ["uniform", "distance"]


def read(path: Path | None, label: int) -> tuple[Array, Array]:
    if path is None:
        digits = load_digits()
        return digits.data, digits.target
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    return np.delete(cells, label, axis=1).astype(np.float64), cells[:, label]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def measure(vectors: Array, labels: Array, runs: int) -> Iterator[Target]:
    with Vicino() as server:
        path = upload.create(server.http, "table", scaler="standard", index={"kind": "brute"})
        upload.upload(server.http, "table", vectors, label=labels.tolist())
        upload.build(server.http, "table")
        body = {"k": KS, "weights": WEIGHTS, "cv": {"folds": 5, "repeats": 1, "seed": 0}}
        ours = [timed(lambda: server.call("POST", f"{path}/evaluate", body)) for _ in range(runs)]
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("vote", KNeighborsClassifier())]),
        {"vote__n_neighbors": KS, "vote__weights": WEIGHTS},
        cv=RepeatedStratifiedKFold(n_splits=5, n_repeats=1, random_state=0),
        refit=False,
        n_jobs=-1,
    )
    theirs = median(timed(lambda: search.fit(vectors, labels))[0] for _ in range(runs))
    seconds = median(each for each, _ in ours)
    detail = f"{len(vectors):,} points: {seconds:.2f} s and {theirs:.2f} s, each the median of {runs}"
    yield Target.at_least("evaluate, 8 values of k x 2 weightings", theirs / seconds, 5, "x GridSearchCV", detail)
    scores = {(result["k"], result["weights"]): result["score"] for result in ours[0][1]["results"]}
    pairs = zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True)
    gap = max(abs(scores[each["vote__n_neighbors"], each["vote__weights"]] - score) for each, score in pairs)
    yield Target.at_most("the largest gap in accuracy, which ties for the k-th place make", gap, 0.005)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, nargs="?", help="numbers and a label, under a header; by default Digits")
    parser.add_argument("--label", type=int, default=0, help="the column of labels, from 0; by default the first")
    parser.add_argument("--quick", action="store_true", help="one run, on the first 1,000 rows")
    arguments = parser.parse_args()
    vectors, labels = (each[: 1_000 if arguments.quick else None] for each in read(arguments.csv, arguments.label))
    raise SystemExit(not show(measure(vectors, labels, 1 if arguments.quick else 3)))


if __name__ == "__main__":
    main()
