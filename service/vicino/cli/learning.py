"""`vicino tune` and `predict`."""

from pathlib import Path
from typing import Annotated

import typer

from vicino.cli import reading
from vicino.cli.output import URL, AsJson, Dataset, Url, given, say, show_json, show_table, warn
from vicino.client import Client
from vicino.messages.predictions import PredictionFormat, PredictOptions
from vicino.messages.quality import Scoring, Task
from vicino.messages.tuning import Tuning
from vicino.messages.validation import parse_body
from vicino.spec import Weights

commands = typer.Typer()
_FEATURES_SHOWN = 20
TaskOption = Annotated[Task | None, typer.Option(help="By default classify when there are labels.")]


def _show_tuning(tuning: Tuning) -> None:
    shares = [[name, f"{share:.1%}" if share else "off"] for name, share in tuning.importances.items()]
    show_table(["feature", "importance"], shares[:_FEATURES_SHOWN])
    if len(shares) > _FEATURES_SHOWN:
        say(f"... and {len(shares) - _FEATURES_SHOWN} that matter less; --json has them all")
    say("")
    for moment, result in (("Before", tuning.before), ("After", tuning.after)):
        say(f"{moment + ':':7} {tuning.scoring} {result.score:.4f} with k = {result.k}, {result.weights}")
    say(f"on {tuning.held_out:,} held-out points, against a baseline of {tuning.baseline:.4f}; {tuning.seconds:.1f} s")
    say("Applied." if tuning.applied else "Nothing was changed" + ("; --apply adopts this." if tuning.better else "."))
    warn(tuning.warnings)


@commands.command()
def tune(
    dataset: Dataset,
    apply: Annotated[bool, typer.Option("--apply", help="Adopt the result, if it is better.")] = False,
    task: TaskOption = None,
    scoring: Annotated[Scoring | None, typer.Option(help="By default accuracy, or r2 to regress.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The most time to take; 30 by default.")] = None,
    undo: Annotated[
        Path | None, typer.Option(help="Take a tuning back, from the reply that --json printed.", metavar="FILE")
    ] = None,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    """Learn the distance, k and the weighting from the labels or targets."""
    with Client(url) as client:
        if undo:
            client.change(dataset, **parse_body(Tuning, undo.read_bytes()).undo)
            say(f"{dataset} has the settings from before that tuning.")
            return
        tuning = client.tune(dataset, apply=apply, **given(task=task, scoring=scoring, seconds=seconds))
    show_json(tuning) if as_json else _show_tuning(tuning)


@commands.command()
def predict(
    dataset: Dataset,
    file: Annotated[Path, typer.Argument(help="With a column for each feature, in any --format.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The file to write, ending in .csv or .jsonl.", show_default=False)],
    coverage: Annotated[
        float | None, typer.Option(help="Add a set of labels or an interval that is right this often, such as 0.9.")
    ] = None,
    task: TaskOption = None,
    k: Annotated[int | None, typer.Option("--k", "-k", help="By default the dataset's own.")] = None,
    weights: Annotated[Weights | None, typer.Option(help="By default the dataset's own.")] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Search exactly, whatever the index.")] = False,
    output: Annotated[PredictionFormat | None, typer.Option(help="By default from the ending of --out.")] = None,
    label: reading.Label = None,
    target: reading.Target = None,
    id: reading.Id = None,
    vector: reading.Vector = None,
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
    """Write a file's rows out again, each with its prediction."""
    options = reading.among(locals(), PredictOptions)
    with Client(url) as client:
        predicted = client.predict_file(dataset, file, out, **options)
    if as_json:
        show_json(predicted)
    else:
        say(f"Wrote {predicted.rows:,} predictions to {out}.")
        warn(predicted.warnings)
