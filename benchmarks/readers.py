"""Print the samples per second of one reader: `python -m benchmarks.readers NAME FOLDER`.

Every reader shuffles and batches. The first batches, which pay for tracing, are not timed.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import arrayfeed

_BATCH_SIZE = 256
_BUFFER_BYTES = 64 * 2**20
"""The peers' shuffle buffers are as large as `load`'s default."""
_SECONDS = 4


def load(folder: Path) -> Any:
    return arrayfeed.open(folder).load("train", _BATCH_SIZE, shuffle=True, features=_names(folder))


def _names(folder: Path) -> list[str]:
    return list(arrayfeed.open(folder).features)


def _shuffled(samples: Any) -> Any:
    size = sum(s.shape.num_elements() * s.dtype.size for s in samples.element_spec.values())
    return samples.shuffle(_BUFFER_BYTES // size).batch(_BATCH_SIZE).prefetch(tf.data.AUTOTUNE)


def tfds(folder: Path) -> Any:
    import tensorflow_datasets

    builder = tensorflow_datasets.builder_from_directory(folder)
    uncached = tensorflow_datasets.ReadConfig(try_autocache=False)
    return _shuffled(builder.as_dataset(split="train", shuffle_files=True, read_config=uncached))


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
    return samples.batch(_BATCH_SIZE).prefetch(tf.data.AUTOTUNE)


def main(name: str, folder: str) -> None:
    batches = iter(
        {"load": load, "tfds": tfds, "generator": generator}[name](Path(folder)).repeat()
    )
    for _ in range(3):
        next(batches)
    count, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _SECONDS:
        count += len(next(batches)["x"])
    print(count / seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
