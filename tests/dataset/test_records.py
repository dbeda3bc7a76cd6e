"""What ShardWriter writes, as TensorFlow, protobuf and TFDS read it."""

import io

import numpy as np
import pytest
import tensorflow as tf

import arrayfeed
from arrayfeed.dataset.format import records
from arrayfeed.dataset.format.manifest import Manifest, SplitEntry, describe_file
from arrayfeed.dataset.format.records import shard_path
from arrayfeed.dataset.format.tfds import tfds_files
from arrayfeed.errors import DamagedDatasetError, SampleError, UsageError
from arrayfeed.schema import FeatureType
from tests.dataset.datasets import (
    EVERY_KIND,
    SIMPLE,
    as_batch,
    assert_same,
    make_samples,
    write_dataset,
    write_shard,
    writer_for,
)


@pytest.mark.parametrize("features", [SIMPLE, EVERY_KIND], ids=["fixed", "every kind"])
def test_protobuf_parses_the_documented_example(tmp_path, features):
    samples = make_samples(features, 20)
    shard = write_shard(tmp_path, "val", 0, features, samples, range(20))
    found = list(tf.data.TFRecordDataset(str(tmp_path / shard.path)).as_numpy_iterator())
    assert len(found) == 20
    for index, (record, sample) in enumerate(zip(found, samples, strict=True)):
        expected = tf.train.Example()
        fields = expected.features.feature
        fields["_index"].int64_list.value.append(index)
        fields["_split"].bytes_list.value.append(b"val")
        for name, value in sample.items():
            if features[name].is_text:
                fields[name].bytes_list.value.extend(text.encode() for text in value.flat)
            elif features[name].shape.count(None) > 1:
                fields[f"{name}/value"].bytes_list.value.append(value.tobytes())
                fields[f"{name}/shape"].int64_list.value.extend(value.shape)
            elif value.dtype == "float32":
                fields[name].float_list.value.extend(value.flat)
            elif value.dtype == "int64" or name in ("small id", "flag"):
                fields[name].int64_list.value.extend(map(int, value.flat))
            else:
                fields[name].bytes_list.value.append(value.tobytes())
        assert str(tf.train.Example.FromString(record)) == str(expected)  # NaN equals nothing.


def test_the_writer_describes_its_file(tmp_path):
    shard = write_shard(tmp_path, "train", 3, EVERY_KIND, make_samples(EVERY_KIND, 7), range(7))
    entry = describe_file(shard.path, [(tmp_path / shard.path).read_bytes()])
    assert shard.path == "train/train-00003.tfrecord"
    assert (shard.count, shard.bytes, shard.checksum) == (7, entry.bytes, entry.checksum)


def test_tensorflow_parses_indexes_of_every_size(tmp_path):
    index = np.array([0, 127, 128, 2**31, 2**63 - 1])
    with open(tmp_path / "shard", "wb") as file:
        writer_for(file, SIMPLE, "train").write(index, as_batch(SIMPLE, make_samples(SIMPLE, 5)))
    batch = tf.data.TFRecordDataset(str(tmp_path / "shard")).batch(5).get_single_element()
    parsed = tf.io.parse_example(batch, {"_index": tf.io.FixedLenFeature([], tf.int64)})
    assert parsed["_index"].numpy().tolist() == index.tolist()


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize(("bits", "width"), [(7, 1), (8, 2), (28, 4), (56, 8), (57, 10), (64, 10)])
def test_integers_take_no_more_bytes_than_they_need(tmp_path, rng, count, bits, width):
    values = rng.integers(2**bits, size=(9, count), dtype="u8").view("i8")
    values[:, 0] = np.uint64(2**bits - 1).view("i8")
    features = {"x": FeatureType("int64", (count,)), "v": FeatureType("int64", (None,))}
    write_dataset(tmp_path, features, {"train": [9]}, [{"x": row, "v": row} for row in values])
    size = (tmp_path / "train/train-00000.tfrecord").stat().st_size
    assert 0 < size / 9 - 2 * count * width < 120
    for found in arrayfeed.open(tmp_path).arrays("train")[:].values():
        assert_same(found, values)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace(f" {count}\n", f" {count // 3}\n"))
    with pytest.raises(DamagedDatasetError, match="its features are not those"):
        arrayfeed.open(tmp_path).arrays("train")[0]


def test_memory_order_and_byte_order_do_not_reach_the_file():
    features = {"x": FeatureType("int32", (3, 2)), "v": FeatureType("int32", (None, 2))}
    values = np.arange(24, dtype="<i4").reshape(4, 3, 2)
    written = []
    for given in (values, np.asfortranarray(values.astype(">i4"))):
        file = io.BytesIO()
        writer_for(file, features, "train").write(np.arange(4), {"x": given, "v": list(given)})
        written.append(file.getvalue())
    assert written[0] == written[1]


@pytest.mark.parametrize(
    "values",
    [np.zeros((2, 3), "float64"), np.zeros((2, 1), "float32"), np.zeros((1, 3), "float32")],
)
def test_samples_of_another_type_shape_or_count_are_refused(values):
    writer = writer_for(io.BytesIO(), {"x": FeatureType("float32", (3,))})
    with pytest.raises(ValueError, match="Feature 'x'"):
        writer.write(np.arange(2), {"x": values})


def test_text_that_is_not_unicode_names_its_sample():
    writer = writer_for(io.BytesIO(), {"t": FeatureType("string", ())})
    with pytest.raises(SampleError, match=r"'t', sample 1 .* not valid Unicode"):
        writer.write(np.arange(2), {"t": np.array(["fine", "half \ud800"], object)})


def test_text_of_varying_shape_is_refused():
    with pytest.raises(UsageError, match="same shape"):
        writer_for(io.BytesIO(), {"t": FeatureType("string", (None,))}, "train")


def test_a_record_past_protobufs_limit_names_its_sample(monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 500)
    writer = writer_for(io.BytesIO(), {"v": FeatureType("float64", (None,))})
    with pytest.raises(SampleError, match=r"'v', sample 1 .* 2 GiB"):
        writer.write(np.arange(2), {"v": [np.zeros(1), np.zeros(100)]})


def test_tfds_gives_the_same_values(tmp_path):
    tfds = pytest.importorskip("tensorflow_datasets")
    counts = {"train": [5, 0, 4], "val-2": [0, 3], "test": [0]}
    samples = write_dataset(tmp_path, EVERY_KIND, counts)
    builder = tfds.builder_from_directory(tmp_path)
    assert {n: s.num_examples for n, s in builder.info.splits.items()} == {"train": 9, "val-2": 3}
    decoders = {"uint32": tfds.decode.SkipDecoding()}  # TFDS cannot decode this type from bytes.
    found = list(builder.as_dataset(split="all", decoders=decoders).as_numpy_iterator())
    assert sorted(sample["_index"] for sample in found) == list(range(12))
    for sample in found:
        sample["uint32"] = np.frombuffer(sample["uint32"], "<u4").reshape(2, 3)
        for name, expected in samples[sample["_index"]].items():
            assert_same(sample[name], expected)


@pytest.mark.parametrize("shards", [99_999, 100_000])
@pytest.mark.slow
def test_tfds_finds_the_last_of_very_many_shards(tmp_path, shards):
    tfds = pytest.importorskip("tensorflow_datasets")
    samples = write_dataset(tmp_path, {"x": EVERY_KIND["float32"]}, {"train": [1]})
    manifest = Manifest.parse((tmp_path / "manifest.json").read_bytes(), "")
    [shard] = manifest.splits["train"].shards
    own = (shard.model_copy(update={"path": shard_path("train", n, shards)}) for n in range(shards))
    split = SplitEntry(count=shards, shards=tuple(own))
    (tmp_path / shard.path).rename(tmp_path / split.shards[-1].path)
    manifest = manifest.model_copy(update={"splits": {"train": split}})
    for name, text in tfds_files(manifest, "many").items():
        (tmp_path / name).write_bytes(text)
    [found] = tfds.builder_from_directory(tmp_path).as_dataset("train[-1:]").as_numpy_iterator()
    assert_same(found["x"], samples[0]["x"])
