from playwright.sync_api import expect

from tests.console.looking import card, figure
from tests.servers import eventually

FRUIT = "code,<i>mass</i>,skin,kind\n" + "".join(
    f"{row},{100 + row},smooth,<b>apple</b>\n{50 + row},{300 + row},rough,orange\n" for row in range(8)
)


def drop_file(page, name, text):
    script = """([name, text]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
    }"""
    page.get_by_text("Drop a file here").dispatch_event(
        "drop", {"dataTransfer": page.evaluate_handle(script, [name, text])}
    )


def test_a_dropped_file_is_previewed_imported_classified_and_deleted(visit, server):
    page = visit("/")
    upload = card(page, "Import a file")
    drop_file(page, "my fruit.csv", FRUIT)
    expect(upload).to_contain_text("16 rows and 4 columns")
    expect(page.get_by_label("Role of <i>mass</i>")).to_have_value("feature")
    page.get_by_label("Label to classify").select_option("kind")
    expect(page.get_by_label("Role of kind")).to_have_value("label")
    with page.expect_response(lambda response: "id=code" in response.url):
        page.get_by_label("Role of code").select_option("id")
    assert server.http.get("/v1/datasets/my-fruit").status_code == 404

    upload.get_by_role("button", name="Import", exact=True).click()
    expect(upload).to_contain_text("Imported 16 points")
    expect(card(page, "On this server").get_by_role("row", name="my-fruit")).to_contain_text("Ready")
    stored = server.dataset("my-fruit").get("points/51")
    assert stored == {"id": 51, "features": {"<i>mass</i>": 301, "skin": "rough"}, "label": "orange"}

    page.get_by_role("link", name="Explore my-fruit").click()
    expect(card(page, "Map")).to_contain_text("Every point is shown")
    page.get_by_label("<i>mass</i>", exact=True).fill("120")
    page.get_by_label("skin", exact=True).select_option("smooth")
    page.get_by_role("button", name="Find neighbours").click()
    expect(figure(card(page, "Answer"), "Predicted label")).to_have_text("<b>apple</b>")

    page.get_by_role("link", name="Datasets").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("row", name="my-fruit").get_by_role("button", name="Delete").click()
    eventually(lambda: server.http.get("/v1/datasets/my-fruit").status_code == 404)
    expect(page.get_by_role("row", name="my-fruit")).to_have_count(0)


def test_a_bad_file_is_explained_and_stores_nothing(visit, server):
    page = visit("/", refusals=[422])
    page.locator("input[type=file]").set_input_files({"name": "bare.csv", "mimeType": "text/csv", "buffer": b"a,b\n"})
    expect(page.get_by_role("alert")).to_contain_text("no rows")
    assert server.http.get("/v1/datasets/bare").status_code == 404
