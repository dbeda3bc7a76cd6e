"""Time the readers in turn: `python -m benchmarks.readers REPEATS DATASET [W1_INPUT]`.

It prints a line of samples per second for each. Every reader shuffles and batches.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import arrayfeed
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.encoding import example_fields
from benchmarks.measure import BATCH_SIZE, rate, warm

_BUFFER_BYTES = 64 * 2**20
"""The peers' shuffle buffers are as large as `load`'s default."""


def load(folder: Path) -> Any:
    return arrayfeed.open(folder).load("train", BATCH_SIZE, shuffle=True)


def _shuffled(samples: Any, folder: Path) -> Any:
    size = sum(kind.nbytes for kind in arrayfeed.open(folder).features.values())
    return samples.shuffle(_BUFFER_BYTES // size).batch(BATCH_SIZE)


def feature_spec(manifest: Manifest) -> dict[str, Any]:
    return {
        field.key: tf.io.FixedLenFeature(field.shape, field.dtype)
        for name, kind in manifest.features.items()
        for field in example_fields(name, kind, manifest.encodings[name])
    }


def plain(folder: Path) -> Any:
    """TFRecordDataset, as TensorFlow's guide has it."""
    manifest = arrayfeed.open(folder).manifest

    def parse(records: Any) -> Any:
        found = tf.io.parse_example(records, feature_spec(manifest))
        for name, kind in manifest.features.items():
            if manifest.encodings[name] == "bytes":
                values = tf.io.decode_raw(found[name], kind.dtype)
                found[name] = tf.reshape(values, [-1, *kind.shape])
        return found

    shards = tf.data.Dataset.list_files(f"{folder}/train/*.tfrecord")
    records = tf.data.TFRecordDataset(shards, num_parallel_reads=tf.data.AUTOTUNE)
    return _shuffled(records, folder).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def tfds(folder: Path) -> Any:
    import tensorflow_datasets

    builder = tensorflow_datasets.builder_from_directory(folder)
    uncached = tensorflow_datasets.ReadConfig(try_autocache=False)
    samples = builder.as_dataset(split="train", shuffle_files=True, read_config=uncached)
    return _shuffled(samples, folder).prefetch(tf.data.AUTOTUNE)


def generator(folder: Path) -> Any:
    """Straight from w1's MATLAB file, in a fresh random order."""
    import h5py

    def cells() -> Iterator[dict[str, Any]]:
        with h5py.File(folder / "dataset.mat") as file:
            for reference in np.random.default_rng().permutation(file["data"][0]):
                cell = file[reference]
                x = cell["channel"][()].view(np.complex128).T
                yield {"x": np.stack([x.real, x.imag], -1, dtype="f4"), "y": cell["snr"][0, 0]}

    kinds = {"x": tf.TensorSpec((64, 32, 2), tf.float32), "y": tf.TensorSpec((), tf.float64)}
    samples = tf.data.Dataset.from_generator(cells, output_signature=kinds)
    return samples.batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)


def main(repeats: str, dataset: str, *w1_input: str) -> None:
    readers = [reader(Path(dataset)) for reader in (load, plain, tfds)]
    readers += [generator(Path(folder)) for folder in w1_input]
    warm(Path(dataset, "train"))
    turns = [[rate(reader.repeat()) for reader in readers] for _ in range(int(repeats))]
    for rates in zip(*turns, strict=True):
        print(*rates)


if __name__ == "__main__":
    main(*sys.argv[1:])
