"""Opening an uploaded file as the format that it is."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO

from vicino.errors import ContentTypeError, InvalidError
from vicino.files.source import Checkpoint, Source
from vicino.messages.tables import MEDIA_TYPES, ImportFormat, ImportOptions

_SIGNATURES: dict[bytes, ImportFormat] = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"{": "jsonl"}
_NOT_TABLES = {
    b"PK\x03\x04": "a zip archive, as .xlsx and .npz files are; save the sheet as CSV, or the array as .npy",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x80\x04\x95": "a pickle, which is never loaded; save the table as Parquet, or the array as .npy",
    b"\x80\x05\x95": "a pickle, which is never loaded; save the table as Parquet, or the array as .npy",
    b"[{": "a JSON array; write one object on each line, as JSON Lines has them",
}


def format_of(file: IO[bytes], given: ImportFormat | None, media_type: str) -> ImportFormat:
    file.seek(0)
    start = b"".join(file.read(256).removeprefix(b"\xef\xbb\xbf").split())
    file.seek(0)
    if not start and len(file.read(256)) < 256:
        raise InvalidError("the file is empty; send its content as the request's body")
    file.seek(0)
    for signature, what in _NOT_TABLES.items():
        if start.startswith(signature):
            raise ContentTypeError(f"the file is {what}")
    signed = (kind for signature, kind in _SIGNATURES.items() if start.startswith(signature))
    declared = (kind for kind, known in MEDIA_TYPES.items() if known == media_type)
    return given or next(signed, None) or next(declared, "csv")


def open_source(
    file: IO[bytes], options: ImportOptions, folder: Path, resources: ExitStack, checkpoint: Checkpoint
) -> Source:
    """Surveys the whole file. The source can be read until `resources` is closed."""
    if options.format == "npy":
        from vicino.files.formats.npy import NpySource

        return NpySource(file, checkpoint)
    if options.format == "parquet":
        from vicino.files.formats.parquet import ParquetSource

        return ParquetSource(file, checkpoint)
    if options.format == "jsonl":
        from vicino.files.formats.jsonl import JsonLinesSource

        return JsonLinesSource(file, options.encoding, checkpoint)
    from vicino.files.formats.delimited import DelimitedSource

    return DelimitedSource(file, options, folder, resources, checkpoint)
