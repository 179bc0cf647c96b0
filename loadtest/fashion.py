"""`python -m loadtest.fashion`: classify Fashion-MNIST through a real server, and check the answers and the speed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
import typer

from loadtest import upload
from loadtest.curves import measure_curves, speed_at
from loadtest.generator import Pace, Traffic, generate
from loadtest.in_process import index_of, search_of
from loadtest.peers.graphs import hnswlib_search
from loadtest.recipes import FASHION_FOLDER, HELD_OUT, fashion_images
from loadtest.servers import Vicino
from loadtest.sets import Truth, VectorSet
from loadtest.targets import Target, show
from vicino.arrays import Array, row_slices
from vicino.spec import HnswSpec

_K, _COMPARED_AT_RECALL, _ROUNDS = 10, 0.98, 5
_EXACT_BATCH, _LONGEST_SECONDS = 1_000, 600


def _exact_labels(server: Vicino, path: str, vectors: list[str]) -> Array:
    labels = []
    with upload.progress_bar() as bar:
        for rows in bar.track(row_slices(len(vectors), 1, _EXACT_BATCH), description="Classifying by exact search"):
            reply = server.call("POST", f"{path}/classify/batch", {"vectors": vectors[rows], "k": _K, "exact": True})
            labels += [answer["label"] for answer in reply["results"]]
    return np.array(labels)


def _over_http(truth: Truth, labels: Array, test_labels: Array, connections: int) -> Iterator[Target]:
    vectors = list(map(upload.base64_of, truth.vectors.queries))
    with Vicino() as server:
        path = upload.indexed(server.http, "fashion", truth.vectors.points, {"index": {"kind": "hnsw"}}, label=labels)
        bodies = [{"vector": vector, "k": _K, "include": ["neighbors"]} for vector in vectors]
        pace = Pace(_LONGEST_SECONDS, len(bodies), connections=connections)
        outcome = generate(server.http, [Traffic("classify", f"{path}/classify", bodies)], pace, len(bodies))
        exact_accuracy = float(np.mean(_exact_labels(server, path, vectors) == test_labels))
    latency = outcome.tallies[0].flawless_latency_ms()
    answers = [orjson.loads(reply) for _, reply in sorted(outcome.tallies[0].replies)]
    searches = {(answer["search"]["strategy"], answer["search"]["ef_search"]) for answer in answers}
    if len(answers) != len(bodies) or {strategy for strategy, _ in searches} != {"hnsw"}:
        raise SystemExit(f"expected {len(bodies)} answers by hnsw; got {len(answers)} by {searches}")
    accuracy = float(np.mean([answer["label"] for answer in answers] == test_labels))
    recall = truth.recall([[neighbor["id"] for neighbor in answer["neighbors"]] for answer in answers])
    print(f"Classified {len(answers):,} images, one a request on {connections} connections")
    print(f"{len(answers) / outcome.seconds:,.0f} requests a second; ", end="")
    print(f"p50 {latency.p50:.2f} ms, p95 {latency.p95:.2f} ms, p99 {latency.p99:.2f} ms")
    yield Target.at_least(f"recall@{_K} against exact search", recall, 0.99, detail=f"default ef {searches.pop()[1]}")
    accuracies = f"accuracy {accuracy:.4f} by hnsw, {exact_accuracy:.4f} by exact search"
    yield Target.at_most("accuracy's gap to exact search", abs(accuracy - exact_accuracy), 0.003, detail=accuracies)


def _in_process(images: VectorSet) -> Target:
    searches = {"Vicino": search_of(index_of(images, HnswSpec(kind="hnsw"))), "hnswlib": hnswlib_search(images)}
    curves = measure_curves(searches, images.truth(_K), _ROUNDS)
    ours, theirs = (speed_at(curve, _COMPARED_AT_RECALL) for curve in curves.values())
    work = f"in process, one thread, recall {_COMPARED_AT_RECALL}"
    return Target.at_least(work, ours / theirs, 2, "x hnswlib", f"{ours:,.0f} against {theirs:,.0f} queries a second")


def main(
    folder: Annotated[Path, typer.Option(help="Holds Fashion-MNIST's four .gz files.")] = FASHION_FOLDER,
    scale: Annotated[float, typer.Option(min=0.001, max=1, help="The share of the images to use.")] = 1.0,
    connections: Annotated[int, typer.Option(min=1, max=256, help="Requests under way at a time.")] = 4,
) -> None:
    """Load the training images over HTTP, and classify the test images. The exit status is 1 if a target is missed."""
    images, labels, test_images, test_labels = (
        array[: round(scale * len(array))] for part in ("train", "t10k") for array in fashion_images(part, folder)
    )
    points, queries = images.astype(np.float32), test_images.astype(np.float32)
    print("Finding the true neighbours with scikit-learn", flush=True)
    right = show(_over_http(VectorSet("fashion", points, queries).truth(_K), labels, test_labels, connections))
    print("Building the graph in process, to compare with hnswlib's own search", flush=True)
    fast = show([_in_process(VectorSet("fashion", points, queries[:HELD_OUT]))])
    raise typer.Exit(not (right and fast))


if __name__ == "__main__":
    typer.run(main)
