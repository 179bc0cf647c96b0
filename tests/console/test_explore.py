import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_diabetes, load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from tests.console.looking import card, click_at, column, figure, pixel_of, plotted, press, run_curl
from tests.servers import eventually

MARKUP = "<img src=x onerror=alert(1)>'\"$(echo a)`echo b`"


def test_the_form_classifies_as_scikit_learn_does(visit):
    iris, flower = load_iris(), [6.05, 2.72, 5.03, 1.61]
    scaler = StandardScaler().fit(iris.data)
    model = KNeighborsClassifier(5).fit(scaler.transform(iris.data), iris.target_names[iris.target])
    query = scaler.transform([flower])
    # Rows 101 and 142 are equal and tie for fifth place. Write order settles that; scikit-learn's choice is arbitrary.
    nearest = np.linalg.norm(scaler.transform(iris.data) - query, axis=1).argsort(kind="stable")[:5].tolist()

    page = visit("/#/explore/iris")
    answer, chart = card(page, "Answer"), card(page, "Map")
    expect(chart).to_contain_text("Every point is shown")
    page.get_by_label("sepal_length", exact=True).focus()
    for value, key in zip(flower, ["Tab", "Tab", "Tab", "Enter"], strict=True):
        page.keyboard.type(str(value))
        page.keyboard.press(key)

    expect(figure(answer, "Predicted label")).to_have_text(model.predict(query)[0])
    expect(answer.get_by_role("group", name="Vote")).to_contain_text(f"{model.predict_proba(query).max():.0%}")
    expect(column(answer, "Neighbours", 0)).to_have_text(list(map(str, nearest)))
    eventually(lambda: plotted(chart)[0])
    _center, joined, sample = plotted(chart)
    assert ([point["id"] for point in joined], len(sample)) == (nearest, 150)
    assert [neighbor["id"] for neighbor in run_curl(answer)["neighbors"]] == nearest


def test_a_clicked_point_is_regressed_without_itself(visit):
    diabetes = load_diabetes(scaled=False)
    scaled, heaviest = StandardScaler().fit_transform(diabetes.data), int(diabetes.data[:, 2].argmax())
    model = KNeighborsRegressor(5).fit(np.delete(scaled, heaviest, 0), np.delete(diabetes.target, heaviest))

    page = visit("/#/explore/diabetes")
    chart = card(page, "Map")
    page.get_by_label("Layout").select_option("Two features")
    page.get_by_label("Up", exact=True).select_option("bmi")
    expect(page.get_by_role("img", name="bmi against age")).to_be_visible()
    click_at(chart, *diabetes.data[heaviest, [0, 2]].tolist())

    expect(figure(card(page, "Answer"), "Predicted value")).to_contain_text(
        f"{model.predict(scaled[[heaviest]])[0]:.0f}"
    )
    expect(page.get_by_label("bmi", exact=True)).to_have_value(str(diabetes.data[heaviest, 2]))


def test_decision_regions_follow_k(visit, create):
    dataset = create(defaults={"k": 1})
    dataset.add([[0.0, 0], [1, 0], [0, 1], [10, 10]], label=["blue", "blue", "blue", "orange"])
    page = visit(f"/#/explore/{dataset.name}")
    chart = card(page, "Map")
    expect(chart).to_contain_text("The shading is the prediction")

    def shade_near_the_lone_point():
        script = "(canvas, at) => [...canvas.getContext('2d').getImageData(at.x, at.y, 1, 1).data]"
        red, _, blue, _ = chart.locator("canvas").evaluate(script, pixel_of(chart, 8.7, 8.7))
        return "orange" if red > blue else "blue"

    assert shade_near_the_lone_point() == "orange"
    click_at(chart, 7, 7)
    expect(figure(card(page, "Answer"), "Predicted label")).to_have_text("orange")
    page.get_by_role("slider").fill("3")
    expect(figure(card(page, "Answer"), "Predicted label")).to_have_text("blue")
    eventually(lambda: shade_near_the_lone_point() == "blue")


def test_markup_stays_text_on_the_page_and_in_the_shell(visit, create):
    dataset = create(features=[{"name": MARKUP}, {"name": "__proto__", "type": "category"}], defaults={"k": 1})
    first = {"id": MARKUP, "features": {MARKUP: 1, "__proto__": MARKUP}, "label": MARKUP, "metadata": {"a": "<b>x</b>"}}
    dataset.call("points", points=[first, {"features": {MARKUP: 9, "__proto__": "z"}, "label": "constructor"}])
    page = visit(f"/#/explore/{dataset.name}")
    answer = card(page, "Answer")
    expect(page.get_by_role("list", name="Legend").get_by_role("listitem")).to_have_text([MARKUP, "constructor"])
    card(page, "Query").get_by_role("spinbutton").fill("2")
    page.get_by_role("button", name="Find neighbours").click()

    expect(figure(answer, "Predicted label")).to_have_text(MARKUP)
    note = f'Near in __proto__Differs most in {MARKUP}{{"a":"<b>x</b>"}}'
    expect(answer.locator("tbody td")).to_have_text([MARKUP, MARKUP, "1", note])
    assert page.locator("main img, main b").count() == 0
    assert run_curl(answer)["label"] == MARKUP


@pytest.mark.parametrize("point_id", [2**63 - 1, "a/b?c"])
def test_any_id_can_be_followed(visit, create, point_id):
    dataset = create(defaults={"k": 1})
    dataset.add([[0.0, 0, 0], [5, 5, 5]], id=[point_id, 1])
    page = visit(f"/#/explore/{dataset.name}")
    expect(card(page, "Map")).to_contain_text("Every point is shown")
    page.get_by_label("Vector of 3 numbers").fill("[1, 0, 0]")
    page.get_by_role("button", name="Find neighbours").click()
    page.get_by_role("button", name=str(point_id)).click()
    expect(card(page, "Answer")).to_contain_text(f"For point {point_id},")
    expect(column(card(page, "Answer"), "Neighbours", 0)).to_have_text(["1"])


def test_the_datasets_own_k_is_used_and_followed_and_the_whole_vote_is_shown(visit, create):
    dataset = create(defaults={"k": 301})
    dataset.add(
        [[row, 0.0, 0] for row in range(400)], label=["near"] * 40 + ["far"] * 161 + list("abcdefghij") * 19 + ["z"] * 9
    )
    page = visit(f"/#/explore/{dataset.name}")
    answer = card(page, "Answer")
    page.get_by_label("Vector of 3 numbers").fill("0 0 0")
    press(page, "Find neighbours")
    expect(figure(answer, "Predicted label")).to_have_text("far")
    expect(answer.get_by_role("group", name="Vote")).to_contain_text(f"and 4 more{40 / 301:.1%}")
    expect(card(page, "Map")).to_contain_text("The nearest 199 neighbours are drawn")

    dataset.change(defaults={"k": 3})
    expect(figure(answer, "Predicted label")).to_have_text("near")
    expect(page.get_by_role("slider")).to_have_value("3")


def test_a_long_form_shows_every_field_and_brings_the_answer_into_view(visit, create):
    names = [f"f{position}" for position in range(30)]
    dataset = create(features=[{"name": name} for name in names], missing="median", defaults={"k": 2})
    targets = [47.361, 47.374, 47.389]
    dataset.call(
        "points", points=[{"features": dict.fromkeys(names, at), "target": each} for at, each in enumerate(targets)]
    )
    page = visit(f"/#/explore/{dataset.name}", viewport={"width": 1280, "height": 600})
    answer = card(page, "Answer")
    expect(page.get_by_role("list", name="Legend")).to_have_text("Target47.36147.389")
    assert page.locator(".fields").evaluate("box => box.scrollHeight <= box.clientHeight")
    page.get_by_label("f0", exact=True).fill("0")
    press(page, "Find neighbours")
    expect(figure(answer, "Predicted value")).to_contain_text("47.3675")
    expect(figure(answer, "Predicted value")).to_be_in_viewport()
    expect(answer).to_contain_text("median")


def test_a_question_after_a_failed_map_gets_an_error_and_then_its_answer(proxy, visit):
    proxy.refuses = lambda path: path.endswith("/map")
    page = visit("/#/explore/iris", on=proxy, refusals=[502])
    expect(card(page, "Map").get_by_role("alert")).to_contain_text("502")
    press(page, "Try a random point")
    expect(card(page, "Answer").get_by_role("alert")).to_contain_text("until the map has loaded")
    proxy.refuses = lambda _path: False
    press(card(page, "Answer"), "Try again")
    expect(card(page, "Answer")).to_contain_text("Predicted label")


def test_the_shading_does_not_count_for_live_recall(visit, create):
    dataset = create(index={"kind": "hnsw"})
    dataset.add(points := np.random.default_rng(0).normal(size=(3000, 2)), label=points[:, 0] > 0)
    dataset.build()
    # Once these are replayed, the server is known to be sampling.
    eventually(lambda: dataset.call("classify", id=0) and dataset.get("stats")["live_recall"])
    page = visit(f"/#/explore/{dataset.name}")
    expect(card(page, "Map")).to_contain_text("The shading is the prediction")
    assert dataset.call("recall", sample=1)["source"] == "stored"
