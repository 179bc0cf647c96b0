"""`python -m loadtest.load`: aim a load at your own server and data."""

import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import httpx
import orjson
import typer

from loadtest.generator import MAX_CONNECTIONS, Outcome, Pace, Traffic, generate
from loadtest.served import served_recall
from loadtest.servers import call
from loadtest.traffic import KINDS
from loadtest.workload import Body, Workload, WorkloadError, read_queries

_JUDGED_QUERIES = 2_000
_BUSY_CLIENT_SHARE = 0.85


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"got {value}; expected a finite number above 0")
    return value


def _weights(mix: str) -> dict[str, float]:
    weights = {}
    for part in mix.split(","):
        name, _, weight = part.strip().partition("=")
        try:
            weights[name] = float(weight or 1)
        except ValueError:
            weights[name] = math.nan
        if name not in KINDS or not 0 < weights[name] < math.inf:
            wanted = f"KIND or KIND=WEIGHT, with a weight above 0 and a kind among {', '.join(KINDS)}"
            raise typer.BadParameter(f"got {part!r}; expected {wanted}", param_hint="--mix")
    return weights


def _json_object(text: str) -> Body:
    try:
        return {**orjson.loads(text)}
    except (ValueError, TypeError):
        raise typer.BadParameter(f"got {text!r}; expected a JSON object", param_hint="--options") from None


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM end the run in good order, so that no write lands after the clean-up."""
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _run(workload: Workload, weights: dict[str, float], pace: Pace) -> Outcome:
    mix, writes = [], any(KINDS[name].writes for name in weights)
    for name, weight in weights.items():
        route, bodies = KINDS[name].requests(workload)
        mix.append(Traffic(name, f"{workload.path}/{route}", bodies, weight))
        if not KINDS[name].writes:
            # A query that the server refuses is better told once than counted for the whole run.
            call(workload.http, "POST", mix[-1].path, bodies[0])
    with _stopped_by_signals() as stop:
        if writes:
            # This deletes nothing yet, and shows that the key may clean up.
            workload.delete_scratch()
            remedy = f"POST {orjson.dumps(workload.scratch_filter).decode()} to {workload.path}/points/delete"
            print(f"Writing scratch points. If this run cannot delete them, {remedy}", file=sys.stderr, flush=True)
        try:
            return generate(workload.http, mix, pace, max(1, _JUDGED_QUERIES // workload.batch), stop)
        finally:
            if writes:
                try:
                    print(f"Deleted {workload.delete_scratch():,} scratch points", file=sys.stderr)
                except httpx.HTTPError as error:
                    print(f"The scratch points were not deleted: {error}", file=sys.stderr)


def _report(workload: Workload, outcome: Outcome) -> dict[str, Any]:
    kinds, notes = {}, []
    for tally in outcome.tallies:
        name, latency, recall = tally.traffic.name, tally.latency_ms, None
        try:
            recall = served_recall(workload.http, tally, workload.is_scratch)
        except httpx.HTTPError as error:
            notes.append(f"{name}: recall was not measured: {error}")
        kinds[name] = {
            "answered": tally.answered,
            "per_second": tally.answered / outcome.seconds,
            "latency_ms": latency and latency.model_dump(),
            "errors": dict(tally.errors),
            "unsent": tally.unsent,
            "recall": recall,
        }
        notes += [f"{name}: {tally.errors[kind]:,} x {kind}: {text}" for kind, text in tally.first_errors.items()]
        if tally.unsent:
            notes.append(f"{name}: the rate was not kept; {tally.unsent:,} requests were still due at the end")
    if workload.given_queries is None and any(kind["recall"] is not None for kind in kinds.values()):
        notes.append("stored points are easier to find than new queries; give --queries for a true recall")
    if outcome.cpu_share > _BUSY_CLIENT_SHARE:
        notes.append("the generator was nearly always busy, so the server may be faster than this")
    return {"seconds": outcome.seconds, "client_cpu_share": outcome.cpu_share, "traffic": kinds, "notes": notes}


def _as_text(report: dict[str, Any]) -> str:
    rows = [["traffic", "answered", "a second", "p50 ms", "p95 ms", "p99 ms", "errors", "recall"]]
    for name, kind in report["traffic"].items():
        times = [f"{ms:.2f}" for ms in kind["latency_ms"].values()] if kind["latency_ms"] else ["-"] * 3
        counts = [f"{kind['answered']:,}", f"{kind['per_second']:,.0f}"]
        recall = "-" if kind["recall"] is None else f"{kind['recall']:.4f}"
        rows.append([name, *counts, *times, f"{sum(kind['errors'].values()):,}", recall])
    lines = [f"{name:<10}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows]
    lines.append(f"{report['seconds']:.1f} seconds; the generator used {report['client_cpu_share']:.0%} of a core")
    return "\n".join(lines + [f"note: {note}" for note in report["notes"]])


def main(
    dataset: Annotated[str, typer.Argument(help="A dataset or an alias.")],
    url: Annotated[str, typer.Option(envvar="VICINO_URL", help="The server.")] = "http://127.0.0.1:8000",
    key: Annotated[str | None, typer.Option(envvar="VICINO_API_KEY", help="Its API key.")] = None,
    mix: Annotated[str, typer.Option(help=f"Such as neighbors=9,upsert=1; of {', '.join(KINDS)}.")] = "neighbors",
    queries: Annotated[Path | None, typer.Option(help="Vectors in a .npy file, or a request on each line.")] = None,
    sample: Annotated[int, typer.Option(min=1, max=100_000, help="Stored points to make traffic from.")] = 1_000,
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="Neighbours a query.")] = 10,
    options: Annotated[str, typer.Option(help='JSON for every query, such as {"ef_search": 32}.')] = "{}",
    batch: Annotated[int, typer.Option(min=1, max=10_000, help="Queries or points a request.")] = 1,
    base64: Annotated[bool, typer.Option("--base64", help="Send vectors as base64 of float32.")] = False,
    rate: Annotated[float | None, typer.Option(callback=_positive, help="Requests a second, in all.")] = None,
    connections: Annotated[int, typer.Option(min=1, help="With --rate, for each kind of traffic.")] = Pace.connections,
    seconds: Annotated[float, typer.Option(callback=_positive, help="Stop after this long.")] = Pace.seconds,
    requests: Annotated[int, typer.Option(min=1, help="Stop after this many.")] = Pace.requests,
    timeout: Annotated[float, typer.Option(callback=_positive, help="Seconds to wait for a reply.")] = Pace.timeout,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Load a server, in a closed loop or at a fixed --rate. The exit status is 1 if a request failed or fell behind."""
    weights, query_options = _weights(mix), {"k": k} | _json_object(options)
    if (opened := connections * (len(weights) if rate else 1)) > MAX_CONNECTIONS:
        raise typer.BadParameter(f"{opened} in all; expected up to {MAX_CONNECTIONS}", param_hint="--connections")
    if key and not (key.isascii() and key.isprintable()):
        raise typer.BadParameter("expected printable ASCII", param_hint="--key")
    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        # No proxy, since the load itself goes straight to the server.
        with httpx.Client(base_url=url, headers=headers, timeout=max(timeout, 120), trust_env=False) as http:
            workload = Workload(
                http, dataset, read_queries(queries) if queries else None, query_options, sample, batch, base64
            )
            outcome = _run(workload, weights, Pace(seconds, requests, rate, connections, timeout))
            report = _report(workload, outcome)
    except (httpx.TransportError, httpx.InvalidURL, OSError) as error:
        raise SystemExit(f"cannot reach {url}: {error}") from None
    except orjson.JSONDecodeError:
        raise SystemExit(f"{url} does not answer in JSON; is it a Vicino server?") from None
    except (httpx.HTTPStatusError, WorkloadError) as error:
        raise SystemExit(str(error)) from None
    print(orjson.dumps(report).decode() if as_json else _as_text(report))
    raise typer.Exit(any(tally.errors or tally.unsent for tally in outcome.tallies))


if __name__ == "__main__":
    typer.run(main)
