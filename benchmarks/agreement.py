"""Check a contender's records against NumPy: `python -m benchmarks.agreement w1 INPUT OUT NAME`.

Each sample is reduced to a few numbers, so that the check needs little memory. Contenders split
differently, so each is compared with the constants of its own training split.
"""

import sys
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf

import arrayfeed
from benchmarks.readers import feature_spec
from benchmarks.workloads import WORKLOADS, Array, Workload


def _reduce(x: Array) -> Array:
    """Each sample's mean, its mean square, and a mean whose weights depend on the order."""
    x = x.reshape(len(x), -1).astype(np.float64)
    return np.stack([x.mean(axis=1), np.vecdot(x, x) / x.shape[1], x @ _weights(x.shape[1])], 1)


@cache
def _weights(count: int) -> Array:
    return np.random.default_rng(0).dirichlet(np.full(count, 0.01))


def _expected(workload: Workload, folder: Path) -> tuple[Array, list[int]]:
    """It is kept beside the input, since reading that takes as long as a contender's pass."""
    if not (kept := folder.with_suffix(".expected.npz")).exists():
        reduced, targets = [], list[int]()
        for block in workload.blocks(folder):
            reduced.append(_reduce(workload.step(block["x"])))
            own = block.get("y", np.empty((len(block["x"]), 0)))
            targets += [zlib.crc32(y.tobytes()) for y in own]
        np.savez(kept, reduced=np.concatenate(reduced), targets=targets)
    with np.load(kept) as found:
        return found["reduced"], found["targets"].tolist()


def _found(output: Path, sample_bytes: int) -> tuple[Array, list[int], Array]:
    """The peers store every value as bytes, and arrayfeed's manifest says what it does."""
    stored = arrayfeed.open(output).manifest if (output / "manifest.json").exists() else None
    kinds = {
        "x": tf.io.FixedLenFeature([], tf.string),
        "y": tf.io.FixedLenFeature([], tf.string, ""),
        "_index": tf.io.FixedLenFeature([], tf.int64),
    }
    if stored:
        kinds |= feature_spec(stored)
    indexes, reduced, targets, in_training = [], [], list[int](), []
    for path in output.rglob("*.tfrecord*"):
        batches = (
            tf.data.TFRecordDataset(str(path)).batch(max(1, 2**22 // sample_bytes)).prefetch(2)
        )
        for batch in batches.map(lambda records: tf.io.parse_example(records, kinds)):
            indexes.append(batch["_index"].numpy())
            x, y = (
                batch["x"] if stored else tf.io.decode_raw(batch["x"], tf.float32),
                batch["y"].numpy(),
            )
            reduced.append(_reduce(x.numpy()))
            if stored and y.dtype != object:
                y = [row.astype(stored.features["y"].dtype).tobytes() for row in y]
            targets += map(zlib.crc32, y)
            in_training += ["train" in path.name] * len(indexes[-1])
    order = np.argsort(np.concatenate(indexes))
    return np.concatenate(reduced)[order], [targets[n] for n in order], np.array(in_training)[order]


def main(name: str, folder: str, output: str, contender: str) -> None:
    expected, expected_targets = _expected(WORKLOADS[name], Path(folder))
    sample = WORKLOADS[name].step(next(WORKLOADS[name].blocks(Path(folder)))["x"][:1])
    found, targets, in_training = _found(Path(output), sample.nbytes)
    if targets != expected_targets:
        raise SystemExit(f"{contender} has other samples or targets than NumPy on {name}.")
    mean, std = 0.0, 1.0
    if contender != "tfds":
        mean, square, _ = expected[in_training].mean(axis=0)
        std = np.sqrt(square - mean**2)
    np.testing.assert_allclose(found[:, ::2], (expected[:, ::2] - mean) / std, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    main(*sys.argv[1:])
