"""What is learnt from a dataset's sparse rows: TF-IDF's vocabulary, and the components of `svd`."""

from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pybase64
import xxhash
from pydantic import BaseModel, BeforeValidator, PlainSerializer, SerializationInfo

from vicino import limits
from vicino.arrays import Array, Floats, positions_in
from vicino.sparse_rows import SparseRows
from vicino.spec import DatasetSettings

WITH_CONTENT = {"content": True}
"""The context in which JSON holds a fit's arrays too, for sending it to another process."""


def _written(content: Array | None, info: SerializationInfo[Any]) -> str | None:
    return pybase64.b64encode_as_string(content.data) if content is not None and info.context else None


def _read(content: Any) -> Any:
    return np.frombuffer(pybase64.b64decode(content), np.uint8) if isinstance(content, str) else content


class TermFit(BaseModel):
    """A vocabulary of `size` terms from `count` points, with each term's frequency and its `width` components.

    The arrays are too large for the JSON of a definition or a manifest, which holds their digest. They lie end to end
    in `content`, which the store keeps in a column of its own, and a cache folder in its first segment.
    """

    digest: str
    count: int
    size: int
    width: int
    content: Annotated[Any, BeforeValidator(_read), PlainSerializer(_written)] = None

    @classmethod
    def of(cls, count: int, terms: Array, frequencies: Array, components: Floats) -> Self:
        parts = (terms.astype("<u8"), frequencies.astype("<u4"), components.astype("<f4").ravel())
        content = np.concatenate([part.view(np.uint8) for part in parts])
        digest = xxhash.xxh3_128_hexdigest(content.data)
        return cls(digest=digest, count=count, size=len(terms), width=components.shape[1], content=content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TermFit) and (self.digest, self.count) == (other.digest, other.count)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Floats]:
        terms, frequencies, components = np.split(self.content, [8 * self.size, 12 * self.size])
        return terms.view("<u8"), frequencies.view("<u4"), components.view("<f4").reshape(self.size, self.width)

    def tfidf(self, rows: SparseRows) -> Floats:
        """Each pair's weight as `TfidfVectorizer` gives it, which is 0 for a term that the vocabulary lacks."""
        terms, frequencies, _ = self._arrays
        if not self.size:
            return np.zeros(len(rows.terms))
        columns = positions_in(terms, rows.terms)
        rarities = np.log((1 + self.count) / (1.0 + frequencies[columns])) + 1
        return rows.unit_values(rows.values * rarities * (columns >= 0))

    def matrix(self, rows: SparseRows, values: Floats) -> Any:
        """A SciPy matrix with a column for each term of the vocabulary."""
        # Imported here, since only `svd` needs it.
        from scipy.sparse import csr_array

        columns = positions_in(self._arrays[0], rows.terms)
        known = SparseRows(rows.bounds, columns, values).with_values(values * (columns >= 0))
        return csr_array((known.values, known.terms, known.bounds), shape=(len(rows), max(1, self.size)))

    def reduced(self, rows: SparseRows, values: Floats) -> Floats:
        """The rows as dense components. Only the components of their own terms are read."""
        matrix = self.matrix(rows, values)
        used, matrix.indices = np.unique(matrix.indices, return_inverse=True)
        if not len(used):
            return np.zeros((len(rows), self.width))
        narrow = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=(len(rows), len(used)))
        return np.asarray(narrow @ self._arrays[2][used].astype(np.float64))


def weights_of(rows: SparseRows, settings: DatasetSettings, fit: TermFit | None) -> Floats:
    """The value by which each pair is searched. BM25 weighs at query time, so its values stay counts."""
    return fit.tfidf(rows) if fit and settings.weighs_by_tfidf else rows.values.astype(np.float64, copy=False)


def _components(matrix: Any, width: int) -> Floats:
    """(terms, width). A matrix of too low a rank leaves the last components 0."""
    from sklearn.decomposition import TruncatedSVD

    components, rank = np.zeros((matrix.shape[1], width)), min(matrix.shape)
    if matrix.shape[1] == 1:
        components[0, 0] = 1
        return components
    # ARPACK's result does not depend on the order of the columns, but it cannot find every component of a matrix.
    svd = TruncatedSVD(min(width, rank), algorithm="arpack" if width < rank else "randomized", random_state=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        components[:, : min(width, rank)] = svd.fit(matrix).components_.T
    return components


def fit_terms(settings: DatasetSettings, rows: SparseRows) -> TermFit:
    terms, frequencies = np.unique(rows.terms, return_counts=True)
    width = settings.svd or 0
    if len(terms) * width > limits.MAX_SVD_VALUES:
        commonest = np.sort(np.argsort(-frequencies, kind="stable")[: limits.MAX_SVD_VALUES // width])
        terms, frequencies = terms[commonest], frequencies[commonest]
    fitted = TermFit.of(len(rows), terms, frequencies, np.empty((len(terms), 0)))
    if not width:
        return fitted
    matrix = fitted.matrix(rows, weights_of(rows, settings, fitted))
    return TermFit.of(len(rows), terms, frequencies, _components(matrix, width) if len(terms) else np.empty((0, width)))
