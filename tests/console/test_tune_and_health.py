import re

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_wine

from tests.console.looking import agree, card, click_at, column, figure, messages, plotted, press, run_curl
from tests.servers import ok
from vicino.store.disk.folder import DataFolder


@pytest.fixture
def unscaled_wine(create):
    wine, dataset = load_wine(), create()
    dataset.add(wine.data, label=[f"<u>{name}</u>" for name in wine.target_names[wine.target]])
    return dataset


def test_the_best_score_is_applied_and_nothing_that_was_not_compared(visit, unscaled_wine):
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

    unscaled_wine.change(metric="manhattan", defaults={"weights": "distance"})
    expect(scores.get_by_text("has changed since")).to_be_visible()
    press(page, "Use the best")
    agree(page, "Apply", f"Scaler: none → {best['scaler']}")
    expect(figure(card(page, "Settings in force"), "Scaler")).to_have_text(best["scaler"])
    assert best["scaler"] != "none"
    info = unscaled_wine.get()
    assert (info["metric"], info["defaults"]) == ("manhattan", {"k": best["k"], "weights": "distance"})


def test_the_settings_in_force_take_part_and_a_tap_only_chooses(visit, unscaled_wine):
    before = unscaled_wine.change(metric="minkowski", p=3, defaults={"k": 101})
    page = visit(f"/#/tune/{unscaled_wine.name}")
    scores = card(page, "Score against k")
    expect(scores).to_contain_text("Best:")
    page.get_by_label("Compare").select_option("Metrics")
    page.get_by_label("Values of k").fill("1, 50")
    press(page, "Evaluate")
    expect(scores.get_by_role("listitem")).to_have_text(["euclidean", "manhattan", "chebyshev", "cosine", "minkowski"])
    cosine = plotted(scores)[9]
    assert [point["x"] for point in cosine] == [1, 50, 101]

    click_at(scores, cosine[1]["x"], cosine[1]["y"])
    press(scores, "Use these")
    assert unscaled_wine.get()["defaults"] == before["defaults"]
    agree(page, "Apply", "k: 101 → 50", "Metric: minkowski → ")
    expect(figure(card(page, "Settings in force"), "Neighbours")).to_contain_text("k = 50")
    press(messages(page), "Undo")
    expect(figure(card(page, "Settings in force"), "Metric")).to_have_text("minkowskip = 3")
    assert unscaled_wine.get()["defaults"] == before["defaults"]


def test_it_is_said_when_the_largest_k_wins(visit, create):
    random, dataset = np.random.default_rng(0), create()
    dataset.add(points := random.normal(size=(400, 1)), target=0.2 * points[:, 0] + random.normal(size=400))
    page = visit(f"/#/tune/{dataset.name}")
    scores = card(page, "Score against k")
    expect(scores).to_contain_text("The largest k that was tried wins")
    press(scores, "Try larger ones")
    expect(scores.locator("details tbody tr > :first-child").last).to_have_text("124")


def test_a_reload_during_a_build_shows_it_and_the_switch_can_be_taken_back(visit, launch, tmp_path):
    folder = DataFolder(tmp_path / "data")
    # No build starts while another process holds this lock.
    with folder.lock("builder"):
        server = launch(data_dir=folder.root)
        dataset = server.create("slow")
        dataset.add(np.random.default_rng(0).normal(size=(500, 16)))
        page = visit("/#/tune/slow", on=server)
        recall, settings = card(page, "Recall against latency"), card(page, "Settings in force")
        expect(recall).to_contain_text("This index is exact")
        press(settings, "HNSW")
        agree(page, "Apply", "Index: Automatic → HNSW")
        expect(messages(page)).to_contain_text("Applied")

        page.reload()
        expect(recall.get_by_role("progressbar")).to_be_visible()
        expect(figure(settings, "Index")).to_contain_text("until HNSW is built")
        press(messages(page), "Undo")
        expect(settings.get_by_role("button", pressed=True)).to_have_text("Automatic")
        assert dataset.get()["index"]["kind"] == "auto"

        ok(server.http.patch(dataset.path, params={"wait": 0}, json={"index": {"kind": "hnsw"}}), 202)
        expect(settings.get_by_role("button", pressed=True)).to_have_text("HNSW")
    expect(recall.get_by_role("row", name="ef_search 64")).to_contain_text("In use")
    expect(recall).not_to_contain_text("This index is exact")
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_the_index_is_switched_and_an_effort_chosen(visit, create):
    dataset = create()
    dataset.add(np.random.default_rng(0).normal(size=(500, 16)))
    page = visit(f"/#/tune/{dataset.name}")
    recall = card(page, "Recall against latency")
    expect(card(page, "Score against k")).to_contain_text("Nothing to predict")
    expect(recall).to_contain_text("This index is exact")

    press(page, "HNSW")
    agree(page, "Apply")
    press(page, "Use ef_search 128")
    agree(page, "Apply", "ef_search 64 → HNSW, ef_search 128")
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
    agree(page, "Apply", "Scaler: none → standard")
    expect(messages(page)).to_contain_text("Applied")
    expect(diagnosis).not_to_contain_text("One feature dominates")
    assert unscaled_wine.get()["scaler"] != "none"

    for point_id in range(3):
        unscaled_wine.call("classify", id=point_id)
    expect(traffic.get_by_role("row", name="classify").get_by_role("cell").nth(1)).to_have_text("3")


def test_remedies_are_in_the_pages_words(visit, create):
    dataset = create()
    dataset.add(
        [[row // 2 * 1000.0, row // 2 % 3, row // 2 % 2, 7] for row in range(40)], label=["rare"] + ["usual"] * 39
    )
    assert len({finding["code"] for finding in dataset.get("diagnose")["findings"]}) == 5
    diagnosis = card(visit(f"/#/health/{dataset.name}"), "Diagnosis")
    expect(diagnosis.get_by_text("Remedy:")).to_have_count(5)
    assert not re.search(r"PATCH|\w[_/.]\w*[a-z]", " ".join(diagnosis.locator(".notice").all_inner_texts()))
