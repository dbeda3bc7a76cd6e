"""An afternoon's script: one process, two passes, raw-byte Examples. It does not shuffle."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.workloads import FRACTIONS, Array, Block, Workload, arguments, splits_of


def training_sums(workload: Workload, blocks: Iterable[Block]) -> Array:
    """The count, the sum and the sum of squares."""
    sums = np.zeros(3)
    for block in blocks:
        x = workload.step(block["x"][splits_of(block["_index"]) == "train"])
        sums += x.size, x.sum(dtype=np.float64), np.square(x).sum(dtype=np.float64)
    return sums


def write(workload: Workload, blocks: Iterable[Block], sums: Array, prefix: Path) -> None:
    mean, square = (sums[1:] / sums[0]).tolist()
    std = (square - mean**2) ** 0.5
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(tf.io.TFRecordWriter(f"{prefix}-{split}.tfrecord"))
            for split in FRACTIONS
        }
        for block in blocks:
            indexes = block.pop("_index")
            block["x"] = (workload.step(block["x"]) - mean) / std
            for row, split in enumerate(splits_of(indexes)):
                example = tf.train.Example()
                feature = example.features.feature
                feature["_index"].int64_list.value.append(indexes[row])
                for name, values in block.items():
                    feature[name].bytes_list.value.append(values[row].tobytes())
                writers[split].write(example.SerializeToString())


def main(workload: Workload, folder: Path, output: Path) -> None:
    sums = training_sums(workload, workload.blocks(folder))
    write(workload, workload.blocks(folder), sums, output / "all")


if __name__ == "__main__":
    main(*arguments(sys.argv[1:]))
