from playwright.sync_api import expect

from tests.console.looking import card, choose_file, column, figure, messages, plotted, press
from tests.servers import eventually, ok

REVIEWS = """id,body,stars,kind
1,the soup was cold and late,1,bad
2,warm bread and a <b>kind</b> waiter,5,good
3,we came back for the bread,4,good
4,the waiter was rude to us,2,bad
"""


def test_a_text_column_is_imported_and_asked_by_its_words(visit, fresh):
    # The four points are too few for the five folds that Tune begins with.
    page = visit("/", refusals=[422])
    upload = card(page, "Import a file")
    choose_file(page, f"{fresh.name}.csv", REVIEWS)
    expect(upload).to_contain_text("Give column 2 the role Text", ignore_case=True)
    page.get_by_label("Text to search").select_option("body")
    expect(page.get_by_label("Role of stars")).to_have_value("metadata")
    page.get_by_label("Label to classify").select_option("kind")
    page.get_by_label("Weighting").select_option("BM25")
    expect(upload).to_contain_text("Weighting: BM25.")
    press(page, "Import")
    messages(page).get_by_role("link").click()

    answer = card(page, "Answer")
    page.get_by_label("Text", exact=True).fill("kind waiter")
    press(page, "Find neighbours")
    expect(answer.locator(".excerpt").first).to_have_text("warm bread and a <b>kind</b> waiter")
    expect(column(answer, "Neighbours", 0)).to_have_text(["2", "4", "1", "3"])
    eventually(lambda: len(plotted(card(page, "Map"))[1]) == 4)
    press(answer, "4")
    expect(page.get_by_label("Text", exact=True)).to_have_value("the waiter was rude to us")
    expect(figure(answer, "Its own label")).to_have_text("bad")

    page.get_by_role("link", name="Health", exact=True).click()
    expect(card(page, "Diagnosis")).to_contain_text("From all 4 points")
    page.get_by_role("link", name="Tune", exact=True).click()
    expect(figure(card(page, "Settings in force"), "Metric")).to_have_text("bm25")
    page.get_by_label("Validation").select_option("Leave one out")
    press(page, "Evaluate")
    expect(card(page, "Score against k")).to_contain_text("Best:")


def test_a_hybrid_dataset_is_asked_by_either_part_or_both(visit, fresh):
    lines = [
        '{"vector": [0, 0, 0], "sparse": {"indices": [1], "values": [1]}}',
        '{"vector": [1, 0, 0], "sparse": {"indices": [1, 7], "values": [1, 1]}}',
        '{"vector": [9, 0, 0], "sparse": {"indices": [7], "values": [1]}}',
    ]
    ok(fresh.http.post(f"{fresh.path}/import", content="\n".join(lines)))
    page = visit(f"/#/explore/{fresh.name}")
    found = column(card(page, "Answer"), "Neighbours", 0)
    page.get_by_label("Sparse vector, as").fill("7:2")
    page.get_by_label("Search by").select_option("Sparse vector")
    press(page, "Find neighbours")
    expect(found).to_have_text(["2", "1", "0"])
    page.get_by_label("Search by").select_option("Vector")
    page.get_by_label("Vector of 3 numbers").fill("0 0 0")
    press(page, "Find neighbours")
    expect(found).to_have_text(["0", "1", "2"])
    page.get_by_label("Search by").select_option("Both")
    press(page, "Find neighbours")
    expect(found.last).to_have_text("0")
