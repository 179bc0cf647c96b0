"""LIBSVM and SVMlight files, read by scikit-learn: on each line a label or a target, and then `index:value` pairs."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from vicino.errors import UnreadableError, quoted
from vicino.files.formats.csr import CsrRows
from vicino.files.formats.text import encoding_of, lines_of
from vicino.files.source import Chunk, Column, Source, Upload, batched
from vicino.messages.tables import ImportOptions, ReadOptions

_START = re.compile(rb"\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?(,[0-9]+)*(\s+(qid|[0-9]+):[-+.0-9eE]+(\s|$)|\s*$)")
_EXPECTED = "one label or target, and then index:value pairs by rising index, up to 2147483647"
_Line = tuple[int, str]


def holds_libsvm(start: bytes, options: ReadOptions) -> bool:
    """Whether the first lines begin with a number and a pair, and no option takes the file for a table."""
    if options.model_dump(include={"text", "features", "categories", "delimiter", "header"}, exclude_defaults=True):
        return False
    contents = (line.partition(b"#")[0] for line in start.splitlines())
    lines = list(islice(filter(bytes.strip, contents), 20))
    # The last line may be cut short.
    return all(map(_START.match, lines[:-1] or lines)) and any(b":" in line for line in lines[:-1] or lines)


def _loaded(text: str) -> Any:
    # Imported here, since every file is tried for this format, and few need scikit-learn's 60 MB.
    from sklearn.datasets import load_svmlight_file

    # As zero-based, the indices stay as the file has them, whichever number it counts from.
    matrix, answers, groups = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, query_id=True)
    if not np.isfinite(answers).all() or len(answers) != text.count("\n"):
        raise ValueError
    return matrix, answers, groups


def _parsed(lines: list[_Line]) -> Any:
    """The matrix, each line's first number, and the `qid` of the lines that have one."""
    try:
        return _loaded("".join(f"{text}\n" for _, text in lines))
    except (ValueError, OverflowError):
        if len(lines) == 1:
            raise UnreadableError(f"line {lines[0][0]}: got {quoted(lines[0][1])}; expected {_EXPECTED}") from None
        # The library does not say which line is at fault.
        _parsed(lines[: len(lines) // 2])
        _parsed(lines[len(lines) // 2 :])
        raise


class LibsvmSource(Source):
    def __init__(self, upload: Upload) -> None:
        super().__init__(upload)
        self._encoding, self.rows = encoding_of(upload), 0
        is_whole, grouped = True, 0
        some_answers: set[float] = set()
        for _, answers, groups in self._runs():
            upload.checkpoint()
            self.rows, grouped = self.rows + len(answers), grouped + len(groups)
            is_whole = is_whole and bool(((answers == answers.round()) & (np.abs(answers) < 2**53)).all())
            some_answers = set(list(some_answers | set(answers.tolist()))[:3])
        if 0 < grouped < self.rows:
            raise UnreadableError(f"only {grouped} of the {self.rows} lines have a qid; expected all of them, or none")
        first = Column(0, "label", "integer", 0) if is_whole else Column(0, "target", "number", 0)
        self.columns = [first, *[Column(1, "qid", "integer", 0)] * bool(grouped)]
        self.columns.append(Column(len(self.columns), "sparse", "sparse", 0))
        options = upload.options
        is_open = isinstance(options, ImportOptions) and not (options.label or options.target)
        if is_whole and len(some_answers) > 2 and is_open:
            self.warnings.append("each line's first number was read as a label; if it is a quantity, give target=1")

    def _lines(self) -> Iterator[_Line]:
        numbered = islice(enumerate(lines_of(self.upload.file, self._encoding), 1), self.upload.options.skip, None)
        return ((number, text) for number, line in numbered if (text := line.partition("#")[0].strip()))

    def _runs(self) -> Iterator[Any]:
        return map(_parsed, batched(((line, len(line[1])) for line in self._lines()), 1))

    def _read(self) -> Iterator[Chunk]:
        first = self.columns[0]
        for matrix, answers, groups in self._runs():
            cells = answers.astype(np.int64) if first.type == "integer" else answers
            yield CsrRows(self, matrix, {first.name: cells.tolist(), "qid": groups.tolist()})

    def row_name(self, row: int) -> str:
        return f"line {next(islice(self._lines(), row, None))[0]}"
