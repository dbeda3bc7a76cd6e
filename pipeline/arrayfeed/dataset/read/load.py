"""`Batches` as a tf.data.Dataset.

It finds and fetches chunks, and tf.data batches them, runs the steps and prefetches.
TFRecordDataset cannot start in the middle of a shard, read s3:// or notice a swapped shard.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from arrayfeed.dataset.read import tensors
from arrayfeed.dataset.read.loader import CHUNKS_AT_ONCE, Batches
from arrayfeed.dataset.read.options import Schedule
from arrayfeed.dataset.read.shutdown import GATE
from arrayfeed.dataset.read.tensors import Tensors
from arrayfeed.schema import Values

_NOT_BEGUN = -1

# AutoGraph has nothing to convert here, and is slow to find that out.
_as_written = tf.autograph.experimental.do_not_convert


def as_tf_data(batches: Batches) -> tf.data.Dataset:
    schedule, element, supply = batches.schedule, batches.element, batches.supply
    batched = schedule.batch_size is not None
    size = schedule.batch_size or _unbatched_rows(batches)

    @_as_written
    def finish(chunk: Tensors) -> Any:
        features = tensors.as_batches(chunk, supply.prepared)
        if names := list(supply.left_to_compute):
            features |= supply.program.apply_batches(features, names)
        rows = size if batched and schedule.drop_remainder else None
        return tensors.arrange(features, element, batched and element.ragged, rows)

    dataset = _read_chunks(batches).rebatch(size).map(finish)
    if not batched:
        dataset = dataset.unbatch() if size > 1 else dataset.map(_only_sample)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
    return dataset.with_options(_options(schedule))


def _find_chunks(batches: Batches) -> tf.data.Dataset:
    """Each chunk's epoch, and its places as rows of bytes.

    `from_generator` would do, but it makes malloc return memory eagerly in the whole process.
    """

    def find(epoch: int, start: int) -> list[Any]:
        with GATE.entering() as running:
            # An epoch begins when its first batch is asked for. So the iterators that Keras
            # makes and never reads use none up.
            epoch = batches.begin_epoch() if epoch == _NOT_BEGUN else int(epoch)
            places = batches.find(epoch, int(start) if running else batches.starts.stop)
            return [np.int64(epoch), places.view(np.uint8).reshape(-1, batches.place.itemsize)]

    @_as_written
    def advance(state: tuple[tf.Tensor, tf.Tensor], _: tf.Tensor) -> Any:
        epoch, places = tf.numpy_function(find, state, [tf.int64, tf.uint8])
        epoch = tf.ensure_shape(epoch, [])
        return (epoch, state[1] + tf.shape(places, tf.int64)[0]), (epoch, places)

    first = np.int64(_NOT_BEGUN), np.int64(batches.starts.start)
    endless = tf.data.Dataset.from_tensors(0).repeat().scan(first, advance)
    return endless.take_while(_as_written(lambda _, places: tf.size(places) > 0))


def _read_chunks(batches: Batches) -> tf.data.Dataset:
    types = batches.supply.prepared
    signature = tensors.chunk_signature(types)
    specs = tf.nest.flatten(signature)

    def fetch(epoch: int, places: Values) -> list[Any]:
        with GATE.entering() as running:
            places = places.reshape(-1).view(batches.place)[: None if running else 0]
            return list(tf.nest.flatten(tensors.as_chunk(batches.fetch(places, int(epoch)), types)))

    @_as_written
    def read(epoch: tf.Tensor, places: tf.Tensor) -> Any:
        columns = tf.numpy_function(fetch, [epoch, places], [spec.dtype for spec in specs])
        columns = [tf.ensure_shape(c, s.shape) for c, s in zip(columns, specs, strict=True)]
        return tf.nest.pack_sequence_as(signature, columns)

    return _find_chunks(batches).map(read, CHUNKS_AT_ONCE, deterministic=True)


def _unbatched_rows(batches: Batches) -> int:
    """Single samples are finished several at a time too, unless that would pad them.

    Nor if one may have no values, on which TensorFlow 2.21's `unbatch` segfaults.
    """
    if any(kind.varies or not kind.size for kind in batches.element.types.values()):
        return 1
    return batches.finished_together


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
