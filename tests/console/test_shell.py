from playwright.sync_api import expect

from tests.console.looking import card, run_curl


def test_the_key_is_asked_for_and_kept_out_of_commands(visit, launch):
    keyed = launch(env={"VICINO_API_KEY": "the-full-key-0123456789", "VICINO_READ_KEY": "the-read-key-0123456789"})
    keyed.http.headers["authorization"] = "Bearer the-full-key-0123456789"
    page = visit("/", on=keyed, refusals=[401, 403])
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("That key was refused")
    page.get_by_label("API key").fill("the-read-key-0123456789")
    page.keyboard.press("Enter")
    expect(card(page, "On this server")).to_contain_text("No datasets yet")

    keyed.create("dots").add([[0.0], [1.0]])
    page.get_by_role("link", name="dots").click()
    expect(card(page, "Map")).to_contain_text("Every point is shown")
    assert "the-read-key" not in page.content()
    assert run_curl(card(page, "Map"), VICINO_API_KEY="the-read-key-0123456789")["total"] == 2
    page.get_by_role("link", name="Tune").click()
    page.get_by_role("button", name="k-d tree").click()
    expect(page.get_by_role("alert")).to_contain_text("read-only")


def test_missing_and_empty_datasets_say_so(visit, create):
    page = visit("/#/explore/nowhere")
    expect(page.get_by_role("main")).to_contain_text("No dataset is named “nowhere”")
    page.evaluate("name => location.hash = `#/tune/${name}`", create().name)
    expect(page.get_by_role("main")).to_contain_text("This dataset has no points")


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
        assert page.evaluate("document.documentElement.scrollWidth") == 360, link


def test_the_api_reference_works_offline(visit):
    page = visit("/docs")
    page.get_by_text("/v1/datasets/{name}/classify", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_placeholder("name", exact=True).fill("iris")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("setosa")
