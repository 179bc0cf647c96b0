"""Weka's ARFF files, dense or sparse, read by liac-arff."""

import re
from collections.abc import Iterator

import arff

from vicino.errors import UnreadableError, quoted
from vicino.files.formats.records import Entry, RecordSource
from vicino.files.formats.text import encoding_of, lines_of
from vicino.files.source import Source, Upload
from vicino.json_values import json_value

_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(integer|date)\b""")
# The library knows no dates, and cuts the fraction off an `integer`, which to Weka is any number.
_READ_AS = {"integer": "numeric", "date": "string"}


def read_arff(upload: Upload) -> Source:
    encoding = encoding_of(upload)

    def entries() -> Iterator[Entry]:
        number, line = 0, ""

        def lines() -> Iterator[str]:
            nonlocal number, line
            for line in lines_of(upload.file, encoding):
                number += 1
                if found := _ATTRIBUTE.match(line):
                    yield f"@attribute {found[1]} {_READ_AS[found[2].lower()]}"
                else:
                    yield re.sub(r"^\s*(@\w+)\s+", r"\1 ", line).strip()

        try:
            table = arff.load(lines(), return_type=arff.DENSE_GEN)
            names = [name for name, _ in table["attributes"]]
            for row in table["data"]:
                yield Entry(f"line {number}", len(line), dict(zip(names, json_value(row), strict=True)))
        except (arff.ArffException, ValueError) as error:
            raise UnreadableError(
                f"line {number}: got {quoted(line.strip())}, which is not sound ARFF here ({type(error).__name__})"
            ) from None

    return RecordSource(upload, entries)
