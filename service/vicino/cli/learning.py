"""`vicino tune` and `predict`."""

from pathlib import Path
from typing import Annotated

import typer

from vicino.cli import reading
from vicino.cli.output import URL, AsJson, Dataset, Url, given, say, show_json, show_table, warn
from vicino.client import Client
from vicino.errors import InvalidError, VicinoError
from vicino.messages.predictions import PredictionFormat, PredictOptions
from vicino.messages.quality import Scoring, Task
from vicino.messages.tuning import Tuning
from vicino.messages.validation import parse_body
from vicino.spec import Defaults, Weights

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
    if tuning.applied:
        say("Applied; --reset goes back to plain neighbours.")
    else:
        say("Nothing was changed" + ("; --apply adopts this." if tuning.better else "."))
    warn(tuning.warnings)


def _saved_tuning(file: Path) -> Tuning:
    try:
        return parse_body(Tuning, file.read_bytes())
    except VicinoError as error:
        raise InvalidError(f"--undo: {file} is not what tune --json prints; {error.detail}") from None


def tune(
    dataset: Dataset,
    apply: Annotated[bool, typer.Option("--apply", help="Adopt the result, if it is better.")] = False,
    task: TaskOption = None,
    scoring: Annotated[Scoring | None, typer.Option(help="By default accuracy, or r2 to regress.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The most time to take; 30 by default.")] = None,
    undo: Annotated[
        Path | None, typer.Option(help="Take a tuning back, from the reply that --json printed.", metavar="FILE")
    ] = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget all feature weights and projections, and the choice of k.")
    ] = False,
    url: Url = URL,
    as_json: AsJson = False,
) -> None:
    options = given(apply=apply or None, task=task, scoring=scoring, seconds=seconds)
    if sum(map(bool, (undo, reset, options))) > 1:
        raise InvalidError(f"--{'undo' if undo else 'reset'} learns nothing, so it goes with no other option of tune")
    with Client(url) as client:
        if reset:
            client.change(dataset, feature_weights=None, projections=None, tuned=None, defaults=Defaults().model_dump())
            say(f"Every feature of {dataset} has the same weight again, and k is {Defaults().k}.")
            return
        if undo:
            client.change(dataset, **_saved_tuning(undo).undo)
            say(f"{dataset} has the settings from before that tuning.")
            return
        tuning = client.tune(dataset, **options)
    show_json(tuning) if as_json else _show_tuning(tuning)


def predict(
    dataset: Dataset,
    file: Annotated[
        Path, typer.Argument(help="With the features, texts or vectors, in any --format.", show_default=False)
    ],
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
    options = reading.among(locals(), PredictOptions)
    with Client(url) as client:
        predicted = client.predict_file(dataset, file, out, **options)
    if as_json:
        show_json(predicted)
    else:
        say(f"Wrote {predicted.rows:,} predictions to {out}.")
        warn(predicted.warnings)
