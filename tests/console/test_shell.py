import uuid

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.looking import agree, card, choose_file, cut_off, messages, press, run_curl

FULL_KEY, READ_KEY = "the-full-key-0123456789", "the-read-key-0123456789"


def give_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_the_key_is_asked_for_checked_kept_out_of_commands_and_forgotten(visit, launch):
    keyed = launch(env={"VICINO_API_KEY": FULL_KEY, "VICINO_READ_KEY": READ_KEY})
    keyed.http.headers["authorization"] = f"Bearer {FULL_KEY}"
    page = visit("/", on=keyed, refusals=[401, 403, "lost"])
    dialog = page.get_by_role("dialog")
    give_key(page, "wrong")
    expect(dialog).to_contain_text("That key was refused")
    give_key(page, READ_KEY)
    expect(card(page, "On this server")).to_contain_text("No datasets yet")
    expect(page.get_by_role("banner")).to_contain_text("Read-only key")

    (dots := keyed.create("dots")).add([[0.0], [1.0]])
    page.get_by_role("link", name="dots").click()
    expect(card(page, "Map")).to_contain_text("Every point is shown")
    assert READ_KEY not in page.content()
    assert run_curl(card(page, "Map"), VICINO_API_KEY=READ_KEY)["total"] == 2
    page.get_by_role("link", name="Tune").click()
    press(page, "k-d tree")
    expect(dialog).to_contain_text("This needs the full key")
    version = dots.get()["version"]
    give_key(page, FULL_KEY)
    expect(dialog).to_contain_text("Automatic → k-d tree")
    press(dialog, "Cancel")
    expect(page.get_by_role("banner")).not_to_contain_text("Read-only key")
    assert dots.get()["version"] == version

    # A wrong key does not take the place of a good one, nor of the file.
    page.get_by_role("link", name="Datasets").click()
    choose_file(page, "kept.csv", "a,b\n1.5,2\n")
    press(page, "Change key")
    give_key(page, "wrong")
    expect(dialog).to_contain_text("That key was refused")
    page.keyboard.press("Escape")
    page.get_by_label("Label to classify").select_option("b")
    expect(page.get_by_label("Role of b")).to_have_value("label")

    keyed.env["VICINO_API_KEY"] = f"new-{FULL_KEY}"
    keyed.restart()
    expect(dialog).to_contain_text("The key no longer works")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Explore").click()
    expect(card(page, "Map")).to_contain_text("The server needs a key")
    expect(dialog).to_have_count(0)
    page.get_by_role("link", name="Datasets").click()
    press(messages(page), "Enter a key")
    give_key(page, f"new-{FULL_KEY}")
    press(page, "Import")
    expect(messages(page)).to_contain_text("Imported 1 point")

    press(page, "Sign out")
    expect(dialog).to_contain_text("This server needs a key")
    expect(page.get_by_role("main")).to_have_text("")
    assert FULL_KEY not in page.evaluate("JSON.stringify(sessionStorage)")


def test_missing_and_empty_datasets_say_so_until_they_are_there(visit, create):
    name = f"later{uuid.uuid4().hex[:8]}"
    page = visit(f"/#/explore/{name}")
    expect(page.get_by_role("main")).to_contain_text(f"No dataset is named “{name}”")
    expect(page.get_by_label("Dataset", exact=True)).to_contain_text("iris")
    dataset = create(name=name)
    expect(page.get_by_role("main")).to_contain_text("This dataset has no points")
    dataset.add([[0.0], [1.0]])
    expect(card(page, "Map")).to_contain_text("Every point is shown")

    page.get_by_role("link", name="Datasets").click()
    press(page.get_by_role("row", name=name), "Delete")
    agree(page, "Delete", name, "Its 2 points")
    expect(page.get_by_role("row", name=name)).to_have_count(0)
    page.get_by_role("link", name="Explore").click()
    expect(card(page, "Map")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(visit):
    page = visit("/#/explore/iris", color_scheme="dark")
    expect(card(page, "Map")).to_have_css("background-color", "rgb(23, 29, 38)")
    page.get_by_role("button", name="Light theme").press("Enter")
    page.reload()
    expect(card(page, "Map")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_every_view_fits_a_phone(visit):
    page = visit("/", viewport={"width": 360, "height": 700})
    for link, loaded in [
        ("digits", "A random 1,500 of 1,797 points"),
        ("Tune", "Confusion matrix"),
        ("Health", "Live recall"),
        ("Datasets", "diabetes"),
    ]:
        page.get_by_role("link", name=link, exact=True).first.click()
        expect(page.get_by_role("main")).to_contain_text(loaded)
        assert page.locator("html").evaluate("root => root.scrollWidth - root.clientWidth") == 0, link


@pytest.mark.parametrize("width", [1024, 1280])
def test_nothing_is_cut_off_in_a_small_window(visit, create, width):
    dataset, random = create(name=f"{'long' * 14}{width}", index={"kind": "hnsw"}), np.random.default_rng(0)
    dataset.add(
        random.normal(size=(200, 4)),
        id=[str(uuid.UUID(bytes=random.bytes(16))) for _ in range(200)],
        label=["Iris-versicolor", "Iris-virginica"] * 100,
        target=-0.01 * random.random(200),
        metadata=[{"title": "some words " * 10}] * 200,
    )
    dataset.build()
    page = visit(f"/#/explore/{dataset.name}", viewport={"width": width, "height": 700})
    page.get_by_label("Vector of 4 numbers").fill("0 0 0 0")
    press(page, "Find neighbours")
    expect(card(page, "Answer")).to_contain_text("Distance")
    assert cut_off(page) == []
    page.get_by_role("link", name="Tune").click()
    page.get_by_text("All scores", exact=True).click()
    expect(page.get_by_role("button", name="Use ef_search 256")).to_be_visible()
    assert cut_off(page) == []
    for link, loaded in [("Health", "p99"), ("Datasets", "diabetes")]:
        page.get_by_role("navigation").get_by_role("link", name=link).click()
        expect(page.get_by_role("main")).to_contain_text(loaded)
        assert cut_off(page) == []


def test_the_api_reference_works_offline_and_behind_a_path_prefix(proxy, visit):
    page = visit("/#/explore/iris", on=proxy)
    expect(card(page, "Map")).to_contain_text("Every point is shown")
    assert run_curl(card(page, "Map"))["total"] == 150
    page.get_by_role("link", name="API reference").click()
    page.get_by_text("/v1/datasets/{name}/classify", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_placeholder("name", exact=True).fill("iris")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("setosa")
