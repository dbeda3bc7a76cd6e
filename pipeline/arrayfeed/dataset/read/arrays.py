"""A split as a sequence of NumPy samples, for PyTorch, JAX and a quick look."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from arrayfeed.dataset.format.decoding import Records
from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.read import order
from arrayfeed.dataset.read.shards import SplitReader
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, Samples, Values

_ITERATION_BYTES = 8 * 2**20
_ITERATION_SAMPLES = 4096

Sample = dict[str, Any]
"""An array for each feature, except that a single text is a str."""


class OutOfRangeError(UsageError, IndexError):
    """Also an IndexError, as Python expects of a sequence."""


class Arrays:
    """`arrays[17]` is one sample, and `arrays[[3, 17]]` or `arrays[:32]` a batch.

    Any sample takes two small reads. It can be pickled, forked and shared between threads.
    """

    def __init__(self, reader: SplitReader, names: tuple[str, ...], with_index: bool) -> None:
        reader.check_files()
        self._reader, self._names = reader, (*names, INDEX) if with_index else names

    def __len__(self) -> int:
        return self._reader.count

    @overload
    def __getitem__(self, key: "slice | Sequence[int] | Values") -> Batch: ...
    @overload
    def __getitem__(self, key: SupportsIndex) -> Sample: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._batch(np.arange(*key.indices(len(self))))
        if np.ndim(key):
            return self._batch(key)
        return self.__getitems__([key])[0]

    def __getitems__(self, positions: Sequence[int]) -> list[Sample]:
        """How PyTorch's DataLoader fetches a batch's samples in one call."""
        return list(_samples(self._batch(positions)))

    def __iter__(self) -> Iterator[Sample]:
        for positions in order.in_order(
            order.WorkerShare(len(self), 0, 1), _ITERATION_SAMPLES, 0, len(self)
        ):
            for records in self._reader.read(positions, _ITERATION_BYTES):
                yield from _samples(self._reader.decode(records, self._names))

    def __repr__(self) -> str:
        return (
            f"<arrayfeed arrays: {len(self):,} samples of {', '.join(self._names)} "
            f"in {self._reader.folder.path}/{self._reader.split}>"
        )

    def _batch(self, key: "Sequence[int] | Values") -> Batch:
        positions = [self._position(item) for item in key]
        records = next(self._reader.read(np.array(positions, np.int64)), Records.none())
        return self._reader.decode(records, self._names)

    def _position(self, item: Any) -> int:
        # A mask would silently read samples 0 and 1.
        if isinstance(item, bool | np.bool_) or not isinstance(item, SupportsIndex):
            raise UsageError(
                f"A sample's position is an integer, not {item!r}. "
                "For a mask, pass `np.flatnonzero(mask)`; for one feature, `arrays[:100][NAME]`."
            )
        position = operator.index(item)
        if not -len(self) <= position < len(self):
            raise OutOfRangeError(
                f"There is no sample {position:,}: {self._reader.split} has {len(self):,}."
            )
        return position % len(self)


def _samples(batch: Batch) -> Iterator[Sample]:
    for values in zip(*map(_unstack, batch.values()), strict=True):
        yield dict(zip(batch, values, strict=True))


def _unstack(samples: Samples) -> list[Any]:
    if isinstance(samples, list) or (samples.ndim == 1 and samples.dtype == object):
        return list(samples)
    # Copies, so that a sample that is kept does not keep its whole batch in memory.
    return [np.array(sample) for sample in samples]
