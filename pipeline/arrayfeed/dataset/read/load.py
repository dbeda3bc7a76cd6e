"""A split as a tf.data.Dataset.

NumPy reads, checks, shuffles and decodes megabytes at a time, and tf.data batches and prefetches.
TFRecordDataset cannot start in the middle of a shard, read s3:// or notice a swapped shard.
"""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.read import order, tensors
from arrayfeed.dataset.read.options import ElementSpec, Schedule
from arrayfeed.dataset.read.picks import Chosen
from arrayfeed.dataset.read.shards import PLACE, SplitReader
from arrayfeed.dataset.read.shutdown import GATE
from arrayfeed.dataset.read.tensors import Tensors
from arrayfeed.schema import Batch, FeatureType, Values

if TYPE_CHECKING:
    from arrayfeed_transforms.apply import Graph

MAX_BUFFERED = 2**17
"""In samples. Keeping track of one takes about 100 bytes, which tiny records do not dwarf."""

_UNSHUFFLED_BYTES = 16 * 2**20
_FINISH_BYTES = 2**18
_CHUNKS_AT_ONCE = 2
_NOT_BEGUN = -1

# AutoGraph has nothing to convert here, and is slow to find that out.
_as_written = tf.autograph.experimental.do_not_convert


class Chunks:
    """An epoch as decoded chunks. It keeps nothing between them, so a pass may be abandoned."""

    def __init__(self, chosen: Chosen, schedule: Schedule, names: tuple[str, ...]) -> None:
        (self._reader, self._classes), self._schedule, self._names = chosen, schedule, names
        self._share = schedule.share(self._reader.count)
        self.batch_starts = schedule.batch_starts(self._share)
        self._epochs = (
            itertools.count() if schedule.epoch is None else itertools.repeat(schedule.epoch)
        )

    def next_epoch(self) -> int:
        return next(self._epochs)

    def find(self, epoch: int, start: int) -> Values:
        """The epoch's records from `start` on, as far as the buffer allows; none at its end."""
        return next(self._reader.find(self._positions(epoch, start), self._schedule.buffer_bytes))

    def fetch(self, places: Values) -> Batch:
        return self._reader.fetch(places, self._names)

    def _positions(self, epoch: int, start: int) -> Values:
        schedule, stop = self._schedule, self.batch_starts.stop
        if schedule.shuffle:
            # With room to spare, as a buffer of unusually large records takes two reads.
            buffered = self._samples_in(schedule.buffer_bytes * 3 // 4)
            share: order.WorkerShare | order.BalancedShare = self._share
            if self._classes is not None:
                share = order.BalancedShare(self._share, self._classes, schedule.seed, epoch)
            buffers = order.shuffled(share, buffered, start, stop, schedule.seed, epoch)
        else:
            buffered = self._samples_in(min(schedule.buffer_bytes, _UNSHUFFLED_BYTES))
            # Whole batches, as tf.data has to copy one that lies in two chunks.
            buffered += -buffered % self.batch_starts.step
            buffers = order.in_order(self._share, buffered, start, stop)
        return next(buffers, np.empty(0, np.int64))

    def _samples_in(self, size: int) -> int:
        return min(MAX_BUFFERED, max(1, size // self._reader.mean_bytes))


def load_split(
    chosen: Chosen, schedule: Schedule, element: ElementSpec, graph: "Graph | None"
) -> tf.data.Dataset:
    """With a graph, the records hold the raw features that the element's are computed from."""
    reader, wanted = chosen.reader, [name for name in element.types if name != INDEX]
    stored = {name: reader.features[name] for name in (graph.sources(wanted) if graph else wanted)}
    if INDEX in element.types:
        stored[INDEX] = element.types[INDEX]
    chunks = Chunks(chosen, schedule, tuple(stored))
    batched = schedule.batch_size is not None
    drop_remainder = batched and schedule.drop_remainder
    size = schedule.batch_size or _unbatched_rows(reader, element)

    @_as_written
    def finish(batch: Tensors) -> Any:
        flat = tensors.flatten(batch, stored)
        if graph:
            flat |= graph.apply_tensors(flat, wanted)
        rows = size if drop_remainder else None
        return tensors.arrange(flat, element, batched and element.ragged, rows)

    dataset = _read_chunks(chunks, stored).rebatch(size).map(finish)
    if not batched:
        dataset = dataset.unbatch() if size > 1 else dataset.map(_only_sample)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(chunks.batch_starts)))
    return dataset.with_options(_options(schedule))


def _find_chunks(chunks: Chunks) -> tf.data.Dataset:
    """Each chunk's places, as rows of bytes.

    `from_generator` would do, but it makes malloc return memory eagerly in the whole process.
    """

    def find(epoch: int, start: int) -> list[Any]:
        with GATE.entering() as running:
            # An epoch begins when its first batch is asked for. So the iterators that Keras
            # makes and never reads use none up.
            epoch = chunks.next_epoch() if epoch == _NOT_BEGUN else int(epoch)
            places = chunks.find(epoch, int(start) if running else chunks.batch_starts.stop)
            return [np.int64(epoch), places.view(np.uint8).reshape(-1, PLACE.itemsize)]

    @_as_written
    def advance(state: tuple[tf.Tensor, tf.Tensor], _: tf.Tensor) -> Any:
        epoch, places = tf.numpy_function(find, state, [tf.int64, tf.uint8])
        return (tf.ensure_shape(epoch, []), state[1] + tf.shape(places, tf.int64)[0]), places

    first = np.int64(_NOT_BEGUN), np.int64(chunks.batch_starts.start)
    endless = tf.data.Dataset.from_tensors(0).repeat().scan(first, advance)
    return endless.take_while(_as_written(lambda places: tf.size(places) > 0))


def _read_chunks(chunks: Chunks, stored: Mapping[str, FeatureType]) -> tf.data.Dataset:
    signature = tensors.chunk_signature(stored)
    specs = tf.nest.flatten(signature)

    def fetch(places: Values) -> list[Any]:
        with GATE.entering() as running:
            batch = chunks.fetch(places.reshape(-1).view(PLACE)[: None if running else 0])
            return list(tf.nest.flatten(tensors.as_chunk(batch, stored)))

    @_as_written
    def read(places: tf.Tensor) -> Any:
        columns = tf.numpy_function(fetch, [places], [spec.dtype for spec in specs])
        columns = [tf.ensure_shape(c, s.shape) for c, s in zip(columns, specs, strict=True)]
        return tf.nest.pack_sequence_as(signature, columns)

    return _find_chunks(chunks).map(read, _CHUNKS_AT_ONCE, deterministic=True)


def _unbatched_rows(reader: SplitReader, element: ElementSpec) -> int:
    """Single samples are finished several at a time too, unless that would pad them.

    Nor if one may have no values, on which TensorFlow 2.21's `unbatch` segfaults.
    """
    if any(kind.varies or not kind.size for kind in element.types.values()):
        return 1
    return max(1, _FINISH_BYTES // reader.mean_bytes)


@_as_written
def _only_sample(*groups: Any) -> Any:
    return tf.nest.map_structure(lambda batch: batch[0], groups if len(groups) > 1 else groups[0])


def _options(schedule: Schedule) -> tf.data.Options:
    options = tf.data.Options()
    policy = tf.data.experimental.AutoShardPolicy
    # tf.distribute must not divide a worker's part again, and has no files to divide.
    options.experimental_distribute.auto_shard_policy = (
        policy.OFF if schedule.workers > 1 else policy.DATA
    )
    return options
