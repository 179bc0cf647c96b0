"""Word vectors as GloVe writes them: a word and its numbers on each line. word2vec and fastText put a count first."""

import re
from collections.abc import Iterator

from vicino.errors import InvalidError, quoted
from vicino.files.formats.records import Entry, RecordSource
from vicino.files.formats.text import encoding_of, lines_of
from vicino.files.source import Source, Upload
from vicino.messages.tables import ReadOptions

_COUNTS = re.compile(r"\s*([0-9]{1,18}) ([0-9]{1,18})\s*")
_LINE = re.compile(r"([^ \t]+)( -?[0-9][-+.0-9e]*+){2,} *")
_NUMBER = re.compile(r"[-+]?[0-9.][-+.0-9e]*")


def holds_word_vectors(start: bytes, options: ReadOptions) -> bool:
    """Whether each line has a word of its own and then fractions, and no option takes the file for a table."""
    if options.model_dump(
        include={"label", "target", "text", "features", "categories", "delimiter", "header"}, exclude_defaults=True
    ):
        return False
    lines = [line.decode("latin-1") for line in start.splitlines()[:20] if line.strip()]
    lines = lines[1:] if lines and _COUNTS.fullmatch(lines[0]) else lines
    words = {found[1] for line in lines if (found := _LINE.fullmatch(line)) and "." in found[2]}
    return len(words) == len(lines) and not all(map(_NUMBER.fullmatch, words))


def read_word_vectors(upload: Upload) -> Source:
    encoding = encoding_of(upload)
    counts = _COUNTS.fullmatch(next(lines_of(upload.file, encoding)))

    def entries() -> Iterator[Entry]:
        dim = int(counts[2]) if counts else 0
        for number, line in enumerate(lines_of(upload.file, encoding), 1):
            if not (text := line.strip(" \r\n")) or (counts and number == 1):
                continue
            dim = dim or text.count(" ")
            # A few of GloVe's words hold spaces. One that ends in a number is rather a line with too many.
            word, *numbers = text.rsplit(" ", dim)
            try:
                vector = list(map(float, numbers))
            except ValueError:
                vector = []
            if len(vector) != dim or re.search(r" -?[0-9]+\.[0-9]+$", word):
                raise InvalidError(f"line {number}: got {quoted(text)}; expected a word and {dim} numbers")
            yield Entry(f"line {number}", len(text), {"id": word, "vector": vector})

    source = RecordSource(upload, entries)
    if counts and int(counts[1]) != source.rows:
        upload.warnings.append(f"line 1 announces {counts[1]} words, and the file has {source.rows}")
    return source
