"""A dataset's recall, request figures, best settings and faults."""

from functools import partial
from typing import Annotated

from fastapi import Body, Request

from vicino.api.routing import (
    DATASET,
    DatasetName,
    MinVersion,
    Server,
    latest,
    require_write,
    router,
    while_caller_waits,
)
from vicino.evaluation.diagnose import diagnose as findings_in
from vicino.evaluation.evaluate import evaluate as scores_on
from vicino.evaluation.evaluate import settings_of
from vicino.messages.quality import Diagnosis, EvaluateRequest, Evaluation, RecallReport, RecallRequest, Stats
from vicino.monitoring.recall import measure_recall
from vicino.monitoring.stats import stats_of
from vicino.writes import datasets

routes = router("quality")


@routes.post(f"{DATASET}/recall")
async def recall(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[RecallRequest, Body(default_factory=RecallRequest)],
    min_version: MinVersion = None,
) -> RecallReport:
    """Measure recall, latency and speed-up against exact search, for each `ef_search`."""
    snapshot = (await server.state(latest(min_version, body.min_version))).snapshot(name)
    return await while_caller_waits(server, request, partial(measure_recall, snapshot, body))


@routes.get(f"{DATASET}/stats")
async def stats(server: Server, name: DatasetName, min_version: MinVersion = None) -> Stats:
    """Request counts and latencies over all workers since the server started, and the dataset's size."""
    return await server.reads.run(stats_of, server.catalog, (await server.state(min_version)).snapshot(name))


@routes.post(f"{DATASET}/evaluate")
async def evaluate(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[EvaluateRequest, Body(default_factory=EvaluateRequest)],
    min_version: MinVersion = None,
) -> Evaluation:
    """Score combinations of k, weights, metric and scaler on held-out points, and with `apply` adopt the best."""
    if body.apply:
        require_write(request)
    snapshot = (await server.state(latest(min_version, body.min_version))).snapshot(name)
    evaluation = await while_caller_waits(server, request, partial(scores_on, snapshot, body))
    if body.apply:
        # By its own name, since an alias may have moved to another dataset meanwhile.
        winner = settings_of(evaluation.best, body.p or snapshot.settings.p)
        await server.writes.run(datasets.change, server.catalog, snapshot.head.name, winner)
        evaluation.applied = True
    return evaluation


@routes.get(f"{DATASET}/diagnose")
async def diagnose(server: Server, name: DatasetName, request: Request, min_version: MinVersion = None) -> Diagnosis:
    """Look for what makes nearest neighbours mislead. A healthy dataset has no findings."""
    snapshot = (await server.state(min_version)).snapshot(name)
    return await while_caller_waits(server, request, partial(findings_in, snapshot))
