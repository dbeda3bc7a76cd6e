"""Check a contender's records against NumPy: `python -m benchmarks.agreement w1 INPUT OUT NAME`.

Each sample is reduced to a few numbers, so that the check needs little memory. Contenders split
differently, so each is compared with the constants of its own training split.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.workloads import WORKLOADS, Array, Workload


def _reduce(x: Array) -> Array:
    """Each sample's mean, its mean square, and a mean whose weights depend on the order."""
    x = x.reshape(len(x), -1).astype(np.float64)
    weights = np.random.default_rng(0).dirichlet(np.full(x.shape[1], 0.01))
    return np.stack([x.mean(axis=1), np.square(x).mean(axis=1), x @ weights], axis=1)


def _expected(workload: Workload, folder: Path) -> tuple[Array, list[int]]:
    reduced, targets = [], list[int]()
    for block in workload.blocks(folder):
        reduced.append(_reduce(workload.step(block["x"])))
        targets += [zlib.crc32(y.tobytes()) for y in block.get("y", np.empty((len(block["x"]), 0)))]
    return np.concatenate(reduced), targets


def _found(output: Path) -> tuple[Array, list[int], Array]:
    kinds = {
        "x": tf.io.FixedLenFeature([], tf.string),
        "y": tf.io.FixedLenFeature([], tf.string, ""),
        "_index": tf.io.FixedLenFeature([], tf.int64),
    }
    indexes, reduced, targets, in_training = [], [], list[int](), []
    for path in output.rglob("*.tfrecord*"):
        batches = tf.data.TFRecordDataset(str(path)).batch(256)
        for batch in batches.map(lambda records: tf.io.parse_example(records, kinds)):
            indexes.append(batch["_index"].numpy())
            reduced.append(_reduce(tf.io.decode_raw(batch["x"], tf.float32).numpy()))
            targets += map(zlib.crc32, batch["y"].numpy())
            in_training += ["train" in path.name] * len(indexes[-1])
    order = np.argsort(np.concatenate(indexes))
    return np.concatenate(reduced)[order], [targets[n] for n in order], np.array(in_training)[order]


def main(name: str, folder: str, output: str, contender: str) -> None:
    expected, expected_targets = _expected(WORKLOADS[name], Path(folder))
    found, targets, in_training = _found(Path(output))
    if targets != expected_targets:
        raise SystemExit(f"{contender} has other samples or targets than NumPy on {name}.")
    mean, std = 0.0, 1.0
    if contender != "tfds":
        mean, square, _ = expected[in_training].mean(axis=0)
        std = np.sqrt(square - mean**2)
    np.testing.assert_allclose(found[:, ::2], (expected[:, ::2] - mean) / std, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    main(*sys.argv[1:])
