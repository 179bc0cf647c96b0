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


def _counted(texts: Sequence[str], settings: TextSettings, place: Place) -> SparseRows:
    """A term is held as a hash, so that a text can be encoded without a vocabulary, alike in every process."""
    for item, text in enumerate(texts):
        if len(text) > limits.MAX_DOCUMENT:
            raise InvalidError(f"{place(item)}: has {len(text)} characters; the limit is {limits.MAX_DOCUMENT}")
    terms_of = _analyzer(settings.ngram_range, settings.language, settings.stop_words).terms_of
    hashes = [sorted(map(xxh3_64_intdigest, map(str.encode, terms_of(text)))) for text in texts]
    bounds = bounds_of(list(map(len, hashes)))
    terms = np.fromiter(chain.from_iterable(hashes), np.uint64, int(bounds[-1]))
    begins_run = np.ones(len(terms) + 1, bool)
    begins_run[1:-1], begins_run[bounds] = terms[1:] != terms[:-1], True
    starts = begins_run.nonzero()[0]
    # A word takes three characters with the gap after it, so within the limit on a text a count fits 16 bits.
    counts = (starts[1:] - starts[:-1]).astype(np.uint16)
    return SparseRows(starts.searchsorted(bounds), terms[starts[:-1]], counts, Texts.of(texts))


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
    terms, values, owners = rows.terms, rows.values.astype(np.float64, copy=False), rows.owners

    def refuse(wrong: Any, problem: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            raise InvalidError(f"{place(int(owners[at]))}: {problem.format(index=terms[at], value=values[at])}")

    if len(terms) > limits.MAX_TERMS:
        refuse(np.diff(rows.bounds)[owners] > limits.MAX_TERMS, f"has more than {limits.MAX_TERMS} values")
    refuse((terms < 0) | (terms > limits.MAX_TERM), f"got the index {{index}}; expected 0 to {limits.MAX_TERM}")
    sizes = np.abs(values)
    refuse(
        ~(sizes <= limits.MAX_MAGNITUDE) | ((sizes < limits.MIN_DOT_MAGNITUDE) & (sizes > 0)),
        f"got {{value}} at the index {{index}}; expected 0, or a size from {limits.MIN_DOT_MAGNITUDE:g} to 3.4e38",
    )
    follows = owners[1:] == owners[:-1]
    if (follows & (terms[1:] <= terms[:-1])).any():
        order = np.lexsort((terms, owners))
        terms, values = terms[order], values[order]
        refuse(follows & (terms[1:] == terms[:-1]), "has the index {index} twice")
    return SparseRows(rows.bounds, terms.astype(np.uint64), values).with_values(values)


def takes_no(field: str, settings: DatasetSettings) -> str:
    remedy = f"give {settings.sparse_field}" if settings.sparse_field else f"create one with the setting {field}"
    return f"this dataset takes no {field}; {remedy}"


def encode_sparse(inputs: SparseInputs, settings: DatasetSettings, place: Place) -> SparseRows:
    """The inputs are all texts or all vectors, and the dataset must take that kind."""
    listed: Any = inputs
    given = "text" if not isinstance(inputs, SparseRows) and inputs and isinstance(inputs[0], str) else "sparse"
    if len(inputs) and given != settings.sparse_field:
        raise InvalidError(f"{place(0)}: {takes_no(given, settings)}")
    if settings.text:
        return _counted(listed if len(inputs) else [], settings.text, place)
    return checked_rows(inputs if isinstance(inputs, SparseRows) else _stacked(listed, place), place)


def encoding_nanoseconds(inputs: Sequence[Any]) -> float:
    """What `encode_sparse` will take for texts or objects."""
    if inputs and isinstance(inputs[0], str):
        each = _CHARACTER_NANOSECONDS if _ANALYZERS_MODULE in sys.modules else 1e9
        return len(inputs) * _ROW_NANOSECONDS + (1 + sum(map(len, inputs))) * each
    return len(inputs) * _ROW_NANOSECONDS + sum(len(vector["values"]) for vector in inputs) * _PAIR_NANOSECONDS
