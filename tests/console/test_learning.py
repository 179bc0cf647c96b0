import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.console.looking import agree, card, choose_file, figure, messages, press
from tests.tuning.tables import checkers, store
from vicino.client import Client


@pytest.fixture
def client(server):
    frame, colours = checkers(300)
    with Client(server.url) as opened:
        store(opened, "board", frame.rename(columns={"x": "<b>x</b>"}), labels=colours)
        yield opened
        opened.drop("board")


def test_one_button_tunes_and_the_result_is_applied_and_undone(visit, client):
    page, before, tuning = visit("/#/tune/board"), client.describe("board"), client.tune("board")
    learning = card(page, "Learn the distance")
    press(learning, "Tune the distance")
    expect(figure(learning, "Accuracy after")).to_contain_text(f"{tuning.after.score:.3g}")
    expect(learning.get_by_role("group", name="Importances").locator(".named")).to_have_text(list(tuning.importances))
    press(learning, "Use the learnt distance")
    agree(page, "Apply", "Tuned: no → yes")
    expect(learning).to_contain_text("is in force")
    assert client.describe("board").feature_weights == list(tuning.settings["feature_weights"].values())
    press(messages(page), "Undo")
    expect(learning).to_contain_text("Nothing has been changed")
    assert client.describe("board").model_dump(include=set(tuning.settings)) == before.model_dump(
        include=set(tuning.settings)
    )


def test_explore_says_why_neighbours_are_near_and_predicts_for_a_file(visit, client):
    client.change("board", feature_weights={"<b>x</b>": 1_000})
    page, new = visit("/#/explore/board", refusals=[422]), checkers(20, seed=1)[0].rename(columns={"x": "<b>x</b>"})
    # A few points lie so far from the rest in x that no neighbour is near in it, so the choice is not left to chance.
    page.evaluate("Math.random = () => 0")
    press(page, "Try a random point")
    expect(card(page, "Answer")).to_contain_text("Near in <b>x</b>")
    predicting = card(page, "Predict for a file")
    choose_file(page, "new.csv", new.drop(columns="y").to_csv(index=False))
    expect(predicting.get_by_role("alert")).to_contain_text("no column is named 'y'")
    choose_file(page, "new.csv", new.rename(columns={"y": "yy"}).to_csv(index=False))
    expect(predicting.get_by_role("alert")).to_contain_text("did you mean 'yy'?")
    expect(predicting.get_by_role("alert")).not_to_contain_text("?.")
    choose_file(page, "new.csv", new.to_csv(index=False))
    with page.expect_download() as download:
        predicting.get_by_role("link", name="Download new-predictions.csv").click()
    expected = [answer["label"] for answer in client.classify_batch("board", new)]
    assert pd.read_csv(download.value.path()).prediction.tolist() == expected
