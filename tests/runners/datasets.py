"""A small job that needs every stage, and a comparison of two datasets by TensorFlow's reader."""

import json
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
ARRAYFEED = str(Path(sys.executable).with_name("arrayfeed"))
EVERY_STAGE = {
    "input": "data",
    "output": "out",
    "sample_axis": 0,
    "features": {"x": {"path": "x", "steps": ["standardize"]}, "label": {"path": "label"}},
    "split": {"fractions": {"train": 0.75, "test": 0.25}, "stratify_by": "label"},
    "shard_mb": 1,
}

FEW_ERRANDS = (
    sys.executable,
    "-c",
    "from arrayfeed.job import output; output.MANY_ERRANDS = 1\n"
    "from arrayfeed.cli.main import main; main()",
)
"""The command, with even the smallest commit left to a cluster's workers."""


def copy_command(source, target):
    """Copies a folder to or from a bucket, with fsspec alone."""
    script = (
        "import fsspec, sys; a, b = map(fsspec.get_mapper, sys.argv[1:]);"
        "b.update(a.getitems(list(a)))"
    )
    return sys.executable, "-W", "ignore", "-c", script, str(source), str(target)


def write_job(folder, files=8, rows=400, **changes):
    """Compressed files of 1,024 values a row, and their config. Returns its path and all `x`."""
    rng = np.random.default_rng(0)
    (folder / "data").mkdir(parents=True)
    x = rng.integers(1, 100, (files, rows, 1024)).astype(np.float32)
    for number, part in enumerate(x):
        np.savez_compressed(folder / "data" / f"{number}.npz", x=part, label=np.arange(rows) % 4)
    (folder / "config.yaml").write_text(json.dumps(EVERY_STAGE | changes))
    return folder / "config.yaml", x.reshape(-1, 1024)


def assert_same_dataset(found, expected):
    """The same shards, of the same samples in the same order, with floats equal to rounding."""
    manifests = [json.loads((folder / "manifest.json").read_text()) for folder in (found, expected)]
    features = manifests[1]["features"]
    assert manifests[0]["features"] == features
    shards = [
        [
            (shard["path"], shard["count"])
            for split in m["splits"].values()
            for shard in split["shards"]
        ]
        for m in manifests
    ]
    assert shards[0] == shards[1] != []
    for path, _ in shards[1]:
        for one, other in zip(_records(found / path), _records(expected / path), strict=True):
            if one != other:
                _assert_close(one, other, features)


def _records(path):
    import tensorflow as tf

    return map(tf.train.Example.FromString, tf.data.TFRecordDataset(str(path)).as_numpy_iterator())


def _assert_close(one, other, features):
    assert set(one.features.feature) == set(other.features.feature)
    for name, value in one.features.feature.items():
        expected = other.features.feature[name]
        if value != expected:
            assert features[name]["dtype"] == "float32", name
            arrays = [np.frombuffer(side.bytes_list.value[0], "<f4") for side in (value, expected)]
            np.testing.assert_allclose(*arrays, rtol=1e-5, atol=1e-6)
