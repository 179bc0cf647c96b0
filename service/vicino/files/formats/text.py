"""A file's bytes as lines of text."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from vicino.errors import InvalidError, UnreadableError, quoted
from vicino.files.scratch import path_of
from vicino.files.source import Upload

_SAMPLE_BYTES = 1 << 20
MAX_LINE_CHARACTERS = 4 << 20
_EXPECTED = ["utf_8", "utf_16", "cp1252"]
_REMEDY = "name the file's encoding, as in encoding=cp1252"
DUCKDB_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "memory_limit": "1GB",
    "temp_directory": "",
    "threads": 1,
}


def encoding_of(upload: Upload) -> str:
    if upload.options.encoding:
        return upload.options.encoding
    upload.file.seek(0)
    sample = upload.file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        # An even offset beside a line feed splits no character in any of the encodings.
        sample = sample[: (sample.rfind(b"\n") + 1) & ~1 or None]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_EXPECTED, threshold=10, preemptive_behaviour=False)
    # The library's own ranking can put Windows-1252 ahead of sound UTF-8.
    fitting = {name for match in matches for name in match.could_be_from_charset}
    encoding = next((name for name in _EXPECTED if name in fitting), None)
    if encoding is None:
        raise UnreadableError(f"the file is not text in UTF-8, UTF-16 or Windows-1252; {_REMEDY}, or its format")
    if encoding == "cp1252":
        upload.warnings.append("the text was read as Windows-1252; if its letters look wrong, give the option encoding")
    return encoding


def lines_of(file: IO[bytes], encoding: str, split_long: bool = False) -> Iterator[str]:
    """Each keeps its own line end. A line that is too long is refused, or with `split_long` comes in pieces."""
    try:
        # Bytes that do not decode become lone surrogates, so that their line is known.
        text = Path(path_of(file)).open(encoding=encoding, errors="surrogateescape", newline="")  # noqa: SIM115
    except (LookupError, ValueError):
        raise InvalidError(f"encoding: got {quoted(encoding)}; expected a name such as utf-8 or cp1252") from None
    number = 1
    with text:
        try:
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS and not split_long:
                    raise InvalidError(f"line {number}: is longer than {MAX_LINE_CHARACTERS} characters")
                if number == 1 and "\0" in line[:2]:
                    raise UnreadableError("line 1: holds zero bytes; give encoding=utf-16-le, or the file's format")
                if not line.isascii():
                    line.encode()
                    line = line.removeprefix("\ufeff")
                yield line
                number += 1
        except UnicodeError:
            raise UnreadableError(f"line {number}: is not {encoding.replace('_', '-')} text; {_REMEDY}") from None
