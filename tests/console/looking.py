"""Reading the console's pages as a person would."""

import json
import os
import subprocess

from playwright.sync_api import expect

_CHART = "const chart = Chart.getChart(canvas);"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(place, name):
    return place.locator("dl > div").filter(has=place.page.get_by_text(name, exact=True)).locator("dd")


def column(place, table, position):
    return place.get_by_role("group", name=table).locator(f"tbody tr:not(.note) > :nth-child({position + 1})")


def plotted(place):
    """The points of each series of the chart there."""
    return place.locator("canvas").evaluate(f"canvas => {{ {_CHART} return chart.data.datasets.map(s => s.data) }}")


def pixel_of(place, x, y):
    script = f"(canvas, at) => {{ {_CHART} return ['x', 'y'].map(a => chart.scales[a].getPixelForValue(at[a])) }}"
    return dict(zip("xy", place.locator("canvas").evaluate(script, {"x": x, "y": y}), strict=True))


def click_at(place, x, y):
    place.locator("canvas").click(position=pixel_of(place, x, y))


def run_curl(place, **variables):
    """The reply to the command that a card shows, run by a real shell."""
    command = place.locator(".curl pre").first.text_content()
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True, env=environment).stdout)


def messages(page):
    return page.get_by_role("region", name="Messages")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def agree(page, action, *sayings):
    """Confirm the dialog, which must say all of this."""
    dialog = page.get_by_role("dialog")
    for saying in sayings:
        expect(dialog).to_contain_text(saying)
    press(dialog, action)


def cut_off(page):
    """The text of whatever sticks out of its table's box, or of its own cell."""
    return page.evaluate("""() => [...document.querySelectorAll(".scroll :is(td, th)")].filter((cell) =>
        cell.checkVisibility() && !cell.querySelector(".unseen") && (cell.scrollWidth > cell.clientWidth
            || cell.getBoundingClientRect().right > cell.closest(".scroll").getBoundingClientRect().right + 1)
    ).map((cell) => cell.textContent)""")


def choose_file(page, name, content):
    buffer = content.encode() if isinstance(content, str) else content
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": buffer})
