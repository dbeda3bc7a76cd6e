"""A split as a tf.data.Dataset.

NumPy reads, checks, shuffles and decodes megabytes at a time, and tf.data batches and prefetches.
TFRecordDataset cannot start in the middle of a shard, read s3:// or notice a swapped shard, and
with parse_example it was several times slower on small records.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from arrayfeed.format.example import INDEX
from arrayfeed.read import order, tensors
from arrayfeed.read.options import Element, Schedule
from arrayfeed.read.shards import SplitReader, bounded_runs
from arrayfeed.read.tensors import Tensors
from arrayfeed.schema import FeatureType, Values

CHUNK_BYTES = 4 * 2**20
"""What crosses from Python into tf.data at once."""

MAX_WINDOW = 2**17
"""In samples. Keeping track of one takes about 100 bytes, which tiny records do not dwarf."""


def load_split(
    reader: SplitReader,
    schedule: Schedule,
    element: Element,
    stored: Mapping[str, FeatureType],
    transform: Callable[[Tensors], Tensors] | None,
) -> tf.data.Dataset:
    """`stored` are the features to decode, and `transform` makes the element's out of them."""
    passes = _Passes(reader, schedule, tuple(stored))
    size = schedule.batch_size

    def finish(chunk: Tensors, rows: int | None = None) -> Any:
        flat = tensors.flatten(chunk, stored)
        if transform and (raw := {name: flat[name] for name in flat if name != INDEX}):
            flat |= transform(raw)
        return tensors.arrange(flat, element, element.ragged and size is not None, rows)

    chunks = tf.data.Dataset.from_generator(
        passes.next_pass, output_signature=tensors.chunk_signature(stored)
    ).prefetch(max(1, schedule.buffer_bytes // max(CHUNK_BYTES, reader.mean_bytes)))
    if not any(kind.varies for kind in (*stored.values(), *element.types.values())):
        ready = _map(chunks, finish)
        dataset = ready.rebatch(size, schedule.drop_remainder) if size else ready.unbatch()
    elif size:  # Padding has to wait until it is known which samples share a batch.
        rows = size if schedule.drop_remainder else None
        dataset = _map(chunks.rebatch(size), lambda chunk: finish(chunk, rows))
    else:
        dataset = _map(chunks.rebatch(1), finish).unbatch()
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(passes.span)))
    return dataset.with_options(_options(schedule))


class _Passes:
    """The passes over one dataset, each in the next epoch's order unless an epoch was chosen."""

    def __init__(self, reader: SplitReader, schedule: Schedule, names: tuple[str, ...]) -> None:
        self._reader, self._schedule, self._names = reader, schedule, names
        self._part = schedule.part(reader.count)
        self.span = schedule.span(self._part)
        self._epochs = (
            itertools.count() if schedule.epoch is None else itertools.repeat(schedule.epoch)
        )

    def next_pass(self) -> Iterator[Tensors]:
        # This runs when the first batch is asked for. So the iterators that Keras makes and never
        # reads use up no epoch.
        for positions in self._windows(next(self._epochs)):
            for records in self._reader.read(positions, self._schedule.buffer_bytes):
                for run in bounded_runs(records.sizes, CHUNK_BYTES):
                    yield tensors.as_chunk(self._reader.decode(records[run], self._names))
                del records  # Frees this buffer before the next is filled.

    def _windows(self, epoch: int) -> Iterator[Values]:
        start, stop, schedule = self.span.start, self.span.stop, self._schedule
        if not schedule.shuffle:
            return order.in_order(self._part, self._window(CHUNK_BYTES), start, stop)
        # With room to spare, as a window of larger records than usual must be read in pieces.
        window = self._window(schedule.buffer_bytes * 3 // 4)
        return order.shuffled(self._part, window, start, stop, schedule.seed, epoch)

    def _window(self, size: int) -> int:
        return min(MAX_WINDOW, max(1, size // self._reader.mean_bytes))


def _map(dataset: tf.data.Dataset, function: Callable[[Tensors], Any]) -> tf.data.Dataset:
    """AutoGraph has nothing to convert here, and would spend seconds finding that out."""
    return dataset.map(tf.autograph.experimental.do_not_convert(function))


def _options(schedule: Schedule) -> tf.data.Options:
    options = tf.data.Options()
    policy = tf.data.experimental.AutoShardPolicy
    # tf.distribute must not divide a worker's part again, and has no files to divide.
    options.experimental_distribute.auto_shard_policy = (
        policy.OFF if schedule.workers > 1 else policy.DATA
    )
    return options
