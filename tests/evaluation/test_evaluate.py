import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_wine, make_classification
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    LeaveOneOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler

from tests.servers import eventually, ok, refused

WINE = load_wine(return_X_y=True)
SCALERS = {"none": lambda: "passthrough", "standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}


def model_of(result, kind=KNeighborsClassifier, *steps):
    neighbors = kind(result["k"], weights=result["weights"], metric=result["metric"], algorithm="brute")
    return make_pipeline(SCALERS[result["scaler"]](), *steps, neighbors)


def assert_scores(result, expected):
    assert (result["score"], result["std"]) == pytest.approx((expected.mean(), expected.std()), abs=1e-9), result


def split_into(dataset, vectors, labels):
    """Stores the training part of the published split, and returns the rest as test points."""
    train, test, known, asked = train_test_split(vectors, labels, test_size=0.3, stratify=labels, random_state=0)
    dataset.add(train, label=known)
    return [{"vector": vector, "label": label} for vector, label in zip(test.tolist(), asked.tolist(), strict=True)]


def rare_class(count=4000):
    return make_classification(count, 6, n_informative=4, weights=[0.95, 0.05], class_sep=1.2, random_state=0)


def warning(report, words):
    return next((text for text in report["warnings"] if words in text), None)


@pytest.fixture
def wine(create):
    dataset = create()
    dataset.add(WINE[0], label=WINE[1])
    return dataset


def test_wine_folds_give_the_published_scores(wine):
    names = ["euclidean", "manhattan", "chebyshev", "cosine"]
    report = wine.call("evaluate", k=[5], metric=names, scaler=["standard"], cv={"folds": 5, "repeats": 3, "seed": 0})
    assert [result["metric"] for result in report["results"]] == names
    assert [round(result["score"], 3) for result in report["results"]] == [0.961, 0.966, 0.927, 0.959]
    assert report["best"]["metric"] == "manhattan"
    assert warning(report, "within noise")


def test_wine_split_gives_the_published_scores(create):
    dataset = create()
    report = dataset.call("evaluate", test=split_into(dataset, *WINE), k=[1, 5, 15, 124], scaler=["none", "standard"])
    scores = {(result["scaler"], result["k"]): round(result["score"], 3) for result in report["results"]}
    assert scores["none", 5] == 0.722
    assert [scores["standard", k] for k in (1, 5, 15, 124)] == [1.0, 0.963, 0.981, 0.389]
    assert round(report["baseline"], 3) == 0.389
    # An accuracy's standard error is known in closed form.
    assert report["results"][1]["std"] == pytest.approx((0.722 * 0.278 / 54) ** 0.5, rel=0.25)


def test_the_rare_class_fades_as_k_grows(create):
    dataset = create(scaler="standard")
    test = split_into(dataset, *rare_class())
    rare = [dataset.call("evaluate", test=test, k=[k])["best"]["per_class"][1] for k in (1, 5, 15, 45)]
    assert [round(each["recall"], 3) for each in rare] == [0.606, 0.515, 0.424, 0.273]
    assert [round(each["precision"], 3) for each in rare] == [0.741, 0.971, 1, 1]


def test_every_combination_scores_as_scikit_learn_does(create):
    random = np.random.default_rng(0)
    vectors, labels = WINE[0] * random.normal(1, 0.01, WINE[0].shape), np.array(["c", "a", "b"])[WINE[1]]
    dataset = create()
    dataset.add(vectors, label=labels)
    grid = {"k": [2, 9], "weights": ["uniform", "distance"], "metric": ["manhattan", "cosine"], "scaler": [*SCALERS]}
    report = dataset.call("evaluate", **grid, cv={"folds": 2, "repeats": 2, "seed": 7})
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=7)
    assert len(report["results"]) == 32
    for result in report["results"]:
        assert_scores(result, cross_val_score(model_of(result), vectors, labels, cv=folds))
    assert report["best"]["score"] == max(result["score"] for result in report["results"])
    assert report["baseline"] == pytest.approx(cross_val_score(DummyClassifier(), vectors, labels, cv=folds).mean())


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"scoring": "balanced_accuracy"}, "balanced_accuracy"),
        ({"scoring": "f1"}, "f1_macro"),
        ({"scoring": "f1", "positive_label": 1}, "f1"),
    ],
)
def test_class_scorings_and_the_pooled_figures(create, options, theirs):
    dataset, (vectors, labels) = create(), rare_class(1500)
    dataset.add(vectors, label=labels)
    report = dataset.call("evaluate", k=[1, 8], **options)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=1, random_state=0)
    for result in report["results"]:
        assert_scores(result, cross_val_score(model_of(result), vectors, labels, cv=folds, scoring=theirs))
    best = report["best"]
    predicted = cross_val_predict(model_of(best), vectors, labels, cv=folds)
    assert best["confusion"] == {"labels": [0, 1], "matrix": metrics.confusion_matrix(labels, predicted).tolist()}
    figures = [[each[name] for each in best["per_class"]] for name in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(figures, metrics.precision_recall_fscore_support(labels, predicted))


@pytest.mark.parametrize(
    ("scoring", "theirs", "sign"),
    [("r2", "r2", 1), ("mae", "neg_mean_absolute_error", -1), ("rmse", "neg_root_mean_squared_error", -1)],
)
def test_regression_scores_as_scikit_learn_does(create, scoring, theirs, sign):
    dataset, (vectors, targets) = create(scaler="standard", pca=4), load_diabetes(return_X_y=True)
    dataset.add(vectors, target=targets)
    report = dataset.call("evaluate", k=[1, 20], weights=["uniform", "distance"], scoring=scoring)
    folds = RepeatedKFold(n_splits=5, n_repeats=1, random_state=0)

    def scores(model):
        return sign * cross_val_score(model, vectors, targets, cv=folds, scoring=theirs)

    for result in report["results"]:
        assert_scores(result, scores(model_of(result, KNeighborsRegressor, PCA(4))))
    assert report["baseline"] == pytest.approx(scores(DummyRegressor()).mean())
    best = report["best"]
    assert (report["task"], best["k"]) == ("regress", 20)
    predicted = cross_val_predict(model_of(best, KNeighborsRegressor, PCA(4)), vectors, targets, cv=folds)
    errors = (metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score)
    assert [best["mae"], best["rmse"], best["r2"]] == pytest.approx([error(targets, predicted) for error in errors])


def test_medians_and_categories_are_fitted_inside_each_fold(create):
    random = np.random.default_rng(1)
    table = pd.DataFrame({"mass": random.lognormal(5, 1, 90), "length": random.normal(size=90)})
    table["island"] = [*random.choice(["north", "south"], 86), "a", "b", "c", "d"]
    targets = np.log(table["mass"]) + table["length"] + (table["island"] == "north")
    table.loc[random.choice(90, 25, replace=False), "mass"] = np.nan
    features = [{"name": "island", "type": "category"}, {"name": "mass"}, {"name": "length"}]
    dataset = create(features=features, missing="median", scaler="standard")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    dataset.call("points", points=[{"features": row, "target": y} for row, y in zip(rows, targets, strict=True)])
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["mass", "length"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["island"]),
    )
    model = make_pipeline(columns, KNeighborsRegressor(4, weights="distance"))
    expected = cross_val_score(model, table, targets, cv=RepeatedKFold(n_splits=5, n_repeats=1, random_state=0))
    assert_scores(dataset.call("evaluate", k=[4], weights=["distance"])["best"], expected)


def test_leave_one_out_says_that_it_fits_once(wine):
    report = wine.call("evaluate", k=[6], scaler=["standard"], cv="loo")
    scaled = StandardScaler().fit_transform(WINE[0])
    expected = cross_val_score(KNeighborsClassifier(6), scaled, WINE[1], cv=LeaveOneOut())
    assert report["best"]["score"] == pytest.approx(expected.mean())
    assert warning(report, "fits the transform once")
    assert not warning(wine.call("evaluate", k=[6], cv="loo"), "fits the transform once")


def test_ties_and_copies_are_settled_as_the_query_routes_do(create):
    random = np.random.default_rng(2)
    dataset, labels = create(dim=3, dtype="float32"), random.integers(3, size=300)
    dataset.add(random.integers(5, size=(300, 3)).astype(float), label=labels)
    report = dataset.call("evaluate", k=[1, 4, 10], weights=["uniform", "distance"], cv="loo")
    for result in report["results"]:
        answers = dataset.call("classify/batch", ids=list(range(300)), k=result["k"], weights=result["weights"])
        assert result["score"] == np.mean([answer["label"] for answer in answers["results"]] == labels)
    assert warning(report, "not clearly better than the baseline")


def test_duplicates_across_folds_are_counted(wine):
    assert wine.call("evaluate", k=[5])["warnings"] == []
    test = [{"vector": vector, "label": 0} for vector in [*WINE[0][:3].tolist(), [1.0] * 13]]
    assert warning(wine.call("evaluate", test=test), "duplicate").startswith("3 of the 4 ")
    wine.add(WINE[0][:20], label=WINE[1][:20])
    assert warning(wine.call("evaluate", cv="loo"), "duplicate").startswith("40 of the 198 ")
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=1, random_state=0).split(
        np.zeros(198), WINE[1].take(np.r_[:178, :20])
    )
    parted = sum(np.isin(held % 178, train % 178).sum() for train, held in folds)
    assert warning(wine.call("evaluate"), "duplicate").startswith(f"{parted} of the 198 ")


def test_apply_adopts_a_clear_winner(wine):
    grid = {"k": [7], "weights": ["distance"], "metric": ["minkowski"], "p": 1.5, "scaler": ["none", "standard"]}
    assert not wine.call("evaluate", **grid)["applied"]
    assert wine.get()["scaler"] == "none"
    report = wine.call("evaluate", **grid, apply=True)
    assert (report["applied"], report["warnings"]) == (True, [])
    assert [result["within_noise"] for result in report["results"]] == [False, True]
    info = wine.get()
    assert (info["scaler"], info["metric"], info["p"]) == ("standard", "minkowski", 1.5)
    assert info["defaults"] == {"k": 7, "weights": "distance"}


def test_apply_refuses_a_metric_that_the_index_cannot_take(wine):
    wine.change(index={"kind": "kd_tree"})
    assert "cannot search by dot" in refused(wine.post("evaluate", metric=["euclidean", "dot"], apply=True))
    assert len(wine.call("evaluate", k=[3], metric=["euclidean", "dot"])["results"]) == 2


@pytest.mark.parametrize(("name", "task"), [("iris", "classify"), ("digits", "classify"), ("diabetes", "regress")])
def test_no_body_is_needed(server, name, task):
    report = ok(server.http.post(f"/v1/datasets/{name}/evaluate"))
    assert (report["task"], report["cv"]["folds"], len(report["results"])) == (task, 5, 8)
    assert report["best"]["score"] > report["baseline"] + 0.3


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("answer", ["label", "target"])
def test_the_defaults_give_way_to_a_tiny_dataset(create, count, answer):
    dataset = create(scaler="standard")
    dataset.add(np.arange(count, dtype=float)[:, None], **{answer: np.arange(count) % 2})
    assert all(result["k"] < count for result in dataset.call("evaluate")["results"])


def test_only_live_points_with_an_answer_take_part(wine):
    before = wine.call("evaluate", scaler=["standard"])
    wine.add(WINE[0] * 100)
    wine.delete(wine.add(WINE[0] * 2, label=WINE[1])["ids"])
    assert wine.call("evaluate", scaler=["standard"]) == before


def test_a_sample_and_a_class_too_small_for_the_folds_are_reported(wine):
    report = wine.call("evaluate", sample=60)
    assert report["points"] == sum(each["support"] for each in report["best"]["per_class"]) == 60
    assert warning(report, "60 of the 178")
    wine.add(WINE[0][:1] + 1, label=[9])
    assert warning(wine.call("evaluate"), "class 9 has only 1")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"k": [143]}, "only 142 points to train on"),
        ({"k": [99999999999999999]}, "k"),
        ({"k": []}, "k"),
        ({"k": list(range(1, 257)), "scaler": [*SCALERS], "weights": ["uniform", "distance"]}, "2048 combinations"),
        ({"cv": {"folds": 72}}, "largest class has only 71"),
        ({"cv": "loo", "test": [{"vector": [0.0] * 13, "label": 0}]}, "cv or test"),
        ({"test": [{"vector": [0.0] * 13}]}, "test[0]: has no label"),
        ({"test": [{"vector": [0.0] * 13, "label": "0"}]}, "test[0].label"),
        ({"test": [{"vector": [0.0], "label": 0}]}, "test[0].vector: got 1 values"),
        ({"task": "regress"}, "no point has a target"),
        ({"task": "classify", "scoring": "mae"}, "expected one of accuracy"),
        ({"metric": ["dot"], "weights": ["distance"]}, "dot is not a distance"),
        ({"metric": ["minkowski"]}, "needs an exponent"),
        ({"p": 3}, "only the minkowski"),
        ({"positive_label": 1}, "only the scoring f1"),
        ({"scoring": "f1", "positive_label": True}, "expected one of [0, 1, 2]"),
    ],
)
def test_a_bad_request_names_its_cause(wine, body, cause):
    assert cause in refused(wine.post("evaluate", **body))


def test_an_empty_dataset_has_nothing_to_evaluate(create):
    assert "no point has a label or a target" in refused(create().post("evaluate"))


def test_an_evaluation_stops_when_its_caller_leaves(server, create):
    dataset, vectors = create(), np.random.default_rng(0).random((6_000, 8))
    dataset.add(vectors, label=vectors[:, 0] > 0.5)
    # Several minutes of work, if it went on.
    study = {"metric": ["minkowski"], "p": 3, "scaler": list(SCALERS), "cv": {"repeats": 40}, "sample": len(vectors)}
    with pytest.raises(httpx.ReadTimeout):
        server.http.post(f"{dataset.path}/evaluate", json=study, timeout=1)
    eventually(lambda: f'"path": "{dataset.path}/evaluate", "status": 499' in server.log.read_text())


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", ["roc_auc", "log_loss"])
def test_probabilities_are_scored_as_scikit_learn_scores_them(create, classes, scoring):
    vectors, labels = make_classification(200, 6, n_informative=3, n_classes=classes, random_state=0)
    dataset, folds = create(), RepeatedStratifiedKFold(n_splits=5, n_repeats=1, random_state=0)
    dataset.add(vectors, label=labels)
    reply = dataset.call("evaluate", k=[3, 9], weights=["uniform", "distance"], scoring=scoring)
    name, sign = ("roc_auc_ovr", 1) if scoring == "roc_auc" else ("neg_log_loss", -1)
    for result in reply["results"]:
        assert_scores(result, sign * cross_val_score(model_of(result), vectors, labels, cv=folds, scoring=name))
    assert sign * reply["best"]["score"] == max(sign * result["score"] for result in reply["results"])
    predicted = cross_val_predict(model_of(reply["best"]), vectors, labels, cv=folds)
    assert reply["best"]["confusion"]["matrix"] == metrics.confusion_matrix(labels, predicted).tolist()
