"""No request that Schemathesis derives from the OpenAPI document, valid or not, gets a 5xx or an undocumented reply.

VICINO_PROOF=long sends 200,000 requests, or VICINO_PROOF_REQUESTS. They go out in rounds over every route, each round
with the next seed from VICINO_PROOF_SEED on. With -s, pytest prints the counts and the next seed after each round, so
a run can be made in slices, and a failing round repeated by itself.
"""

import os
import random
import time
from collections import Counter

import hypothesis
import numpy as np
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.api.operations import document_of, operations_in
from tests.proofs.forms import LONG, SEEDED

REQUESTS = int(os.environ.get("VICINO_PROOF_REQUESTS", 200_000 if LONG else 1))
FIRST_SEED = int(os.environ.get("VICINO_PROOF_SEED", 1))
EXAMPLES_PER_ROUND = 25 if LONG else 6
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
NAMED = [{"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "kind", "type": "category"}]
DATASETS = {
    "plain": {},
    "graph": {"metric": "cosine", "index": {"kind": "hnsw"}},
    "table": {"features": NAMED, "scaler": "standard", "missing": "median"},
    "empty": {},
}


def reset(server):
    """The same four datasets and nothing else, whatever the last route did."""
    server.http.post("/v1/aliases", json={"remove": list(server.http.get("/v1/aliases").json()["aliases"])})
    for info in server.http.get("/v1/datasets").json()["datasets"]:
        server.dataset(info["name"]).drop()
    rows = np.random.default_rng(0).normal(size=(40, 4)).tolist()
    for name, settings in DATASETS.items():
        points = [
            ({"features": {"a": row[0], "b": row[1], "kind": "xyz"[at % 3]}} if name == "table" else {"vector": row})
            | {"label": "ab"[at % 2], "target": at / 2, "metadata": {"year": 1980 + at}}
            for at, row in enumerate(rows)
        ]
        dataset = server.create(name, **settings)
        if name != "empty":
            dataset.call("points", points=points)
        if name == "graph":
            dataset.build()


def without_waits(value):
    """A version that is never reached is a 503 by contract, after five seconds."""
    if isinstance(value, list):
        return [without_waits(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: min(item, 1) if key == "min_version" and type(item) is int else without_waits(item)
        for key, item in value.items()
    }


def variants(case, operation, choose):
    """Random names and bodies are nearly all refused at the door.

    So a case goes out as generated, then to each dataset: whole, or a field or two of it laid over the example.
    """
    if "min_version" in case.query:
        case.query["min_version"] = 1
    body = case.body = without_waits(case.body)
    yield case
    for name in DATASETS if "name" in case.path_parameters else ():
        case.path_parameters["name"], case.body = name, body
        if operation.json_body and isinstance(body, dict) and body and choose.random() < 0.75:
            kept = choose.choices(list(body), k=choose.randint(1, 2))
            case.body = operation.json_body["example"] | {key: body[key] for key in kept}
        yield case


def fuzz(server, session, generated, operation, seed, statuses):
    choose = random.Random(seed)

    @hypothesis.seed(seed)
    @hypothesis.settings(SEEDED, max_examples=EXAMPLES_PER_ROUND)
    @hypothesis.given(st.one_of(generated.as_strategy(generation_mode=mode) for mode in GenerationMode))
    def send(case):
        for variant in variants(case, operation, choose):
            response = variant.call(base_url=server.url, session=session, timeout=120)
            statuses[response.status_code] += 1
            variant.validate_response(response, checks=CHECKS)

    send()


def test_no_request_gets_a_server_error(launch):
    server, statuses, seed = launch(), Counter(), FIRST_SEED
    document = document_of(server)
    schema = schemathesis.openapi.from_dict(document)
    reset(server)
    started = time.monotonic()
    with requests.Session() as session:
        session.trust_env = False
        while statuses.total() < REQUESTS:
            for operation in operations_in(document):
                version = server.http.get("/readyz").json()["version"]
                fuzz(server, session, schema[operation.template][operation.method], operation, seed, statuses)
                if server.http.get("/readyz").json()["version"] != version:
                    reset(server)
            seed, rate = seed + 1, statuses.total() / (time.monotonic() - started)
            counts = f"{statuses.total()} requests at {rate:.0f} a second, by status {dict(sorted(statuses.items()))}"
            print(f"\n{counts}; the next seed is {seed}", flush=True)
    assert statuses[200] > statuses.total() / 10
    assert "Traceback" not in server.log.read_text()
