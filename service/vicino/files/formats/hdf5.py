"""One matrix of an HDF5 file, as ann-benchmarks publishes them, read by h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from vicino.errors import InvalidError, UnreadableError, quoted, unknown_name
from vicino.files.formats.matrix import MatrixSource
from vicino.files.source import Source, Upload
from vicino.spec import DatasetSettings, Metric

_METRICS: dict[str, Metric] = {"euclidean": "euclidean", "angular": "cosine", "dot": "dot"}


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise UnreadableError(f"the body is not a sound HDF5 file: {str(error)[:200]}") from None


def read_hdf5(upload: Upload) -> Source:
    with _readable():
        file = upload.resources.enter_context(h5py.File(upload.file, "r"))
        # The visit follows no links, so it cannot lead to another file on the server.
        arrays: dict[str, Any] = {}
        file.visititems(lambda name, item: arrays.update({name: item} if isinstance(item, h5py.Dataset) else {}))
        name = upload.options.sheet or (next(iter(arrays)) if len(arrays) == 1 else "train")
        if name not in arrays:
            raise InvalidError(f"sheet: {unknown_name(name, list(arrays), 'array')}")
        array, distance = arrays[name], str(file.attrs.get("distance", ""))
        if array.is_virtual or array.external:
            raise InvalidError(f"the array {quoted(name)} keeps its values in other files; save it whole")
        upload.check_expanded(array.nbytes)
        source = MatrixSource(upload, array.shape or (), array.dtype, _readable()(lambda rows: array[rows]))
    if distance in _METRICS:
        source.settings = DatasetSettings(dim=array.shape[1], metric=_METRICS[distance])
    elif distance and not getattr(upload.options, "metric", None):
        upload.warnings.append(f"the file is meant for the distance {quoted(distance)}; see the option metric")
    return source
