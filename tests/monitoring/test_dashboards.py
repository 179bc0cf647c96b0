import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]


def test_every_metric_that_alerts_dashboard_and_docs_name_is_exported(server):
    server.dataset("iris").call("neighbors", id=0)
    exported = set()
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        exported |= {family.name + "_total" * (family.type == "counter"), *(each.name for each in family.samples)}
    dashboard = json.dumps(json.loads((ROOT / "monitoring/dashboard.json").read_text()))
    for text in (dashboard, (ROOT / "monitoring/alerts.yml").read_text(), (ROOT / "docs/monitoring.md").read_text()):
        named = set(re.findall(r"\bvicino_\w+", text))
        assert "vicino_live_recall_high" in named
        assert named <= exported
