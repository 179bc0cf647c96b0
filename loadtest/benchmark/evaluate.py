"""`evaluate` beside scikit-learn's `GridSearchCV`: the same table, grid, folds and cores."""

from statistics import median

from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from loadtest import upload
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.labelled import Labelled
from loadtest.benchmark.results import Checks
from loadtest.curves import in_turns, seconds_of
from loadtest.servers import Vicino
from loadtest.targets import Target

_KS, _WEIGHTS, _FOLDS = [1, 3, 5, 7, 11, 15, 21, 31], ["uniform", "distance"], 5
_FEWEST_ROWS = 1_000


def run(bench: Bench) -> Checks:
    table = Labelled.read(bench.table, bench.label_column) if bench.table else Labelled.digits()
    name, vectors, labels = table.rows(slice(bench.scaled(len(table.labels), _FEWEST_ROWS)))
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("vote", KNeighborsClassifier())]),
        {"vote__n_neighbors": _KS, "vote__weights": _WEIGHTS},
        cv=RepeatedStratifiedKFold(n_splits=_FOLDS, n_repeats=1, random_state=0),
        refit=False,
        n_jobs=-1,
    )
    body, replies = {"k": _KS, "weights": _WEIGHTS, "cv": {"folds": _FOLDS, "repeats": 1, "seed": 0}}, []
    with Vicino() as server:
        settings = {"scaler": "standard", "index": {"kind": "brute"}}
        path = upload.indexed(server.http, "table", vectors, settings, label=labels.tolist())
        trials = {
            "Vicino": lambda: seconds_of(lambda: replies.append(server.call("POST", f"{path}/evaluate", body))),
            "GridSearchCV": lambda: seconds_of(lambda: search.fit(vectors, labels)),
        }
        ours, theirs = map(median, in_turns(trials, bench.rounds).values())
    scores = {(result["k"], result["weights"]): result["score"] for result in replies[0]["results"]}
    pairs = zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True)
    gap = max(abs(scores[each["vote__n_neighbors"], each["vote__weights"]] - score) for each, score in pairs)
    work = f"evaluate, {len(_KS)} values of k x {len(_WEIGHTS)} weightings, {name} ({len(vectors):,})"
    return Checks.of(
        [
            Target.at_least(work, theirs / ours, 5, "x GridSearchCV", f"{ours:.2f} against {theirs:.2f} s"),
            Target.at_most("the largest gap in accuracy, which ties for the k-th place make", gap, 0.005),
        ]
    )
