"""A dataset's recall and its request figures."""

from functools import partial
from typing import Annotated

from fastapi import Body, Request

from vicino.api.routing import DATASET, DatasetName, MinVersion, Server, latest, router, while_caller_waits
from vicino.messages.quality import RecallReport, RecallRequest, Stats
from vicino.quality.recall import measure_recall
from vicino.quality.stats import stats_of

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
    view = (await server.state(latest(min_version, body.min_version))).view(name)
    return await while_caller_waits(server, request, partial(measure_recall, view, body))


@routes.get(f"{DATASET}/stats")
async def stats(server: Server, name: DatasetName, min_version: MinVersion = None) -> Stats:
    """Request counts and latencies over all workers since the server started, and the dataset's size."""
    return await server.reads.run(stats_of, server.catalog, (await server.state(min_version)).view(name))
