"""Sparse vectors and texts, as they are written, to sparse rows."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from vicino import limits
from vicino.errors import InvalidError
from vicino.features.parse import Place
from vicino.kernels.terms import count_runs, ordered_pairs
from vicino.sparse_rows import SparseRows, Texts, bounds_of
from vicino.spec import DatasetSettings, TextSettings

SparseInputs = Sequence[str] | Sequence[Mapping[str, Any]] | SparseRows
"""Texts, or objects with `indices` and `values`. Rows come only from a caller in this process, and are checked too."""

_CHARACTER_NANOSECONDS, _PAIR_NANOSECONDS, _ROW_NANOSECONDS = 150, 150, 5_000
_ANALYZERS_MODULE = "sklearn.feature_extraction.text"


class _Analyzer(threading.local):
    """Each thread gets its own, since a stemmer may not be shared."""

    def __init__(self, ngram_range: tuple[int, int], language: str | None, stop_words: str | None) -> None:
        # Imported here, since a process that serves no text has no use for their 60 MB.
        from sklearn.feature_extraction.text import CountVectorizer
        from Stemmer import Stemmer

        options: dict[str, Any] = {"stop_words": stop_words}
        if language:
            # Stop words are listed whole, so they must go before the words are cut to their stems.
            words_of, stems_of = CountVectorizer(**options).build_analyzer(), Stemmer(language).stemWords
            options = {"tokenizer": lambda text: stems_of(words_of(text)), "token_pattern": None, "lowercase": False}
        self.terms_of: Callable[[str], list[str]] = CountVectorizer(ngram_range=ngram_range, **options).build_analyzer()


_analyzer = cache(_Analyzer)


def _counted(texts: Sequence[str], settings: TextSettings, place: Place, keep_texts: bool) -> SparseRows:
    """A term is held as a hash, so that a text can be encoded without a vocabulary, alike in every process."""
    for item, text in enumerate(texts):
        if len(text) > limits.MAX_DOCUMENT:
            raise InvalidError(f"{place(item)}: has {len(text)} characters; the limit is {limits.MAX_DOCUMENT}")
    terms_of = _analyzer(settings.ngram_range, settings.language, settings.stop_words).terms_of
    hashes = [sorted(map(xxh3_64_intdigest, map(str.encode, terms_of(text)))) for text in texts]
    lengths, terms = np.fromiter(map(len, hashes), np.int64), np.fromiter(chain.from_iterable(hashes), np.uint64)
    # A word takes three characters with the gap after it, so within the limit on a text a count fits 16 bits.
    return SparseRows(*count_runs(lengths, terms), Texts.of(texts) if keep_texts else None)


def _stacked(vectors: Sequence[Mapping[str, Any]], place: Place) -> SparseRows:
    for item, vector in enumerate(vectors):
        if len(vector["indices"]) != len(vector["values"]):
            raise InvalidError(
                f"{place(item)}: got {len(vector['indices'])} indices and {len(vector['values'])} values"
            )
    bounds = bounds_of([len(vector["indices"]) for vector in vectors])
    terms, values = (
        np.fromiter(chain.from_iterable(vector[field] for vector in vectors), dtype, int(bounds[-1]))
        for field, dtype in (("indices", np.int64), ("values", np.float64))
    )
    return SparseRows(bounds, terms, values)


def checked_rows(rows: SparseRows, place: Place) -> SparseRows:
    """In order of their terms and without zeros."""
    terms, values = np.ascontiguousarray(rows.terms, np.int64), np.ascontiguousarray(rows.values, np.float64)
    least, most = limits.MIN_DOT_MAGNITUDE, limits.MAX_MAGNITUDE
    *ordered, at = ordered_pairs(rows.bounds, terms, values, limits.MAX_TERMS, limits.MAX_TERM, least, most)
    if at < 0:
        return SparseRows(ordered[0], ordered[1], ordered[2])
    row, term, value = int(rows.owners[at]), terms[at], values[at]
    if at - rows.bounds[row] >= limits.MAX_TERMS:
        problem = f"has more than {limits.MAX_TERMS} values"
    elif not 0 <= term <= limits.MAX_TERM:
        problem = f"got the index {term}; expected 0 to {limits.MAX_TERM}"
    elif value and not least <= abs(value) <= most:
        problem = f"got {value} at the index {term}; expected 0, or a size from {least:g} to 3.4e38"
    else:
        problem = f"has the index {term} twice"
    raise InvalidError(f"{place(row)}: {problem}")


def takes_no(field: str, settings: DatasetSettings) -> str:
    remedy = f"give {settings.sparse_field}" if settings.sparse_field else f"create one with the setting {field}"
    return f"this dataset takes no {field}; {remedy}"


def encode_sparse(inputs: SparseInputs, settings: DatasetSettings, place: Place, keep_texts: bool = True) -> SparseRows:
    """The inputs are all texts or all vectors, and the dataset must take that kind."""
    listed: Any = inputs
    given = "text" if not isinstance(inputs, SparseRows) and inputs and isinstance(inputs[0], str) else "sparse"
    if len(inputs) and given != settings.sparse_field:
        raise InvalidError(f"{place(0)}: {takes_no(given, settings)}")
    if settings.text:
        return _counted(listed if len(inputs) else [], settings.text, place, keep_texts)
    return checked_rows(inputs if isinstance(inputs, SparseRows) else _stacked(listed, place), place)


def encoding_nanoseconds(inputs: Sequence[Any]) -> float:
    """What `encode_sparse` will take for texts or objects."""
    if inputs and isinstance(inputs[0], str):
        each = _CHARACTER_NANOSECONDS if _ANALYZERS_MODULE in sys.modules else 1e9
        return len(inputs) * _ROW_NANOSECONDS + (1 + sum(map(len, inputs))) * each
    return len(inputs) * _ROW_NANOSECONDS + sum(len(vector["values"]) for vector in inputs) * _PAIR_NANOSECONDS
