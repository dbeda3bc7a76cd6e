"""An afternoon's script: one process, two passes, raw-byte Examples. It does not shuffle."""

import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.workloads import FRACTIONS, Workload, arguments, splits_of


def fit(workload: Workload, folder: Path) -> tuple[float, float]:
    count, total, squares = 0, 0.0, 0.0
    for block in workload.blocks(folder):
        x = workload.step(block["x"][splits_of(block["_index"]) == "train"])
        count += x.size
        total += float(x.sum(dtype=np.float64))
        squares += float(np.square(x).sum(dtype=np.float64))
    return total / count, (squares / count - (total / count) ** 2) ** 0.5


def main(workload: Workload, folder: Path, output: Path) -> None:
    mean, std = fit(workload, folder)
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(tf.io.TFRecordWriter(f"{output}/{split}.tfrecord"))
            for split in FRACTIONS
        }
        for block in workload.blocks(folder):
            indexes = block.pop("_index")
            block["x"] = (workload.step(block["x"]) - mean) / std
            for row, split in enumerate(splits_of(indexes)):
                example = tf.train.Example()
                feature = example.features.feature
                feature["_index"].int64_list.value.append(indexes[row])
                for name, values in block.items():
                    feature[name].bytes_list.value.append(values[row].tobytes())
                writers[split].write(example.SerializeToString())


if __name__ == "__main__":
    main(*arguments(sys.argv[1:]))
