"""A dataset's folder as tf.Transform, TFDV and the reader of its README see it."""

import re

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

from tests.dataset.datasets import assert_same
from tests.support import build, everything

ROWS = 12
SPLIT = {"fractions": {"train": 0.75, "test": 0.25}}


def _inputs():
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=(ROWS, *shape))

    def varying(dtype, *shape):
        shapes = ([n or (row + axis) % 4 for axis, n in enumerate(shape)] for row in range(ROWS))
        return [(50 * random.random(shape)).astype(dtype) for shape in shapes]

    scaled = {"steps": ["standardize"]}
    return {
        "x": (normal(3, 2).astype("f4"), scaled | {"description": "Volts."}),
        "offset": (1e9 + normal(), {"steps": [{"offset": -1e9}]}),
        "image": (random.integers(0, 256, (ROWS, 4, 4), "u1"), {"steps": [{"divide": 255}]}),
        "wave": ((normal(4) + 1j * normal(4)).astype("c8"), {"steps": [{"complex": "real_imag"}]}),
        "spectrum": (normal(4) + 1j * normal(4), {"steps": ["fft"]}),
        "half": (normal(5), scaled | {"dtype": "float16"}),
        "kind": (np.array(["owl", "émeu", "cat"] * 4), {"steps": ["vocabulary"], "dtype": "uint8"}),
        "odd name": (np.array(["a\nb", "c\r"] * 6), {"steps": ["vocabulary"]}),
        "level": (np.arange(ROWS, dtype="i2") % 2 * 7, {"steps": ["vocabulary"]}),
        "target": (normal(), {}),
        "narrowed": (normal(2), {"dtype": "float32"}),
        "flag": (normal() > 0, {}),
        "mask": (normal(2, 2) > 0, {}),
        "ids": (random.integers(-9, 9, (ROWS, 3)), {}),
        "large": (np.uint64(2**64 - 1) - np.arange(ROWS, dtype="u8"), {}),
        "words": (np.array([["a", "bé"]] * ROWS), {}),
        "rows": (varying("f4", None, 2), scaled),
        "columns": (varying("f4", 3, None), scaled),
        "tokens": (varying("i8", None), {}),
        "counts": (varying("u2", None, 2), {"dtype": "int32"}),
        "sizes": (varying("u2", None, None), {}),
        "phasors": (normal(2).astype("c8"), {}),
        "clips": (varying("c8", None), {"steps": [{"scale": 2}]}),
        "planes": (varying("f8", None, None), scaled),
        "scenes": (varying("c16", None, None), {"steps": [{"scale": 2}]}),
    }


INPUTS = _inputs()
RAW = {name: samples for name, (samples, _) in INPUTS.items()}


def built(folder, **keys):
    features = {
        name: feature | ({} if isinstance(samples, list) else {"sample_axis": 0})
        for name, (samples, feature) in INPUTS.items()
    }
    return build(folder, features, arrays=RAW, split=SPLIT, **keys)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return built(tmp_path_factory.mktemp("transformed"))


@pytest.fixture(scope="module")
def raw_data(tmp_path_factory):
    return built(tmp_path_factory.mktemp("raw"), store="raw")


def records(folder):
    """In input order, by the glob that people use."""
    shards = tf.io.gfile.glob([f"{folder}/train/*", f"{folder}/test/*"])
    found = list(tf.data.TFRecordDataset(shards))
    indexes = tf.io.parse_example(found, {"_index": tf.io.FixedLenFeature([], tf.int64)})
    return tf.gather(found, np.argsort(indexes["_index"]))


def raw_example(row, spec):
    """A raw sample, encoded as a client would from the feature spec."""
    example = tf.train.Example()
    for key, parser in spec.items():
        value, field = np.asarray(RAW[key.split("/")[0]][row]), example.features.feature[key]
        if key.endswith("/shape"):
            field.int64_list.value.extend(value.shape)
        elif parser.dtype == tf.float32:
            field.float_list.value.extend(value.ravel().view("f4"))
        elif parser.dtype == tf.int64:
            field.int64_list.value.extend(map(int, value.flat))
        elif value.dtype.kind == "U":
            field.bytes_list.value.extend(text.encode() for text in value.flat)
        else:
            field.bytes_list.value.append(value.tobytes())
    return example.SerializeToString()


def served(output, spec):
    examples = [raw_example(row, spec) for row in range(ROWS)]
    return output.transform_features_layer()(tf.io.parse_example(examples, spec))


def assert_same_tensors(found, expected):
    assert found.keys() == expected.keys()
    for key, tensor in expected.items():
        parts = (tf.nest.flatten(one, expand_composites=True) for one in (found[key], tensor))
        for ours, theirs in zip(*parts, strict=True):
            np.testing.assert_array_equal(ours, theirs, key, strict=True)


def test_the_transformed_schema_parses_every_stored_feature(data):
    spec = tft.TFTransformOutput(data.path).transformed_feature_spec()
    parsed, stored = tf.io.parse_example(records(data.path), spec), everything(data)
    assert {key.split("/")[0] for key in spec} == set(INPUTS)
    for name in ("x", "offset", "image", "wave", "kind", "flag", "ids", "narrowed"):
        np.testing.assert_array_equal(parsed[name], stored[name])
    for name in ("rows", "tokens"):
        assert parsed[name].to_list() == [sample.tolist() for sample in stored[name]]
    assert parsed["target"].numpy().tolist() == [value.tobytes() for value in RAW["target"]]
    assert parsed["planes/shape"].numpy().tolist() == [list(s.shape) for s in RAW["planes"]]


def test_raw_examples_become_the_stored_records(data):
    output = tft.TFTransformOutput(data.path)
    stored = tf.io.parse_example(records(data.path), output.transformed_feature_spec())
    assert_same_tensors(served(output, output.raw_feature_spec()), stored)
    np.testing.assert_allclose(stored["offset"], RAW["offset"] - 1e9, rtol=1e-6)


def test_any_feature_is_transformed_without_the_others(data):
    output = tft.TFTransformOutput(data.path)
    stored = tf.io.parse_example(records(data.path), output.transformed_feature_spec())
    for name in ("x", "rows", "kind", "target"):
        found = served(output, {name: output.raw_feature_spec()[name]})
        assert_same_tensors(found, {name: stored[name]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("image", [bytes(15)]),
        ("image", [bytes(32)]),
        ("counts", [bytes(6)]),
        ("columns", tf.ragged.constant([[1.0] * 4])),
        ("level", np.array([2**16])),
        ("kind", ["unknown"]),
    ],
)
def test_a_request_that_does_not_fit_is_refused(data, name, value):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tft.TFTransformOutput(data.path).transform_raw_features(
            {name: value if name == "columns" else tf.constant(value)}
        )


def test_an_empty_value_is_not_taken_for_zeros(data):
    found = tft.TFTransformOutput(data.path).transform_raw_features({"offset": tf.constant([b""])})
    assert np.isnan(found["offset"])


def test_raw_records_go_through_the_graph(data, raw_data):
    output = tft.TFTransformOutput(raw_data.path)
    parsed = tf.io.parse_example(records(raw_data.path), output.raw_feature_spec())
    stored = tf.io.parse_example(records(data.path), output.transformed_feature_spec())
    assert_same_tensors(output.transform_features_layer()(parsed), stored)


def test_vocabularies_go_by_their_features(data):
    output = tft.TFTransformOutput(data.path)
    assert output.vocabulary_by_name("kind") == [b"cat", b"owl", "émeu".encode()]
    assert output.vocabulary_by_name("odd name") == [b"a\nb", b"c\r"]
    assert output.vocabulary_by_name("level") == [b"0", b"7"]
    assert output.num_buckets_for_transformed_feature("kind") == 3


def test_the_schema_says_what_bytes_hold(data):
    features = {
        f.name: f for f in tft.TFTransformOutput(data.path).transformed_metadata.schema.feature
    }
    assert list(features["half"].annotation.tag) == ["dtype=float16", "shape=[5]"]
    assert list(features["x"].annotation.comment) == ["Volts."]


def test_the_statistics_are_where_tf_transform_looks(data):
    output, stored = tft.TFTransformOutput(data.path), everything(data)
    in_train = np.array(stored["_split"]) == "train"
    paths = output.pre_transform_statistics_path, output.post_transform_statistics_path
    for path, values in zip(paths, (RAW["x"], np.array(stored["x"])), strict=True):
        with open(path, "rb") as file:
            train, test, whole = DatasetFeatureStatisticsList.FromString(file.read()).datasets
        assert (train.name, test.num_examples, whole.name) == ("train", 3, "All Examples")
        for dataset, part in ((train, values[in_train]), (whole, values)):
            features = {feature.path.step[0]: feature for feature in dataset.features}
            found = features["x"].num_stats
            expected = part.mean(dtype="f8"), part.std(dtype="f8"), part.min(), part.max()
            assert (found.mean, found.std_dev, found.min, found.max) == pytest.approx(expected)
            for histogram in found.histograms:
                assert sum(b.sample_count for b in histogram.buckets) == pytest.approx(part.size)
            assert features["rows"].num_stats.common_stats.max_num_values == 6
    with open(paths[0], "rb") as file:
        whole = DatasetFeatureStatisticsList.FromString(file.read()).datasets[-1]
    [kind] = (f.string_stats for f in whole.features if f.path.step == ["kind"])
    assert {top.value: top.frequency for top in kind.top_values} == {"cat": 4, "owl": 4, "émeu": 4}


@pytest.mark.parametrize("which", ["data", "raw_data"])
def test_the_lines_in_its_readme_run(request, monkeypatch, which):
    data = request.getfixturevalue(which)
    monkeypatch.chdir(data.path)
    with open("README.md") as file:
        code = "".join(re.findall(r"```python\n(.*?)```", file.read(), re.DOTALL))
    exec(code, names := {})
    stored = data.arrays("train", raw=which == "raw_data")
    assert sum(len(batch["x"]) for batch in names["train"]) == len(stored)
    for found, expected in zip(names["samples"].as_numpy_iterator(), stored, strict=True):
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            value = np.array(value, object) if isinstance(value, str) else value
            is_widened = data.manifest.encodings[name] == "int64_list"
            assert_same(found[name], value.astype("i8") if is_widened else value)


def test_a_dataset_without_steps_has_its_schemas(tmp_path):
    arrays = {"x": RAW["x"], "y": np.arange(ROWS)}
    data = build(tmp_path, {"x": {}, "y": {}}, arrays=arrays, sample_axis=0)
    output = tft.TFTransformOutput(data.path)
    for spec in (output.raw_feature_spec(), output.transformed_feature_spec()):
        assert_same_tensors(tf.io.parse_example(records(data.path), spec), arrays)


@pytest.mark.parametrize("steps", [["standardize"], [{"scale": 2}]], ids=["fitted", "shared"])
def test_a_fold_is_such_a_folder_too(tmp_path, steps):
    features = {"x": {"steps": steps}, "y": {"steps": [{"vocabulary": ["owl", "émeu", "cat"]}]}}
    arrays = {"x": RAW["image"], "y": RAW["kind"]}
    fold = build(tmp_path, features, arrays=arrays, sample_axis=0, split={"folds": 2}).fold(1)
    output = tft.TFTransformOutput(fold.path)
    parsed = tf.io.parse_example(records(tmp_path / "out"), output.raw_feature_spec())
    expected = fold.arrays(["train", "val"], order="input")[:]
    assert_same_tensors(output.transform_features_layer()(parsed), expected)
    assert output.transformed_feature_spec()["x"].shape == [4, 4]
    assert output.vocabulary_size_by_name("y") == 3
    with open(output.pre_transform_statistics_path, "rb") as file:
        datasets = DatasetFeatureStatisticsList.FromString(file.read()).datasets
    assert [(one.name, one.num_examples) for one in datasets[:2]] == [("train", 6), ("val", 6)]


def test_a_functions_ids_keep_their_range_and_its_graph_names_no_folder(tmp_path):
    def function(inputs):
        ids = tft.compute_and_apply_vocabulary(inputs["y"], vocab_filename="birds")
        return {"id": ids, "bucket": tft.bucketize(inputs["x"], 2)}

    arrays, folder = {"x": RAW["target"].astype("f4"), "y": RAW["kind"]}, tmp_path / "émile"
    keys = {"features": {"x": {}, "y": {}}, "arrays": arrays, "sample_axis": 0}
    data = build(folder, preprocessing_fn=function, **keys)
    for path in (data.path, build(folder, output="again", reuse_fit=data.path, **keys).path):
        output = tft.TFTransformOutput(path)
        assert output.num_buckets_for_transformed_feature("bucket") == 2
        assert output.transformed_domains()["id"].max == 2
        assert output.vocabulary_size_by_name("birds") == 3
        ids = output.transform_raw_features({"y": tf.constant(RAW["kind"])})["id"]
        assert ids.numpy().tolist() == everything(data)["id"]
    for path in (path for path in folder.rglob("*") if path.is_file()):
        assert b"mile/" not in path.read_bytes(), path
