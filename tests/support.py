"""What tests of whole runs share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import arrayfeed

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-P", "-m", "arrayfeed"]


def build(folder, features, *, output="out", arrays=None, options=None, **keys):
    """Run a config whose `input` and `output` are within `folder`."""
    if "input" in keys:
        keys["input"] = str(folder / keys["input"])
    config = {"output": str(folder / output), "features": features, **keys}
    return arrayfeed.run(config, arrays=arrays, quiet=True, **(options or {}))


def cells(*items):
    """A MATLAB cell array, for savemat."""
    array = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        array[row, 0] = item
    return array


def samples(data, split):
    """A split in its stored order, as a list for each feature and for `_index`."""
    found = data.arrays(split, with_index=True)
    rows = [found[number] for number in range(len(found))]
    return {name: [row[name] for row in rows] for name in rows[0]}


def indexes(data):
    return {split: np.array(samples(data, split)["_index"]) for split in data.counts}


def everything(data):
    """All splits together, in input order, with each sample's split under `_split`."""
    joined = {"_split": []}
    for split, count in data.counts.items():
        joined["_split"] += [split] * count
        for name, values in samples(data, split).items():
            joined.setdefault(name, []).extend(values)
    order = np.argsort(joined["_index"])
    return {name: [values[row] for row in order] for name, values in joined.items()}


def assert_same_bits(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        one, other = np.asarray(one), np.asarray(other)
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        assert one.tobytes() == other.tobytes()


def parsed_records(data, split):
    """Each record's lists by their keys, as protobuf parses them."""
    from tensorflow.core.example.example_pb2 import Example

    for shard in data.manifest.splits[split].shards:
        content = Path(data.path, shard.path).read_bytes()
        while content:
            size = int.from_bytes(content[:8], "little")
            features = Example.FromString(content[12 : 12 + size]).features.feature
            yield {k: list(getattr(f, f.WhichOneof("kind")).value) for k, f in features.items()}
            content = content[16 + size :]


def shard_checksums(data):
    return {s.path: s.checksum for split in data.manifest.splits.values() for s in split.shards}


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def bytes_read():
    """By this process so far, as Linux counts them."""
    return int(Path("/proc/self/io").read_text().split()[1])
