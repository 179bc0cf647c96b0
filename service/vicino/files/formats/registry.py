"""Opening an uploaded file as the format that it is."""

import gzip
import pkgutil
import re
import zipfile
import zlib
from contextlib import suppress
from typing import IO

from vicino.errors import ContentTypeError, InvalidError, UnreadableError
from vicino.files.formats.libsvm import holds_libsvm
from vicino.files.formats.matrix import vecs_format
from vicino.files.formats.words import holds_word_vectors
from vicino.files.scratch import scratch_file
from vicino.files.source import Source, Upload
from vicino.messages.tables import MEDIA_TYPES, ImportFormat

# A reader's module is imported on first use, since its library may be large, or part of the extra `files`.
_READERS: dict[ImportFormat, str] = {
    "csv": "delimited:read_delimited",
    "tsv": "delimited:read_delimited",
    "excel": "excel:read_excel",
    "jsonl": "records:read_json_lines",
    "json": "records:read_json_array",
    "arff": "weka:read_arff",
    "glove": "words:read_word_vectors",
    "parquet": "arrow:ParquetSource",
    "feather": "arrow:FeatherSource",
    "npy": "matrix:read_npy",
    "fvecs": "matrix:read_vecs",
    "bvecs": "matrix:read_vecs",
    "hdf5": "hdf5:read_hdf5",
    "libsvm": "libsvm:LibsvmSource",
    "npz": "npz:NpzSource",
}
_SIGNATURES: dict[bytes, ImportFormat] = {
    rb"PAR1": "parquet",
    rb"ARROW1|\xff\xff\xff\xff": "feather",
    rb"\x93NUMPY": "npy",
    rb"\x89HDF": "hdf5",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"\s*\{": "jsonl",
    rb"\s*\[\s*[][{]": "json",
    rb"(?i)(\s*%[^\r\n]*+)*+\s*@relation\s": "arff",
}
_NOT_TABLES = {
    rb"\x80[\x04\x05]\x95": "a pickle, which is never loaded; save the table as Parquet, or the array as .npy",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b": "compressed, and not by one pass of gzip; unpack it first",
}
_START_BYTES = 1 << 18


def _start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(_START_BYTES)


def _expanded(upload: Upload) -> IO[bytes]:
    expanded = upload.resources.enter_context(scratch_file(upload.folder))
    upload.file.seek(0)
    try:
        with gzip.open(upload.file) as packed:
            while piece := packed.read(1 << 20):
                upload.checkpoint()
                upload.check_expanded(expanded.tell() + len(piece))
                expanded.write(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableError(f"the body is not a sound gzip file: {error}") from None
    return expanded


def _holds_arrays(file: IO[bytes]) -> bool:
    """An .npz file is a ZIP archive, as a workbook is."""
    with suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError), zipfile.ZipFile(file) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
    return False


def _format_of(upload: Upload, media_type: str) -> ImportFormat:
    # Without its byte-order mark and zero bytes, the start of a text is the same in UTF-8 and UTF-16.
    start = re.sub(rb"^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\0", b"", raw := _start_of(upload.file))
    if not raw.removeprefix(b"\xef\xbb\xbf").strip() and len(raw) < _START_BYTES:
        raise InvalidError("the file is empty; send its content as the request's body")
    if known := upload.options.format or vecs_format(upload.file):
        return known
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, raw):
            raise ContentTypeError(f"the file is {what}")
    signed = (kind for signature, kind in _SIGNATURES.items() if re.match(signature, start))
    declared = (kind for kind, known in MEDIA_TYPES.items() if known == media_type)
    if raw.startswith(b"PK") and _holds_arrays(upload.file):
        return "npz"
    if holds_libsvm(start, upload.options):
        return "libsvm"
    if holds_word_vectors(start, upload.options):
        return "glove"
    return next(signed, None) or next(declared, "csv")


def open_source(upload: Upload, media_type: str = "") -> Source:
    """Surveys the whole file, and settles `upload.options.format`. The source lasts as long as `upload.resources`."""
    if _start_of(upload.file).startswith(b"\x1f\x8b"):
        upload.file = _expanded(upload)
    kind = _format_of(upload, media_type)
    upload.options = upload.options.model_copy(update={"format": kind})
    try:
        reader = pkgutil.resolve_name(f"{__package__}.{_READERS[kind]}")
    except ModuleNotFoundError as error:
        raise ContentTypeError(
            f"the format {kind} needs {error.name}, which the server lacks; in its checkout, run pip install '.[files]'"
        ) from None
    upload.file.seek(0)
    source: Source = reader(upload)
    if not source.rows or not source.columns:
        hint = "; if its one line is data, give header=false" if source.has_untyped_cells else ""
        raise InvalidError(f"the file has no rows of data{hint}")
    return source
