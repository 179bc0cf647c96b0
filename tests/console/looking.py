"""Reading the console's pages as a person would."""

import json
import os
import subprocess

_CHART = "const chart = Chart.getChart(canvas);"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(place, name):
    return place.locator("dl > div").filter(has=place.page.get_by_text(name, exact=True)).locator("dd")


def column(place, table, position):
    return place.get_by_role("group", name=table).locator(f"tbody tr > :nth-child({position + 1})")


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
