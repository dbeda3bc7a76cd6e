"""What the loaders ask of the records, whether those hold samples or stretches of recordings."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

import numpy as np

from arrayfeed.dataset.format.manifest import describe_file
from arrayfeed.schema import Batch, Values


class SampleReader(ABC):
    """A *position* counts the samples through the splits, in their stored order.

    It keeps no open file and no sample between reads, so threads and processes can share it.
    """

    place: ClassVar[np.dtype[Any]]
    """What `find` gives for a sample, and `fetch` takes."""
    _total: int
    _chosen: "Values | None" = None

    def only(self, positions: Values) -> Self:
        """A reader whose positions are these samples, in this order."""
        reader = copy.copy(self)
        reader._chosen = self._stored(positions)
        return reader

    def _stored(self, positions: Values) -> Values:
        return positions if self._chosen is None else self._chosen[positions]

    @property
    def count(self) -> int:
        return self._total if self._chosen is None else len(self._chosen)

    def as_written(self) -> Values:
        """For each position, the sample's number in the order in which the records have them."""
        return self._stored(np.arange(self.count))

    def checksum(self) -> str:
        """Of which samples it reads, and in what order."""
        chosen = b"" if self._chosen is None else self._chosen.astype("<i8").tobytes()
        return describe_file("", [self.shard_keys(), chosen]).checksum

    def read(
        self, positions: Values, names: Collection[str], limit: float = np.inf
    ) -> Iterator[Batch]:
        """These samples in this order, at most `limit` bytes or one sample at a time.

        Without any position, there is one empty batch.
        """
        return (self.fetch(places, names) for places in self.find(positions, limit))

    def one(self, position: int, names: Collection[str]) -> Batch:
        """A batch of this sample alone, whose arrays may be views."""
        return next(self.read(np.array([position]), names))

    @abstractmethod
    def find(self, positions: Values, limit: float) -> Iterator[Values]:
        """The first half of `read`: each batch's samples, as an array of `place`."""

    @abstractmethod
    def fetch(self, places: Values, names: Collection[str]) -> Batch:
        """The second half."""

    @property
    @abstractmethod
    def mean_bytes(self) -> int:
        """Of one sample."""

    @abstractmethod
    def shard_keys(self) -> bytes:
        """They differ between any two datasets."""

    @abstractmethod
    def check_files(self) -> None:
        """Fail now, and not hours into training, on what a listing of the folder shows."""
