import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.preprocessing import StandardScaler

from tests import oracle
from tests.files.files import send
from tests.proofs.watching import SLOW_INDEX
from tests.servers import ok, refused


def test_points_that_replace_a_large_dataset_are_searched_under_their_own_fit(create):
    dataset, points = create(scaler="standard", index={"kind": "brute"}), oracle.clustered(5_100, 100)
    dataset.add(points[:5_050])
    dataset.build()
    ok(dataset.http.patch(dataset.path, params={"wait": 0}, json={"index": SLOW_INDEX}), 202)
    points[:, 0] *= 1_000
    np.save(file := io.BytesIO(), points)
    ok(dataset.http.post(f"{dataset.path}/import", params={"mode": "replace"}, content=file.getvalue()))
    scaled = StandardScaler().fit_transform(points)
    assert dataset.ids(points[0], k=5) == (5_050 + oracle.nearest(scaled[0], scaled, 5)[0][0]).tolist()


def test_the_preview_and_the_reply_count_the_known_ids(fresh):
    assert ok(send(fresh, "id,x\na,1\n7,2\nc,3\n"))["replaced"] == 0
    fresh.delete(["c"])
    more = "id,x\n" + "".join(f"n{row},0\n" for row in range(20_000)) + "7,5\nc,6\na,7\n"
    assert ok(send(fresh, more, preview=True))["replaced"] == 2
    reply = ok(send(fresh, more))
    assert (reply["replaced"], reply["count"]) == (2, 20_003)


def test_an_import_with_if_count_stores_its_rows_once_however_often_it_is_sent(fresh):
    rows = "x\n" + "".join(f"{row}.5\n" for row in range(5_000))
    for before in (0, 5_000):
        with ThreadPoolExecutor(3) as callers:
            replies = [callers.submit(send, fresh, rows, mode="append", if_count=before) for _ in range(3)]
        assert sorted(reply.result().status_code for reply in replies) == [200, 409, 409]
        assert fresh.get()["count"] == before + 5_000
    assert "has 10000 points" in refused(send(fresh, rows, mode="replace", if_count=0), 409)
