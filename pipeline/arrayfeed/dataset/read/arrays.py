"""A split as a sequence of NumPy samples, for PyTorch, JAX and a quick look."""

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np

from arrayfeed.dataset.read import elements, order
from arrayfeed.dataset.read.options import ElementSpec, whole_number
from arrayfeed.dataset.read.pytorch import MapStyle
from arrayfeed.dataset.read.readers import SampleReader
from arrayfeed.dataset.read.supply import Supply
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, Values

_ITERATION_BYTES = 8 * 2**20
_ITERATION_SAMPLES = 4096


class OutOfRangeError(UsageError, IndexError):
    """Also an IndexError, as Python expects of a sequence."""


class Arrays(MapStyle):
    """`arrays[17]` is one sample, and `arrays[[3, 17]]` or `arrays[:32]` a batch.

    A sample has an array for each feature, except that a single text is a str. Any sample takes
    two small reads. It can be pickled, forked and shared between threads.
    """

    def __init__(
        self, reader: SampleReader, supply: Supply, element: ElementSpec, *, name: str, epoch: int
    ) -> None:
        self._reader, self._supply, self._element, self._name = reader, supply, element, name
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Take this epoch's boxes for `crop` from now on."""
        self._epoch = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        return self._reader.count

    def __getitem__(self, key: "SupportsIndex | slice | Sequence[int] | Values") -> Any:
        if type(key) is int or isinstance(key, np.integer):
            return self._sample(int(key))
        positions = (
            np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        )
        if positions.ndim:
            return elements.as_batch(self._batch(positions), self._element)
        return self.__getitems__(positions[np.newaxis])[0]

    def __getitems__(self, positions: "Sequence[int] | Values") -> list[Any]:
        """How PyTorch's DataLoader fetches a batch's samples in one call."""
        return list(elements.as_samples(self._batch(positions), self._element))

    def __iter__(self) -> Iterator[Any]:
        for positions in order.in_order(
            order.WorkerShare(len(self), 0, 1), _ITERATION_SAMPLES, 0, len(self)
        ):
            for batch in self._read(positions, _ITERATION_BYTES):
                yield from elements.as_samples(batch, self._element)

    def __repr__(self) -> str:
        """grain resumes from a checkpoint only if this is the same, wherever the folder is."""
        return (
            f"<arrayfeed arrays: {len(self):,} samples of {', '.join(self._element.types)} "
            f"in {self._name}, {self._reader.checksum()}>"
        )

    def _sample(self, position: int) -> Any:
        count, supply = self._reader.count, self._supply
        if not -count <= position < count:
            raise self._no_sample(position)
        stored = self._reader.one(position % count, supply.stored)
        return elements.as_sample(supply.finish(supply.prepare(stored, self._epoch)), self._element)

    def _no_sample(self, position: int) -> OutOfRangeError:
        return OutOfRangeError(f"There is no sample {position:,}: {self._name} has {len(self):,}.")

    def _batch(self, key: "Sequence[int] | Values") -> Batch:
        positions, count = np.asarray(key), len(self)
        # A mask would silently read samples 0 and 1.
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise UsageError(
                f"A sample's position is an integer, not {key!r:.60}. "
                "For a mask, pass `np.flatnonzero(mask)`; for one feature, `arrays[:100][NAME]`."
            )
        if len(outside := positions[(positions < -count) | (positions >= count)]):
            raise self._no_sample(outside[0])
        return next(self._read(positions.astype(np.int64) % max(count, 1), np.inf))

    def _read(self, positions: Values, limit: float) -> Iterator[Batch]:
        return self._supply.read(self._reader, positions, limit, self._epoch)
