"""The Python half of `load`: an epoch as a series of decoded chunks."""

import itertools

import numpy as np

from arrayfeed.dataset.format.decoding import Records
from arrayfeed.dataset.read import order
from arrayfeed.dataset.read.options import Schedule
from arrayfeed.dataset.read.shards import SplitReader
from arrayfeed.schema import Batch, Values

MAX_WINDOW = 2**17
"""In samples. Keeping track of one takes about 100 bytes, which tiny records do not dwarf."""

_UNSHUFFLED_BYTES = 16 * 2**20


class Chunks:
    """Nothing is kept between chunks, so a pass that is abandoned leaves nothing behind."""

    def __init__(self, reader: SplitReader, schedule: Schedule, names: tuple[str, ...]) -> None:
        self._reader, self._schedule, self._names = reader, schedule, names
        self._share = schedule.share(reader.count)
        self.span = schedule.span(self._share)
        self._epochs = (
            itertools.count() if schedule.epoch is None else itertools.repeat(schedule.epoch)
        )

    def next_epoch(self) -> int:
        return next(self._epochs)

    def read(self, epoch: int, start: int) -> Batch:
        """The epoch's samples from `start` on, as far as the buffer allows; none at its end."""
        pieces = self._reader.read(self._positions(epoch, start), self._schedule.buffer_bytes)
        return self._reader.decode(next(pieces, Records.none()), self._names)

    def _positions(self, epoch: int, start: int) -> Values:
        schedule, stop = self._schedule, self.span.stop
        if schedule.shuffle:
            # With room to spare, as a window of larger records than usual is read in pieces.
            window = self._samples_in(schedule.buffer_bytes * 3 // 4)
            windows = order.shuffled(self._share, window, start, stop, schedule.seed, epoch)
        else:
            window = self._samples_in(min(schedule.buffer_bytes, _UNSHUFFLED_BYTES))
            # Whole batches, as tf.data has to copy one that lies in two chunks.
            window += -window % self.span.step
            windows = order.in_order(self._share, window, start, stop)
        return next(windows, np.empty(0, np.int64))

    def _samples_in(self, size: int) -> int:
        return min(MAX_WINDOW, max(1, size // self._reader.mean_bytes))
