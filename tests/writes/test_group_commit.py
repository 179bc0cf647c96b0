"""Concurrent small writes share transactions, and must each come out as if alone."""

from concurrent.futures import ThreadPoolExecutor

from tests.servers import ok, refused


def test_each_concurrent_write_gets_its_own_ids_version_and_verdict(create):
    dataset = create(dim=1)

    def write(number):
        vector = [number, 0] if number % 50 == 7 else [number]
        return dataset.post("points", points=[{"vector": vector}, {"id": f"p{number}", "vector": [-number]}])

    with ThreadPoolExecutor(16) as pool:
        replies = dict(enumerate(pool.map(write, range(200))))
    for number in (7, 57, 107, 157):
        assert refused(replies.pop(number)).startswith("points[0].vector")
    stored, written = {point["id"]: point["vector"] for point in dataset.all_points()}, {}
    for number, reply in replies.items():
        written |= dict(zip(ok(reply)["ids"], ([number], [-number]), strict=True))
    assert stored == written
    versions = {ok(reply)["version"] for reply in replies.values()}
    assert len(versions) == len(replies)
    assert max(versions) <= dataset.get()["version"]


def test_concurrent_changes_to_one_point_all_count(create):
    dataset = create(dim=1)
    with ThreadPoolExecutor(16) as pool:
        point = {"id": "one", "vector": [0]}
        inserts = list(pool.map(lambda _: dataset.post("points", points=[point], mode="insert"), range(16)))
        list(pool.map(lambda number: dataset.patch([{"id": "one", "metadata": {str(number): True}}]), range(48)))
    assert sorted(reply.status_code for reply in inserts) == [200] + [409] * 15
    assert dataset.get("points/one")["metadata"] == dict.fromkeys(map(str, range(48)), True)
