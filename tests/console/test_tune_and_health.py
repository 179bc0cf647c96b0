import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_wine

from tests.console.looking import card, column, figure, plotted, run_curl


@pytest.fixture
def unscaled_wine(create):
    wine, dataset = load_wine(), create()
    dataset.add(wine.data, label=[f"<u>{name}</u>" for name in wine.target_names[wine.target]])
    return dataset


def test_the_best_score_is_applied_with_one_click(visit, unscaled_wine):
    page = visit(f"/#/tune/{unscaled_wine.name}")
    scores = card(page, "Score against k")
    expect(scores).to_contain_text("Best:")
    page.get_by_label("Compare").select_option("Scalers")
    page.get_by_role("button", name="Evaluate").click()
    expect(scores.get_by_role("listitem")).to_have_text(["none", "standard", "minmax", "robust"])

    report = run_curl(scores)
    best, unscaled = report["best"], [result for result in report["results"] if result["scaler"] == "none"]
    line, upper, *_ = plotted(scores)
    assert [(point["x"], point["y"]) for point in line] == [(result["k"], result["score"]) for result in unscaled]
    assert [point["y"] for point in upper] == [result["score"] + result["std"] for result in unscaled]
    expect(column(scores, "Confusion matrix", 0)).to_have_text(best["confusion"]["labels"])
    expect(column(scores, "Confusion matrix", 1)).to_have_text([str(row[0]) for row in best["confusion"]["matrix"]])

    page.get_by_role("button", name="Use the best").click()
    expect(figure(card(page, "Settings in force"), "Scaler")).to_have_text(best["scaler"])
    assert best["scaler"] != "none"
    assert unscaled_wine.get()["defaults"] == {"k": best["k"], "weights": best["weights"]}


def test_the_index_is_switched_and_an_effort_chosen(visit, create):
    dataset = create()
    dataset.add(np.random.default_rng(0).normal(size=(500, 16)))
    page = visit(f"/#/tune/{dataset.name}")
    recall = card(page, "Recall against latency")
    expect(card(page, "Score against k")).to_contain_text("Nothing to predict")
    expect(recall).to_contain_text("This index is exact")

    page.get_by_role("button", name="HNSW", exact=True).click()
    page.get_by_role("button", name="Use ef_search 128").click()
    expect(figure(card(page, "Settings in force"), "Index")).to_contain_text("ef_search 128")
    expect(recall.get_by_role("row", name="ef_search 128")).to_contain_text("In use")
    info = dataset.get()
    assert (info["index_in_use"]["kind"], info["index"]["ef_search"]) == ("hnsw", 128)
    curve, (exact,) = plotted(recall)
    assert (len(curve), exact["y"]) == (6, 1)


def test_a_remedy_clears_its_finding_and_traffic_shows_live(visit, unscaled_wine):
    page = visit(f"/#/health/{unscaled_wine.name}")
    diagnosis, traffic = card(page, "Diagnosis"), card(page, "Live traffic")
    expect(diagnosis).to_contain_text("One feature dominates")
    diagnosis.get_by_role("button", name="Apply the remedy").first.click()
    expect(diagnosis).to_contain_text("Applied")
    expect(diagnosis).not_to_contain_text("One feature dominates")
    assert unscaled_wine.get()["scaler"] != "none"

    for point_id in range(3):
        unscaled_wine.call("classify", id=point_id)
    expect(traffic.get_by_role("row", name="classify").get_by_role("cell").nth(1)).to_have_text("3")
