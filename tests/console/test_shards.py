from importlib.util import find_spec

import psutil
from playwright.sync_api import expect

from tests.conftest import needs
from tests.servers import eventually


def test_one_command_starts_a_cluster_whose_shards_the_health_view_lists(launch, visit):
    needs(find_spec("ray"), "The extra ray")
    server = launch("--ray-address", "local", "--workers", 2)
    dataset = server.create("spread", shards=1)
    dataset.call("points", points=[{"vector": [at]} for at in range(7)])
    dataset.build()

    page = visit("/#/health/spread", on=server)

    expect(page.get_by_role("row").filter(has_text="0 of 1")).to_contain_text(["serving127.0.0.1"])
    assert dataset.ids([2.2], k=2) == [2, 3]
    page.close()
    family = psutil.Process(server.process.pid).children(recursive=True)
    server.stop()
    eventually(lambda: not [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE])
