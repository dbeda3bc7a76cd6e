"""The loader: which samples an epoch has, in which order, read megabytes at a time."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from arrayfeed.dataset.read import elements, order
from arrayfeed.dataset.read.epochs import Epochs
from arrayfeed.dataset.read.options import ElementSpec, Schedule
from arrayfeed.dataset.read.picks import Chosen
from arrayfeed.dataset.read.pytorch import IterableStyle, LoaderWorker, loader_worker
from arrayfeed.dataset.read.supply import Supply
from arrayfeed.schema import Batch, Values

MAX_BUFFERED = 2**17
"""In samples. Keeping track of one takes about 100 bytes, which tiny records do not dwarf."""

CHUNKS_AT_ONCE = 2
"""So many are being read while another is handed out."""

_UNSHUFFLED_BYTES = 16 * 2**20
_FINISH_BYTES = 2**20
"""Small batches and single samples go through the steps together, up to this size."""


class Batches(IterableStyle):
    """What `Dataset.batches` gives. Each pass over it is an epoch.

    It keeps nothing from one read to the next, so a pass may be abandoned or start anywhere.
    """

    def __init__(
        self, chosen: Chosen, supply: Supply, *, schedule: Schedule, element: ElementSpec
    ) -> None:
        self._reader, self._classes = chosen
        self.supply, self.schedule, self.element = supply, schedule, element
        self.place = self._reader.place
        self._share = schedule.share(self._reader.count)
        self.starts = schedule.batch_starts(self._share)
        self._epochs, self._maker = Epochs(), os.getpid()

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return f"<arrayfeed batches: {len(self):,} of {', '.join(self.element.types)}>"

    def __iter__(self) -> Iterator[Any]:
        # A worker begins its epoch at once, since the pass may end before it is asked for a batch.
        worker = loader_worker(self._maker)
        return self._pass(worker, self.begin_epoch(worker) if worker else None)

    def _pass(self, worker: LoaderWorker | None, epoch: int | None) -> Iterator[Any]:
        element, size = self.element, self.schedule.batch_size
        epoch = self.begin_epoch() if epoch is None else epoch
        chunks = self._read_ahead(self._places(epoch, worker), epoch)
        for block in map(self.supply.finish, elements.rebatched(chunks, self.finished_together)):
            if size is None:
                yield from elements.as_samples(block, element)
            else:
                for batch in elements.rebatched([block], size):
                    yield elements.as_batch(batch, element)

    @property
    def finished_together(self) -> int:
        """A number of samples that makes whole batches."""
        widest = max(self._reader.mean_bytes, sum(t.nbytes for t in self.element.types.values()))
        return max(1, _FINISH_BYTES // (widest * self.starts.step)) * self.starts.step

    def begin_epoch(self, worker: LoaderWorker | None = None) -> int:
        if self.schedule.epoch is not None or not (self.schedule.shuffle or self.supply.crop):
            return self.schedule.epoch or 0
        return self._epochs.begin(worker)

    def find(self, epoch: int, start: int) -> Values:
        """The epoch's records from `start` on, as far as the buffer allows; none at its end."""
        positions = next(self._buffers(epoch, start), np.empty(0, np.int64))
        return next(self._reader.find(positions, self.schedule.buffer_bytes))

    def fetch(self, places: Values, epoch: int) -> Batch:
        return self.supply.prepare(self._reader.fetch(places, self.supply.stored), epoch)

    def _places(self, epoch: int, worker: LoaderWorker | None) -> Iterator[Values]:
        """The records of the whole epoch, or of the batches that are this worker's turn."""
        done = 0
        for positions in self._buffers(epoch, self.starts.start):
            numbers = np.arange(done, done := done + len(positions)) // self.starts.step
            if worker:
                positions = positions[numbers % worker.workers == worker.number]
            if len(positions):
                yield from self._reader.find(positions, self.schedule.buffer_bytes)

    def _read_ahead(self, places: Iterable[Values], epoch: int) -> Iterator[Batch]:
        with ThreadPoolExecutor(CHUNKS_AT_ONCE, "arrayfeed-read") as pool:
            pending: list[Future[Batch]] = []
            for some in places:
                pending.append(pool.submit(self.fetch, some, epoch))
                if len(pending) > CHUNKS_AT_ONCE:
                    yield pending.pop(0).result()
            yield from (future.result() for future in pending)

    def _buffers(self, epoch: int, start: int) -> Iterator[Values]:
        schedule, stop = self.schedule, self.starts.stop
        if schedule.shuffle:
            # With room to spare, as a buffer of unusually large records takes two reads.
            buffered = self._samples_in(schedule.buffer_bytes * 3 // 4)
            share: order.WorkerShare | order.BalancedShare = self._share
            if self._classes is not None:
                share = order.BalancedShare(self._share, self._classes, schedule.seed, epoch)
            return order.shuffled(share, buffered, start, stop, schedule.seed, epoch)
        buffered = self._samples_in(min(schedule.buffer_bytes, _UNSHUFFLED_BYTES))
        buffered += -buffered % self.starts.step  # A batch that lies in two chunks is copied.
        return order.in_order(self._share, buffered, start, stop)

    def _samples_in(self, size: int) -> int:
        return min(MAX_BUFFERED, max(1, size // self._reader.mean_bytes))
