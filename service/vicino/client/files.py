"""The client's operations that send a file, or write one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, get_args

from vicino.client.operations import Calls, operation, path_of
from vicino.client.transport import Call, Upload
from vicino.errors import InvalidError
from vicino.messages.predictions import Predicted, PredictionFormat
from vicino.messages.quality import Evaluation
from vicino.messages.tables import MEDIA_TYPES, ExportFormat, Imported

_File = str | PathLike[str]
_EXPORT_FORMATS: dict[str, ExportFormat] = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}


def _sending(
    path: str,
    file: _File,
    options: dict[str, Any],
    progress: Callable[[int], object] = int,
    download: IO[bytes] | None = None,
) -> Call:
    source = Path(file)
    if source.is_dir() or not source.exists():
        raise InvalidError(f"{source}: there is no such file")
    if (suffix := source.suffix.lower().removeprefix(".")) in MEDIA_TYPES and suffix != "csv":
        options["format"] = options.get("format") or suffix
    # Not even a read is repeated, since the file may be a pipe.
    upload = Upload(source, progress)
    return Call("POST", path, params=options, repeatable=False, slow=True, upload=upload, download=download)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is whole."""
    # If the folder is missing, the error then names the folder, and not a file that the caller has never heard of.
    path.parent.stat()
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as download:
            yield download
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class FileOperations:
    @operation
    def import_file(
        self, /, name: str, file: _File, *, progress: Callable[[int], object] = int, **options: Any
    ) -> Calls[Imported]:
        """Store a table or an array, all or nothing. `progress` is told the size of each piece that is sent."""
        return Imported.model_validate((yield _sending(path_of(name, "import"), file, options, progress)))

    @operation
    def export_file(self, name: str, file: _File, *, format: ExportFormat | None = None) -> Calls[None]:
        """Write every point, by default in the format of the file's ending. A failure leaves an old file as it was."""
        path = Path(file)
        if not (format := format or _EXPORT_FORMATS.get(path.suffix.lower())):
            raise InvalidError(f"{path}: expected a name ending in .parquet, .jsonl or .csv, or a format")
        with _replacing(path) as download:
            yield Call("GET", path_of(name, "export"), params={"format": format}, download=download)

    @operation
    def predict_file(self, /, name: str, file: _File, out: _File, **options: Any) -> Calls[Predicted]:
        """Write the file's rows to `out`, each with its prediction. A failure leaves an old file as it was."""
        path = Path(out)
        options["output"] = options.get("output") or _EXPORT_FORMATS.get(path.suffix.lower())
        if options["output"] not in get_args(PredictionFormat):
            raise InvalidError(f"{path}: expected a name ending in .csv or .jsonl, or one of those as the output")
        with _replacing(path) as download:
            return Predicted.model_validate(
                (yield _sending(path_of(name, "predict"), file, options, download=download))
            )

    @operation
    def evaluate_file(self, /, name: str, file: _File, **options: Any) -> Calls[Evaluation]:
        """Score the predictions for a file that holds the true labels or targets too."""
        return Evaluation.model_validate((yield _sending(path_of(name, "evaluate/file"), file, options)))
