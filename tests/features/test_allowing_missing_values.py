from tests import oracle
from tests.proofs.watching import SLOW_INDEX
from tests.servers import ok


def test_a_large_dataset_imputes_from_the_moment_that_it_takes_missing_values(create):
    points = oracle.clustered(5_100, 100)
    dataset = create(features=[{"name": f"f{column}"} for column in range(100)])
    dataset.add(points)
    dataset.build()
    ok(dataset.http.patch(dataset.path, params={"wait": 0}, json={"missing": "median", "index": SLOW_INDEX}), 202)
    query = [1, *dataset.get()["fitted"]["medians"][1:]]
    found = dataset.call("neighbors", features={"f0": 1}, k=3)
    assert oracle.ids_of([found]).tolist() == oracle.nearest(query, points, 3)[0].tolist()
    dataset.call("points", points=[{"id": "holes", "features": {"f0": 1}}])
    assert dataset.call("neighbors", vector=query, k=1)["neighbors"] == [{"id": "holes", "distance": 0}]
