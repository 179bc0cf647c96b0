from playwright.sync_api import expect

from tests import oracle
from tests.console.looking import agree, card, click_at, column, cut_off, messages, plotted, press
from tests.indexes.kinds import installed


def test_indexes_are_plotted_and_a_click_switches_to_one(visit, create):
    installed("ivf")
    dataset = create()
    dataset.add(oracle.clustered(600, 40))
    page = visit(f"/#/tune/{dataset.name}")
    indexes, recall = card(page, "Choose an index"), card(page, "Recall against latency")
    indexes.get_by_label("Target recall").select_option("90%")
    with page.expect_response("**/compare") as reply:
        press(indexes, "Try every index")
    results = {result["index"]["kind"]: result for result in reply.value.json()["results"]}
    expect(column(indexes, "Indexes compared", 0)).to_have_count(len(results))
    points = {kind: {"x": each["memory_bytes"], "y": each["queries_per_second"]} for kind, each in results.items()}
    assert plotted(indexes) == [[point] for point in points.values()]
    assert dataset.get()["index"]["kind"] == "auto"

    press(indexes, "Use HNSW")
    agree(page, "Apply", "Index: Automatic → HNSW")
    expect(indexes.get_by_role("row", name="HNSW")).to_contain_text("In use")
    assert dataset.get()["index"] == results["hnsw"]["index"]
    assert results["hnsw"]["index"]["target_recall"] == 0.9

    # It alone leaves the vectors on disk, so no other point lies near it.
    click_at(indexes, **points["ivf"])
    agree(page, "Apply", "Index: HNSW → ")
    press(recall, "Use effort 32")
    agree(page, "Apply", "effort 32")
    expect(recall.get_by_role("row", name="effort 32")).to_contain_text("In use")
    expect(messages(page)).to_contain_text("Applied")
    assert (dataset.get()["index"]["kind"], dataset.get()["index"]["effort"]) == ("ivf", 32)

    expect(indexes).not_to_contain_text("has changed since")
    dataset.change(metric="cosine")
    expect(indexes).to_contain_text("has changed since")
    page.set_viewport_size({"width": 375, "height": 700})
    assert cut_off(page) == []
