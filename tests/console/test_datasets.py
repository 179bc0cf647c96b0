import io
import os
import re
import threading
import uuid
from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.console.looking import agree, card, choose_file, figure, messages, press
from tests.servers import eventually, ok
from vicino.messages.tables import ImportFormat, ImportOptions

FRUIT = "code,<i>mass</i>,skin,kind\n" + "".join(
    f"{row},{100 + row},smooth,<b>apple</b>\n{50 + row},{300 + row},rough,orange\n" for row in range(8)
)


def drop_files(page, files):
    script = """(zone, files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
        zone.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.get_by_text("Drop a file here").evaluate(script, files)


def rows(count, value, ids=True):
    return ("id,x\n" if ids else "x\n") + "".join(f"{f'{row},' * ids}{value}\n" for row in range(1, count + 1))


def store(dataset, text, **options):
    ok(dataset.http.post(f"{dataset.path}/import", params=options, content=text))


def test_a_dropped_file_is_previewed_imported_classified_and_deleted(visit, server):
    page = visit("/")
    upload = card(page, "Import a file")
    drop_files(page, {"my fruit.csv": FRUIT, "second.csv": FRUIT})
    expect(upload).to_contain_text("One file at a time: 1 other left out")
    expect(upload).to_contain_text("16 rows and 4 columns")
    expect(page.get_by_label("Role of <i>mass</i>")).to_have_value("feature")
    page.get_by_label("Label to classify").select_option("kind")
    expect(page.get_by_label("Role of kind")).to_have_value("label")
    with page.expect_response(lambda response: "id=code" in response.url):
        page.get_by_label("Role of code").select_option("id")
    assert server.http.get("/v1/datasets/my-fruit").status_code == 404

    upload.get_by_role("button", name="Import", exact=True).click()
    expect(messages(page)).to_contain_text("Imported 16 points")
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
    page.get_by_role("row", name="my-fruit").get_by_role("button", name="Delete").click()
    agree(page, "Delete", "my-fruit", "16 points")
    eventually(lambda: server.http.get("/v1/datasets/my-fruit").status_code == 404)
    expect(page.get_by_role("row", name="my-fruit")).to_have_count(0)


def test_a_bad_file_is_explained_and_stores_nothing(visit, server):
    page = visit("/", refusals=[422])
    choose_file(page, "bare.csv", "a,b\n")
    expect(page.get_by_role("alert")).to_contain_text("no rows")
    assert server.http.get("/v1/datasets/bare").status_code == 404


def test_known_ids_are_announced_and_can_be_given_new_ones(visit, fresh):
    page = visit("/")
    choose_file(page, f"{fresh.name}.csv", rows(30, 2.5))
    expect(card(page, "Import a file")).to_contain_text("30 rows")
    # The name is taken only now, after the preview.
    store(fresh, rows(50, 1.5))
    press(page, "Import")
    agree(page, "Cancel", fresh.name, "30 stored points will be replaced")
    press(page, "Give the rows new ids")
    expect(page.get_by_label("Role of id")).to_have_value("metadata")
    press(page, "Import")
    agree(page, "Add", "It has 50 points, and will have 80")
    expect(messages(page)).to_contain_text("Imported 30 points")
    assert [point["features"]["x"] for point in fresh.all_points()] == [1.5] * 50 + [2.5] * 30


def test_only_the_points_that_the_confirmation_names_are_replaced(visit, fresh, create):
    store(fresh, rows(5, 1.5))
    store(other := create(), rows(7, 1.5))
    page = visit("/", refusals=[409])
    choose_file(page, f"{other.name}.csv", rows(2, 2.5, ids=False))
    mode = page.get_by_label("That dataset exists")
    mode.select_option("Replace its points")
    page.get_by_label("Dataset name").fill(fresh.name)
    expect(mode).to_have_value("append")
    mode.select_option("Replace its points")
    press(page, "Import")
    expect(page.get_by_role("dialog")).to_be_visible()
    store(fresh, rows(6, 1.5))
    agree(page, "Replace 5 points", fresh.name, "All its 5 points will be deleted")
    expect(messages(page)).to_contain_text("had 5 points and now has 6")
    assert fresh.get()["count"] == 6
    press(page, "Import anyway")
    agree(page, "Import", "All its points will be deleted")
    expect(messages(page)).to_contain_text("Imported 2 points")
    assert (fresh.get()["count"], other.get()["count"]) == (2, 7)


@pytest.mark.parametrize(("arrives", "retry"), [(True, "Try again"), (True, "Import"), (False, "Try again")])
def test_rows_are_stored_once_when_a_reply_is_lost(proxy, visit, fresh, arrives, retry):
    store(fresh, rows(5, 1.5))
    page = visit("/", on=proxy, refusals=["lost", 409, 502])
    choose_file(page, f"{fresh.name}.csv", rows(3, 2.5, ids=False))
    press(page, "Import")
    expect(page.get_by_role("dialog")).to_be_visible()
    # The page cannot look either, so it does not learn what became of its request.
    proxy.loses_reply, proxy.refuses = lambda _path: True, lambda _path: not arrives
    agree(page, "Add")
    expect(messages(page)).to_contain_text("No reply came")
    assert fresh.get()["count"] == (8 if arrives else 5)
    proxy.loses_reply = proxy.refuses = lambda _path: False
    press(page, retry)
    expect(messages(page)).to_contain_text("now has the 8 points" if arrives else "Imported 3 points")
    assert fresh.get()["count"] == 8


def test_a_late_failure_is_shown_in_another_view_and_the_file_is_kept(proxy, visit, fresh):
    page = visit("/", on=proxy, refusals=[422])
    choose_file(page, f"{fresh.name}.csv", rows(20_000, 1.5) + "1,2.5\n")
    expect(card(page, "Import a file")).to_contain_text("20,001 rows")
    has_left = threading.Event()
    proxy.refuses = lambda path: "if_count" in path and not has_left.wait(60)
    press(page, "Import")
    expect(messages(page)).to_contain_text("Importing")
    page.get_by_role("link", name="iris").click()
    has_left.set()
    expect(messages(page).get_by_role("alert")).to_contain_text(re.compile("was not imported.*the role Metadata"))
    page.get_by_role("link", name="Datasets").click()
    expect(page.get_by_label("Role of id")).to_have_value("id")


def test_a_file_that_changed_on_disk_is_asked_for_again_and_keeps_its_roles(visit, fresh, tmp_path):
    page, path = visit("/"), tmp_path / f"{fresh.name}.csv"
    path.write_text("x,kind\n1.5,a\n")
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_label("Label to classify").select_option("kind")
    expect(page.get_by_label("Role of kind")).to_have_value("label")
    path.write_text("x,kind\n1.55,a\n2.5,b\n")
    os.utime(path, (0, path.stat().st_mtime + 10))
    press(page, "Import")
    expect(messages(page)).to_contain_text("The file has changed since it was chosen")
    page.locator("input[type=file]").set_input_files(path)
    press(page, "Import")
    expect(messages(page)).to_contain_text("Imported 2 points")
    assert fresh.get()["classes"] == ["a", "b"]


def test_every_reading_option_has_a_control(visit, fresh):
    page = visit("/", refusals=[400, 422])
    upload = card(page, "Import a file")
    choose_file(page, f"{fresh.name}.csv", "3,758;1,250\n-;2,500\n4,125;3,750\n")
    expect(upload.get_by_role("alert")).to_contain_text(re.compile("“(Delimiter|Decimal mark)”"))
    page.get_by_label("Delimiter").select_option("Semicolon")
    page.get_by_label("Decimal mark").select_option("Comma")
    page.get_by_label("First row").select_option("Data")
    page.get_by_label("Missing marks").press_sequentially("-")
    page.keyboard.press("Enter")
    expect(upload).to_contain_text("1 missing")
    press(page, "Import")
    expect(messages(page)).to_contain_text("Imported 3 points")
    assert [point["features"]["column1"] for point in fresh.all_points()] == [3.758, None, 4.125]

    # An option that the server gains must be offered too, or be listed here with those that need no such control.
    offered = page.evaluate("import('./console/datasets/reading.js').then((it) => it.READING_OPTIONS)")
    roles = {"id", "label", "target", "vector", "features", "categories", "metadata", "ignore"}
    roles |= {"text", "sparse", "expires_at"}
    others = {"mode", "if_count", "preview", "metric", "p", "scaler", "missing", "index", "dtype"}
    others |= {"weighting", "ngrams", "language", "stop_words", "svd", "ttl_seconds"}
    assert set(offered) == set(ImportOptions.model_fields) - roles - others
    assert set(offered["format"]["values"]) == set(get_args(ImportFormat))


@pytest.fixture
def reword(visit):
    page = visit("/")
    return lambda text: page.evaluate(
        "text => import('./console/datasets/wording.js').then((it) => it.inPageWords(text))", text
    )


def test_messages_about_files_name_controls_and_leave_the_users_text_alone(reword, fresh):
    files = [
        "x,y\n",
        "a;b,c\n1;2,3\n",
        "a;b\n3,758;1,250\n",
        "a,b\n1,2\n3\n4,5\n",
        "a,b\n1,2\n3,4\n-,5\n",
        "region,2022,2023,kind\nnorth,1,2,a\nsouth,3,4,b\n",
        ",x\n0,1.5\n1,2.5\n",
        'a,b\n1,"x\n2,y\n',
        "a,b\n1 000 m,1\n1.000.000,2\n",
        "A title\n\na,b\n1,2\n",
        "user_id,x\n1,2\n",
        "target,x\nhigh,2\n",
        "label,x\n1.5,2\n",
        "id,x\n1,2\n1,3\n",
        '{"a": [1, 2], "b": [3, 4]}\n',
        '{"a": {"b": 1}, "x": 1}\n',
        "Länge,b\n1,2\n".encode("cp1252"),
    ]
    for file in files:
        reply = fresh.http.post(f"{fresh.path}/import", content=file).json()
        fresh.http.delete(fresh.path)
        for message in reply.get("warnings", [reply.get("detail")]):
            assert not re.search(r"option|\w=|(in|as) (metadata|label)", reword(message)), reword(message)
    assert (
        reword("column 'give header=true': give header=true")
        == "Column 'give header=true': set “First row” to “Column names”."
    )


def test_any_column_of_a_wide_file_can_be_found_and_a_matrix_gets_a_metric(visit, fresh):
    page, names = visit("/"), [f"c{position}" for position in range(73)]
    upload = card(page, "Import a file")
    choose_file(page, "wide.csv", f"{','.join(names)}\n{','.join(['1.5'] * 73)}\n")
    press(upload, "Later columns")
    page.get_by_label("Role of c72").select_option("Metadata")
    page.get_by_label("Find a column").fill("C7")
    expect(upload.get_by_role("columnheader")).to_have_count(4)
    expect(upload.locator(".curl pre").first).to_contain_text("metadata=c72")

    np.save(matrix := io.BytesIO(), np.ones((5, 384)))
    choose_file(page, f"{fresh.name}.npy", matrix.getvalue())
    expect(upload).to_contain_text("5 rows, as vectors of 384 dimensions")
    upload.get_by_label("Metric").select_option("cosine")
    press(page, "Import")
    expect(messages(page)).to_contain_text("Imported 5 points")
    assert fresh.get()["metric"] == "cosine"


def test_a_second_file_gets_the_roles_of_the_first(visit, fresh):
    store(fresh, "x,kind\n1.5,a\n2.5,b\n", label="kind")
    page = visit("/")
    upload = card(page, "Import a file")
    choose_file(page, f"{fresh.name}.csv", "x,note,kind\n3.5,hello,b\n")
    expect(page.get_by_label("Role of kind")).to_have_value("label")
    page.get_by_label("Role of note").select_option("Metadata")
    press(page, "Import")
    agree(page, "Add")
    expect(messages(page)).to_contain_text("Imported 1 point")

    page.reload()
    choose_file(page, "more.csv", "kind,note,x\nc,again,4.5\n")
    page.get_by_label("Dataset name").fill(fresh.name)
    press(page, "Import")
    agree(page, "Add")
    expect(messages(page)).to_contain_text("Imported 1 point")
    assert fresh.all_points()[-1] == {"id": 3, "features": {"x": 4.5}, "label": "c", "metadata": {"note": "again"}}
    choose_file(page, f"{fresh.name}.csv", "x\n5.5\n")
    expect(upload).to_contain_text("no column is the label")


def test_an_alias_is_shown_guards_its_dataset_and_can_be_removed(visit, server, create):
    dataset = create(name=f"z{uuid.uuid4().hex[:8]}")
    ok(server.http.put(f"/v1/aliases/{(alias := f'a-{dataset.name}')}", json={"dataset": dataset.name}))
    page = visit("/", viewport={"width": 1280, "height": 300})
    press(card(page, "On this server").get_by_role("row", name=dataset.name), "Delete")
    expect(messages(page).get_by_role("alert")).to_contain_text(alias)
    expect(messages(page)).to_be_in_viewport()
    press(card(page, "Aliases").get_by_role("row", name=alias), "Remove")
    agree(page, "Remove", alias, "The dataset itself stays")
    expect(page.get_by_role("row", name=alias)).to_have_count(0)
    assert alias not in ok(server.http.get("/v1/aliases"))["aliases"]
    assert dataset.get()["count"] == 0
