"""A split as a sequence of NumPy samples, for PyTorch, JAX and a quick look."""

import operator
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from arrayfeed.dataset.read import order
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.picks import Pick
from arrayfeed.dataset.read.selection import needs_graph
from arrayfeed.dataset.read.shards import SplitReader
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, Samples, Values

_ITERATION_BYTES = 8 * 2**20
_ITERATION_SAMPLES = 4096

Sample = dict[str, Any]
"""An array for each feature, except that a single text is a str."""

_forked_with_tensorflow = False


def _note_fork() -> None:
    global _forked_with_tensorflow
    _forked_with_tensorflow = "tensorflow" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


class OutOfRangeError(UsageError, IndexError):
    """Also an IndexError, as Python expects of a sequence."""


class Arrays:
    """`arrays[17]` is one sample, and `arrays[[3, 17]]` or `arrays[:32]` a batch.

    Any sample takes two small reads. It can be pickled, forked and shared between threads.
    """

    def __init__(
        self, contents: Contents, pick: Pick, reader: SplitReader, names: tuple[str, ...]
    ) -> None:
        self._contents, self._raw, self._splits = contents, pick.raw, "+".join(pick.splits)
        self._reader, self._names = reader, names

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
            for batch in self._read(positions, _ITERATION_BYTES):
                yield from _samples(batch)

    def __repr__(self) -> str:
        return (
            f"<arrayfeed arrays: {len(self):,} samples of {', '.join(self._names)} "
            f"in {self._contents.path}/{self._splits}>"
        )

    def _batch(self, key: "Sequence[int] | Values") -> Batch:
        positions = [self._position(item) for item in key]
        return next(self._read(np.array(positions, np.int64), np.inf))

    def _read(self, positions: Values, limit: float) -> Iterator[Batch]:
        if _forked_with_tensorflow and needs_graph(self._contents.manifest, self._raw):
            raise UsageError(
                "With folds, `arrays` runs the steps in TensorFlow, which hangs in a forked "
                'process. Give the DataLoader multiprocessing_context="spawn" or num_workers=0.'
            )
        return self._contents.batches(self._reader, positions, self._names, self._raw, limit)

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
                f"There is no sample {position:,}: {self._splits} has {len(self):,}."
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
