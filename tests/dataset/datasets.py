"""Datasets with known content, written shard by shard without the pipeline."""

import itertools
import json
import subprocess
import sys
import textwrap

import numpy as np

from arrayfeed.dataset.format.example import lay_out
from arrayfeed.dataset.format.manifest import (
    MANIFEST,
    STATISTICS,
    Manifest,
    Shard,
    SplitEntry,
    describe_file,
)
from arrayfeed.dataset.format.records import ShardWriter, index_path, shard_path
from arrayfeed.dataset.format.tfds import tfds_files
from arrayfeed.encoding import encoding_of
from arrayfeed.schema import NUMERIC_DTYPES, FeatureType

SIMPLE = {"x": FeatureType("float32", (3, 2)), "y": FeatureType("int64", ())}
EVERY_KIND = {
    **{dtype: FeatureType(dtype, (2, 3)) for dtype in NUMERIC_DTYPES},
    "scalar": FeatureType("float64", ()),
    "id": FeatureType("int64", ()),
    "small id": FeatureType("int8", (1,)),
    "large id": FeatureType("uint64", ()),
    "flag": FeatureType("bool", ()),
    "no ids": FeatureType("int64", (0,)),
    "more ids": FeatureType("int64", (4,)),
    "tokens": FeatureType("int64", (2, None)),
    "planes": FeatureType("float32", (None, None)),
    "empty": FeatureType("float32", (0, 2)),
    "name": FeatureType("string", ()),
    "words": FeatureType("string", (2, 2)),
    "rows": FeatureType("float32", (None, 2)),
    "columns": FeatureType("complex64", (2, None)),
    "image": FeatureType("uint16", (None, None, 3)),
}
WORDS = ["", "a", "naïve", "日本語", "nul\0inside", "long" * 50]


def make_sample(feature, rng):
    shape = tuple(rng.integers(0, 5) if n is None else n for n in feature.shape)
    if feature.is_text:
        return np.array(WORDS, object)[rng.integers(len(WORDS), size=shape), ...]
    if feature.dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if feature.dtype == "int64":  # Varints of every width.
        bits = rng.choice([6, 7, 8, 14, 15, 28, 29, 56, 57, 63, 64])
        return np.asarray(rng.integers(2 ** int(bits), size=shape, dtype="u8")).view("i8")
    # Random bits reach the extremes of each type, and NaNs with payloads.
    size = int(np.prod(shape)) * np.dtype(feature.dtype).itemsize
    return np.frombuffer(rng.bytes(size), feature.dtype).reshape(shape)


def make_samples(features, count, seed=0):
    rng = np.random.default_rng(seed)
    return [{name: make_sample(f, rng) for name, f in features.items()} for _ in range(count)]


def as_batch(features, samples):
    columns = {name: [sample[name] for sample in samples] for name in features}
    return {
        name: column if features[name].varies or not column else np.stack(column)
        for name, column in columns.items()
    }


def encodings_of(features):
    return {name: encoding_of(kind) for name, kind in features.items()}


def writer_for(file, features, split="train"):
    return ShardWriter(file, lay_out(features, encodings_of(features), split))


def write_shard(folder, split, number, features, samples, indexes):
    path, index = shard_path(split, number, 1), index_path(split, number, 1)
    for name in (path, index):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with open(folder / path, "wb") as file:
        writer = writer_for(file, features, split)
        for part in np.array_split(np.asarray(indexes, np.int64), 3):
            writer.write(part, as_batch(features, [samples[i] for i in part]))
    (folder / index).write_bytes(writer.record_index())
    return Shard(
        path=path,
        count=writer.count,
        bytes=writer.bytes,
        checksum=writer.checksum,
        index=describe_file(index, [writer.record_index()]),
    )


def write_dataset(folder, features, shard_counts, samples=None, seed=0, extra=None):
    """Write samples in order into shards of the given sizes, by split. Returns the samples."""
    if samples is None:
        samples = make_samples(features, sum(map(sum, shard_counts.values())), seed)
    indexes = itertools.count()
    splits = {}
    for split, counts in shard_counts.items():
        shards = [
            write_shard(folder, split, n, features, samples, list(itertools.islice(indexes, count)))
            for n, count in enumerate(counts)
        ]
        splits[split] = SplitEntry(count=sum(counts), shards=shards)
    manifest = Manifest(
        arrayfeed_version="0",
        features=features,
        encodings=encodings_of(features),
        raw=features,
        transformed=features,
        store="transformed",
        has_graph=False,
        splits=splits,
        split_method="ordered",
        config={},
    )
    files = {**tfds_files(manifest, folder.name), STATISTICS: json.dumps({"splits": {}}).encode()}
    files |= extra or {}
    for path, content in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    entries = tuple(describe_file(path, [content]) for path, content in files.items())
    (folder / MANIFEST).write_bytes(manifest.model_copy(update={"files": entries}).serialize())
    return samples


def assert_same(found, expected):
    """Bit for bit, in type and shape. TensorFlow's text is bytes."""
    found = np.asarray(found, object if expected.dtype == object else None)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        texts = [t.decode() if isinstance(t, bytes) else t for t in found.flat]
        assert texts == list(expected.flat)
    else:
        assert found.tobytes() == expected.tobytes()


def run_python(code, *arguments, python=sys.executable, prefix=(), env=None):
    """Run code in a new process, which must succeed, and return what it printed."""
    command = [*prefix, python, "-c", textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout
