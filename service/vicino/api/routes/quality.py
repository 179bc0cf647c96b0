"""A dataset's recall, request figures, best settings and faults."""

from typing import Annotated

from fastapi import Body, Request

from vicino.api.routing import DatasetName, MinVersion, Routes, Server, require_write
from vicino.engine.waits import version_wanted
from vicino.messages.comparison import CompareRequest, Comparison
from vicino.messages.oddities import Duplicates, DuplicatesRequest, Outliers, OutliersRequest
from vicino.messages.quality import Diagnosis, EvaluateRequest, Evaluation, RecallReport, RecallRequest, Stats
from vicino.messages.tuning import TuneRequest, Tuning

routes = Routes("quality")


@routes.serves()
async def recall(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[RecallRequest, Body(default_factory=RecallRequest)],
    min_version: MinVersion = None,
) -> RecallReport:
    """Measure recall, latency and speed-up against exact search, for each `ef_search`."""
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.recall, name, body)


@routes.serves()
async def compare(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[CompareRequest, Body(default_factory=CompareRequest)],
    min_version: MinVersion = None,
) -> Comparison:
    """Build indexes on a sample, and measure each one's build time, memory, recall and speed. Nothing is changed."""
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.compare, name, body)


@routes.serves()
async def stats(server: Server, name: DatasetName, min_version: MinVersion = None) -> Stats:
    """Request counts and latencies over all workers since the server started, and the dataset's size."""
    return await server.read(min_version, server.engine.stats, name)


@routes.serves()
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
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.evaluate, name, body)


@routes.serves()
async def tune(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[TuneRequest, Body(default_factory=TuneRequest)],
    min_version: MinVersion = None,
) -> Tuning:
    """Learn the distance, k and the weighting from the labels or targets, and with `apply` adopt them if better."""
    if body.apply:
        require_write(request)
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.tune, name, body)


@routes.serves()
async def outliers(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[OutliersRequest, Body(default_factory=OutliersRequest)],
    min_version: MinVersion = None,
) -> Outliers:
    """List the stored points that are farthest from their neighbours, or score new ones in the same way."""
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.outliers, name, body)


@routes.serves()
async def duplicates(
    server: Server,
    name: DatasetName,
    request: Request,
    body: Annotated[DuplicatesRequest, Body(default_factory=DuplicatesRequest)],
    min_version: MinVersion = None,
) -> Duplicates:
    """Group the points that are equal, or within a radius of each other."""
    await server.catch_up(version_wanted(body, min_version))
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.duplicates, name, body)


@routes.serves()
async def diagnose(server: Server, name: DatasetName, request: Request, min_version: MinVersion = None) -> Diagnosis:
    """Look for what makes nearest neighbours mislead. A healthy dataset has no findings."""
    await server.catch_up(min_version)
    return await server.measurements.run_while_caller_waits(request.receive, server.engine.diagnose, name)
