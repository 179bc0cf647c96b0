"""The power goes just before each sync of a busy server. What is left must open with all that was acknowledged.

Between two syncs nothing more becomes durable, so those are the moments at which most can be lost. The server itself
runs on: each cut is an image of its folder, which is opened in this process.
"""

import shutil
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import orjson
import pytest

from tests.conftest import needs
from tests.proofs.actors import PointActor, Switcher, all_actors
from tests.proofs.disk import LOSSES, SimulatedDisk
from tests.proofs.forms import LONG, report
from tests.proofs.watching import repeating
from tests.servers import Server, eventually
from vicino.catalog.catalog import Catalog
from vicino.settings import ServerSettings
from vicino.writes.points import upsert

CUTS = 800 if LONG else 40
MOMENTS = {"cuts during a build", "cuts during an import", "cuts during a vacuum", "images with a sound segment"}


def state_in(state, actor):
    """As the actor's `read` gives it from a server."""
    if not hasattr(actor, "dataset"):
        return dict(state.aliases)
    snapshot = state.snapshot(actor.dataset.name)
    if isinstance(actor, Switcher):
        return {"kind": snapshot.settings.index.kind}
    assert isinstance(actor, PointActor)
    rows = snapshot.table.rows_in(snapshot.table.live)
    ids, attributes = snapshot.table.ids.of_rows(rows), snapshot.table.attributes(rows)
    assert len(set(ids)) == len(ids)
    columns = ids, snapshot.segment_set.raw(rows).tolist(), attributes.labels, map(orjson.loads, attributes.metadata)
    return {
        point_id: {"id": point_id, "vector": vector, "label": label, "metadata": metadata}
        for point_id, vector, label, metadata in zip(*columns, strict=True)
    }


class PowerCuts:
    """`problems` gathers what went wrong, since the cuts happen on the disk's thread."""

    def __init__(self, disk, actors, image, counts):
        self.disk, self.actors, self.image, self.counts = disk, actors, image, counts
        self.random, self.problems, self.claims = np.random.default_rng(0), [], {}

    def cut(self, synced_name):
        acknowledged, loss = [actor.acknowledged for actor in self.actors], self.random.choice(list(LOSSES))
        try:
            self.disk.write_image(self.image, loss, self.random)
            self.check([actor.states_since(state) for actor, state in zip(self.actors, acknowledged, strict=True)])
        except Exception as error:
            self.problems.append(f"{loss} lost before a sync of {synced_name}: {error!r}")
        shutil.rmtree(self.image)
        self.counts.update(["cuts", f"cuts that lost {loss}"])
        self.counts["cuts during a build"] += synced_name.startswith(("segment", "manifest"))

    def check(self, allowed_states):
        catalog = Catalog(ServerSettings(data_dir=self.image / "data"))
        with closing(catalog.database):
            catalog.open()
            for actor, allowed in zip(self.actors, allowed_states, strict=True):
                found = state_in(catalog.state, actor)
                if found not in allowed:
                    raise AssertionError(f"a change that the {type(actor).__name__} had acknowledged is lost")
                self.counts["points checked"] += len(found) * isinstance(actor, PointActor)
            snapshots = catalog.state.snapshots.values()
            self.counts["images with a sound segment"] += any(snapshot.segment_set.built for snapshot in snapshots)
            with catalog.database.reading() as connection:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
                self.note_work_under_way(connection.exec_driver_sql)
            upsert(catalog, self.actors[0].dataset.name, [{"vector": [0.0] * 8}])

    def note_work_under_way(self, execute):
        self.counts["cuts during an import"] += bool(execute("SELECT count(*) FROM vicino_stagings").scalar())
        # A vacuum begins with a new claim, and ends by raising the purged version.
        for uid, claim, purged in execute("SELECT uid, vacuum_claim, purged_version FROM vicino_datasets"):
            earlier_claim, earlier_purged = self.claims.setdefault(uid, (claim, purged))
            if purged > earlier_purged:
                self.claims[uid] = claim, purged
            elif claim != earlier_claim:
                self.counts["cuts during a vacuum"] += 1


@pytest.fixture
def disk(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the simulated disk needs LD_PRELOAD and /proc")
    (tmp_path / "disk").mkdir()
    with closing(SimulatedDisk(tmp_path / "disk", needs(shutil.which("cc"), "a C compiler"))) as simulated:
        yield simulated


def test_a_power_cut_loses_nothing_unless_syncing_is_turned_off(disk, tmp_path):
    counts = Counter()
    with closing(Server(tmp_path / "disk" / "data", env=disk.variables)) as server:
        actors = all_actors(server.start(), counts)
        cuts = PowerCuts(disk, actors, tmp_path / "image", counts)
        disk.before_sync = cuts.cut
        with repeating(*(actor.step for actor in actors), pause=0.005):
            eventually(lambda: cuts.problems or (counts["cuts"] >= CUTS and set(+counts.copy()) >= MOMENTS), 900)
            report("power cuts", counts.copy())
            assert not cuts.problems

            disk.ignores_syncs = True
            eventually(lambda: any("acknowledged is lost" in problem for problem in cuts.problems))
            disk.before_sync = lambda _name: None
