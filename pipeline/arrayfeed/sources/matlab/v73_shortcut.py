"""A quick way to the plain numeric arrays in a v7.3 cell: a quarter of the time through h5py."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from arrayfeed.schema import Values, canonical
from arrayfeed.sources.base import Array, Flat
from arrayfeed.sources.dtypes import DType
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.dataset import Items
from arrayfeed.sources.hdf5.file import Hdf5File
from arrayfeed.sources.hdf5.headers import PlainDataset
from arrayfeed.sources.matlab.tree import Shortcut
from arrayfeed.sources.names import encode_name
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import FileBytes

MAX_MISSES = 16
"""After so many in a row, the file is taken to be laid out in another way."""
MAX_BYTES = 2**24
"""Beside a larger array, the time to find it does not count."""


class V73Shortcut(Shortcut):
    """Finds an array from headers alone. What a type means is asked of the library, once."""

    def __init__(
        self,
        file: Hdf5File,
        addresses: Items,
        fields: tuple[str, ...],
        plain_type: Callable[[int], "DType | None"],
    ) -> None:
        """`plain_type` gives an element's type if its bytes are its values, as they stand."""
        self._file, self._addresses, self._plain_type = file, addresses, plain_type
        self._fields = tuple(map(encode_name, fields))
        self._types: dict[tuple[bytes, ...], tuple[DType, str] | None] = {}
        self._misses = 0

    def array(self, index: int, origin: ArrayOrigin) -> Array | None:
        if self._misses > MAX_MISSES:
            return None
        self._misses += 1
        dataset = self._find(int(self._addresses[index]))
        if dataset is None or len(dataset.shape) < 2 or not 0 < dataset.size <= MAX_BYTES:
            return None
        key = (dataset.datatype, *[one for one in dataset.attributes if b"MATLAB_" in one])
        if key not in self._types:
            record = self._plain_type(index)
            self._types[key] = None if record is None else (record, record.name)
        known = self._types[key]
        if known is None or math.prod(dataset.shape) * known[0].itemsize != dataset.size:
            return None
        self._misses = 0
        return _PlainArray(origin, self._file.content, dataset, *known)

    def _find(self, address: int) -> PlainDataset | None:
        headers = self._file.headers
        for name in self._fields:
            group = headers.group(address)
            if group is None or name not in group.members:
                return None
            if b"MATLAB_sparse" in group.attributes or b"MATLAB_object" in group.attributes:
                return None
            address = group.members[name]
        return headers.dataset(address)


class _PlainArray(Array):
    """A StoredArray that is built only if more than `read` is asked of it."""

    def __init__(
        self,
        origin: ArrayOrigin,
        content: FileBytes,
        dataset: PlainDataset,
        record: DType,
        dtype: str,
    ) -> None:
        self._origin, self._content, self._dataset, self._record = origin, content, dataset, record
        self.label, self.dtype, self.shape = origin.label, dtype, dataset.shape[::-1]

    def read(self) -> Values:
        values = np.empty(self._dataset.shape, self._record)
        with self._origin:
            self._content.read_into(self._dataset.offset, values.reshape(-1).view(np.uint8).data)
        return canonical(values).T

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        return self._stored().slabs(axis, start, stop)

    def flat(self) -> Flat | None:
        return self._stored().flat()

    def _stored(self) -> StoredArray:
        layout = ArrayLayout(self._dataset.offset, self._record, self.shape, "F")
        return StoredArray(self._origin, self._content, layout)
