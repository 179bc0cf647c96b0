"""`vicino recall`, `evaluate` and `diagnose`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from vicino.cli import reading
from vicino.cli.output import (
    URL,
    AsJson,
    Dataset,
    FilterJson,
    Url,
    given,
    listed,
    parsed_filter,
    say,
    show_json,
    show_table,
    warn,
)
from vicino.client import Client
from vicino.errors import InvalidError
from vicino.messages.quality import Diagnosis, Evaluation, Folds, RecallReport, Scoring, Speed, Task

_RESULTS_SHOWN = 20
Seed = Annotated[int, typer.Option(help="For the sampling.")]


def _speed(speed: Speed) -> list[str]:
    return [f"{speed.latency_ms.p50:.3f}", f"{speed.latency_ms.p99:.3f}", f"{speed.qps:,.0f}"]


def _show_recall(report: RecallReport) -> None:
    rows = [
        [
            result.strategy if result.exact else f"{result.strategy}, ef {result.ef_search}",
            f"{result.recall:.4f}",
            "{:.4f}-{:.4f}".format(*result.recall_ci),
            *_speed(result),
            f"{result.speedup:.1f}x",
        ]
        for result in report.results
    ]
    columns = ["search", "recall", "95% interval", "p50 ms", "p99 ms", "queries/s", "speed-up"]
    show_table(columns, [*rows, ["exact", "1", "", *_speed(report.exact), ""]])
    say(f"Recall at k = {report.k}, over {report.queries} {report.source} queries. {report.note or ''}".strip())


def recall(
    dataset: Dataset,
    k: Annotated[int, typer.Option("--k", "-k", help="How many neighbours count.")] = 10,
    ef_search: Annotated[
        list[str] | None, typer.Option("--effort", "--ef-search", help="The values to compare, such as 16,64,256.")
    ] = None,
    queries: Annotated[Path | None, typer.Option(help="A .npy file of queries that are not in the dataset.")] = None,
    sample: Annotated[int | None, typer.Option(help="How many live or stored queries to use otherwise.")] = None,
    conditions: FilterJson = None,
    seed: Seed = 0,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    try:
        vectors = np.lib.format.open_memmap(queries, "r") if queries else None
    except ValueError as error:
        raise InvalidError(f"--queries: expected a .npy file of numbers; {error}") from None
    options = given(ef_search=listed(ef_search, "--ef-search", int), sample=sample, filter=parsed_filter(conditions))
    with Client(url) as client:
        report = client.recall(dataset, vectors, k=k, seed=seed, **options)
    show_json(report) if as_json else _show_recall(report)


def _show_evaluation(evaluation: Evaluation) -> None:
    best, scoring, cv = evaluation.best, evaluation.scoring, evaluation.cv
    ranked = sorted(evaluation.results, key=lambda result: abs(result.score - best.score))
    rows = [[one.k, one.weights, one.metric, one.scaler, f"{one.score:.4f}", f"{one.std:.4f}"] for one in ranked]
    show_table(["k", "weights", "metric", "scaler", scoring, "spread"], rows[:_RESULTS_SHOWN])
    if len(rows) > _RESULTS_SHOWN:
        say(f"... and {len(rows) - _RESULTS_SHOWN} worse; --json has them all")
    if best.per_class:
        say("")
        figures = [[one.label, f"{one.precision:.3f}", f"{one.recall:.3f}", one.support] for one in best.per_class]
        show_table(["class", "precision", "recall", "predictions scored"], figures)
    method = f"{cv.folds} folds x {cv.repeats}" if isinstance(cv, Folds) else "leave-one-out"
    say("")
    say(f"Best: k = {best.k}, {best.weights}, {best.metric}, scaler {best.scaler}{' (applied)' * evaluation.applied}")
    say(f"{scoring} {best.score:.4f} against a baseline of {evaluation.baseline:.4f}")
    say(
        f"by {method} over {evaluation.points:,} points"
        if cv
        else f"on the test file, from {evaluation.points:,} points"
    )
    if best.mae is not None and best.rmse is not None:
        say(f"MAE {best.mae:.4g}, RMSE {best.rmse:.4g}")
    warn(evaluation.warnings)


def evaluate(
    dataset: Dataset,
    k: Annotated[list[str] | None, typer.Option("--k", "-k", help="The values to try, such as 1,5,15.")] = None,
    weights: Annotated[list[str] | None, typer.Option(help="Such as uniform,distance.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Such as euclidean,manhattan.")] = None,
    scaler: Annotated[list[str] | None, typer.Option(help="Such as none,standard.")] = None,
    p: Annotated[float | None, typer.Option(help="The exponent of minkowski.")] = None,
    task: Annotated[Task | None, typer.Option(help="By default classify when there are labels.")] = None,
    scoring: Annotated[Scoring | None, typer.Option(help="By default accuracy, or r2 to regress.")] = None,
    test: Annotated[
        Path | None, typer.Option(help="Score the rows of this file, in place of cross-validation.", metavar="FILE")
    ] = None,
    folds: Annotated[int, typer.Option(help="Of the cross-validation.")] = 5,
    repeats: Annotated[int, typer.Option(help="Of the cross-validation.")] = 1,
    loo: Annotated[bool, typer.Option("--loo", help="Leave one out, instead of folds.")] = False,
    sample: Annotated[int | None, typer.Option(help="Use at most this many points.")] = None,
    seed: Seed = 0,
    apply: Annotated[bool, typer.Option("--apply", help="Make the best combination the dataset's settings.")] = False,
    label: reading.Label = None,
    target: reading.Target = None,
    id: reading.Id = None,
    vector: reading.Vector = None,
    text: reading.Text = None,
    sparse: reading.Sparse = None,
    features: reading.Features = None,
    metadata: reading.Metadata = None,
    ignore: reading.Ignore = None,
    format: reading.Format = None,
    header: reading.Header = None,
    delimiter: reading.Delimiter = None,
    quote: reading.Quote = None,
    decimal: reading.Decimal = None,
    sheet: reading.Sheet = None,
    encoding: reading.Encoding = None,
    skip: reading.Skip = None,
    na: reading.Na = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    of_file = reading.among(locals())
    if of_file and not test:
        raise InvalidError(f"--{min(of_file)} tells how to read a file, so it needs --test")
    if test and (loo or (folds, repeats) != (5, 1)):
        raise InvalidError("--test takes the place of cross-validation, so leave out --folds, --repeats and --loo")
    names = {"weights": weights, "metric": metric, "scaler": scaler}
    grid = {axis: listed(values, f"--{axis}", str) for axis, values in names.items()}
    cv = "loo" if loo else {"folds": folds, "repeats": repeats, "seed": seed}
    options = given(k=listed(k, "--k", int), p=p, task=task, scoring=scoring, sample=sample, **grid)
    with Client(url) as client:
        if test:
            evaluation = client.evaluate_file(dataset, test, apply=apply, **options, **of_file)
        else:
            evaluation = client.evaluate(dataset, cv=cv, apply=apply, **options)
    show_json(evaluation) if as_json else _show_evaluation(evaluation)


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    for finding in diagnosis.findings:
        say(f"{finding.code}: {finding.message}")
        say(f"  Remedy: {finding.remedy}")
    if not diagnosis.findings:
        say(f"Nothing is wrong with these {diagnosis.points:,} points.")


def diagnose(dataset: Dataset, url: Url = URL, as_json: AsJson = False) -> None:
    with Client(url) as client:
        diagnosis = client.diagnose(dataset)
    show_json(diagnosis) if as_json else _show_diagnosis(diagnosis)
