"""`python -m loadtest.benchmark`: run the sections, and keep their raw figures for `python -m loadtest.report`."""

import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_info

from loadtest import sets
from loadtest.benchmark.bench import Bench
from loadtest.benchmark.results import Record, Result, results_folder
from loadtest.benchmark.sections import SECTIONS
from loadtest.targets import show

# These would hold a peer's BLAS to an older CPU's kernels, or its build to fewer cores.
_HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"}


def _tell_peers_the_cpu() -> None:
    """FAISS bundles an old OpenBLAS, which takes a CPU that it does not know for one without AVX. NumPy's knows."""
    for library in threadpool_info():
        if library["internal_api"] == "openblas" and "numpy" in library["filepath"]:
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]


def _chosen(names: str, known: Collection[str], option: str) -> list[str]:
    wanted = set(names.split(","))
    if unknown := wanted - set(known):
        raise typer.BadParameter(f"got {min(unknown)!r}; expected some of {','.join(known)}", param_hint=option)
    return [name for name in known if name in wanted]


def _run_section(name: str, bench: Bench, folder: Path) -> None:
    print(f"\n== {name}", flush=True)
    started, bench.notes = time.perf_counter(), []
    result = SECTIONS[name].run(bench)
    record = Record[Result](result=result, scale=bench.scale, notes=bench.notes)
    (folder / f"{name}.json").write_text(record.model_dump_json(indent=1, serialize_as_any=True))
    print(*(table.markdown() for table in result.tables()), *(f"note: {note}" for note in bench.notes), sep="\n")
    show(result.targets())
    print(f"({time.perf_counter() - started:.0f} seconds)", flush=True)


def main(
    only: Annotated[str, typer.Option(help="The sections to run.")] = ",".join(SECTIONS),
    set_names: Annotated[str, typer.Option("--sets", help="For walk, exact and ingest.")] = ",".join(sets.NAMES),
    scale: Annotated[float, typer.Option(min=0.0001, max=1, help="The share of each set to use.")] = 1.0,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="Of one timed run over HTTP.")] = 2.0,
    rounds: Annotated[int, typer.Option(min=1, max=99, help="Turns of each contender.")] = 3,
    peers: Annotated[bool, typer.Option(help="Run FAISS, SymphonyQG and Chroma where installed.")] = True,
    fresh: Annotated[bool, typer.Option("--fresh", help="Build and time the peers' indexes anew.")] = False,
    reuse: Annotated[bool, typer.Option("--reuse", help="In walk, keep Vicino's graphs from the last run.")] = False,
    results: Annotated[Path | None, typer.Option(help="A folder for the raw figures.", show_default="cached")] = None,
) -> None:
    """Measure Vicino and its peers. The exit status is 1 if a section could not be measured."""
    names, folder, failed = _chosen(only, SECTIONS, "--only"), results or results_folder(scale), []
    bench = Bench(scale, seconds, rounds, _chosen(set_names, sets.NAMES, "--sets"), peers, reuse)
    folder.mkdir(parents=True, exist_ok=True)
    if fresh:
        shutil.rmtree(sets.cache_folder("peers"))
    with bench.servers:
        for name in names:
            try:
                _run_section(name, bench, folder)
            except Exception:
                traceback.print_exc()
                failed.append(name)
                bench.stop_servers()
    print(f"\nThe raw figures are in {folder}")
    if failed:
        raise SystemExit(f"not measured: {', '.join(failed)}")


if __name__ == "__main__":
    if _HANDICAPS & os.environ.keys():
        # The libraries read these as they load, which has already happened.
        os.execve(sys.executable, sys.orig_argv, {name: os.environ[name] for name in os.environ.keys() - _HANDICAPS})
    _tell_peers_the_cpu()
    # Being told to end must stop the servers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    typer.run(main)
