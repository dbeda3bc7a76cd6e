"""apply, transform, inverse and their errors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.errors import DamagedDatasetError, SampleError, UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms.apply import Graph, Inverse
from arrayfeed_transforms.apply.finite import check_finite
from arrayfeed_transforms.tensor_batch import TensorBatch
from tests.transforms.fitting import assert_same, type_of


@pytest.mark.parametrize("rows", [slice(0), slice(0, 1), slice(5, 18)], ids=str)
def test_a_sample_does_not_depend_on_its_batch(fitted, rows):
    whole = fitted.graph.apply(fitted.data)
    part = fitted.graph.apply({name: samples[rows] for name, samples in fitted.data.items()})
    for name in whole:
        assert_same(part[name], whole[name][rows])


def test_threads_transform_features_of_their_own(fitted):
    whole = fitted.graph.apply(fitted.data)
    graph = Graph(str(fitted.folder), {name: type_of(s) for name, s in fitted.data.items()})
    names = 2 * ["channel", "series", "word", "target", "exact"]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda name: graph.transform({name: fitted.data[name]}), names)
    for name, result in zip(names, results, strict=True):
        assert list(result) == [name]
        assert_same(result[name], whole[name])


@pytest.mark.parametrize("fixture", ["fitted", "custom"])
def test_tensors_in_tf_data_give_the_same_bits(fixture, request):
    case = request.getfixturevalue(fixture)

    def as_tensors(samples):
        if not isinstance(samples, list):
            return samples
        return np.concatenate([s.ravel() for s in samples]), np.array([s.shape for s in samples])

    def apply(raw):
        batches = {
            name: TensorBatch(raw[name][0], kind.shape, raw[name][1])
            if kind.varies
            else TensorBatch(raw[name], kind.shape)
            for name, kind in case.graph.raw.items()
        }
        results = case.graph.apply_batches(batches, list(case.graph.types))
        return {name: (b.values, b.sizes) if b.varies else b.values for name, b in results.items()}

    batch = {name: as_tensors(samples) for name, samples in case.data.items()}
    (result,) = tf.data.Dataset.from_tensors(batch).map(
        tf.autograph.experimental.do_not_convert(apply)
    )
    expected = {name: as_tensors(s) for name, s in case.graph.apply(case.data).items()}
    tf.nest.map_structure(lambda ours, theirs: assert_same(ours.numpy(), theirs), result, expected)


def test_transform_takes_lists_tensors_and_other_types(fitted):
    graph, image = fitted.graph, fitted.data["image"][:2]
    expected = graph.apply({"image": image})["image"]
    for batch in (image.tolist(), image.astype(np.float64), tf.constant(image), list(image)):
        assert_same(graph.transform({"image": batch})["image"], expected)
    assert graph.transform({"image": image})["image"].flags.writeable
    (mapped,) = tf.data.Dataset.from_tensors({"image": image}).map(graph.transform)
    assert_same(mapped["image"].numpy(), expected)
    for words in ([["cat"], []], tf.ragged.constant([["cat"], []])):
        assert [ids.tolist() for ids in graph.transform({"words": words})["words"]] == [[2], []]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.zeros(3), "takes a dict"),
        ({"imag": 0}, "Did you mean 'image'"),
        ({"image": np.zeros((4, 4, 3))}, r"\[batch, 4, 4, 3\], but got \[4, 4, 3\]. That is one"),
        ({"offset": np.zeros((2, 1))}, "Drop the last axis"),
        ({"tokens": [[0.5]]}, "0.5 would lose its fraction"),
        ({"mask": [[0.5, 1]]}, "0.5 would lose its fraction"),
        ({"image": np.full((1, 4, 4, 3), 256)}, "256 is outside the range of uint8"),
        ({"offset": [1j]}, "takes float64, but got complex128"),
        ({"word": [1]}, "takes text"),
        ({"own": [[1], [1, 2]]}, "unequal lengths"),
        ({"series": [np.zeros((2, 2, 2))]}, r"\[batch, \?, 3, \?\]"),
        ({"offset": [1], "word": ["cat", "dog"]}, "as many samples"),
        ({"clean": np.ones((1, 6))}, "also needs 'own'"),
        ({"word": ["cat", "cow"]}, "sample 1 of the batch: the label 'cow' is not in"),
        ({"words": [["cat"], [], ["cow", "cat"]]}, "sample 2 .* 'cow'"),
        ({"big": [7]}, "label 7 is not in"),
        ({"tokens": [[], [0, 1], [2, 3]]}, "sample 2 .* ids from 0 to 2, but got 3"),
        ({"scores": [[0, 1, 2, 3], [0, np.nan, 1, 1]]}, "sample 1 .* NaN"),
    ],
)
def test_transform_explains_bad_input(fitted, batch, message):
    with pytest.raises(UsageError, match=message):
        fitted.graph.transform(batch)


def test_an_unknown_label_stops_a_tensor_too(fitted):
    with pytest.raises(tf.errors.InvalidArgumentError, match="cow"):
        fitted.graph.apply_to_tensors({"word": tf.constant(["cow"])}, ["word"])


def test_inverse_gives_the_original_units(fitted):
    stored = fitted.graph.apply(fitted.data)
    numeric = ["channel", "polar", "still complex", "image", "chain", "level", "series", "target"]
    labels = ["word", "words", "big", "exact"]
    back = Inverse(fitted.graph)({n: stored[n] for n in [*numeric, *labels, "offset", "flat"]})
    for name in numeric:
        for ours, raw in zip(back[name], fitted.data[name], strict=True):
            np.testing.assert_allclose(ours, raw, rtol=1e-5, atol=1e-5)
    for name in [*labels, "flat"]:
        assert_same(back[name], fitted.data[name])
    np.testing.assert_allclose(back["offset"], fitted.data["offset"], rtol=0, atol=1e-6)
    assert Inverse(fitted.graph)({"word": [[0.1, 0.7, 0.1, 0.1]]})["word"].tolist() == ["cat"]


@pytest.mark.parametrize("name", ["gaps", "own", "waves", "scores"])
def test_a_lossy_step_has_no_inverse(fitted, name):
    with pytest.raises(UsageError, match=f"Feature '{name}', step .* no inverse"):
        Inverse(fitted.graph)({name: fitted.graph.apply(fitted.data)[name]})


@pytest.mark.parametrize("ids", [[-1], [3], [0.5]])
def test_inverse_refuses_what_is_no_id(fitted, ids):
    with pytest.raises(UsageError, match="has the ids 0 to 2"):
        Inverse(fitted.graph)({"big": ids})


def test_only_new_nan_and_infinity_stop_the_writer(fitted):
    def check(**raw):
        check_finite(fitted.graph, raw, fitted.graph.apply(raw))

    check(**fitted.data)
    check(level=np.array([[1, np.nan, np.inf]]), channel=np.full((1, 3, 2), np.nan + 1j))
    check(waves=[np.array([np.nan + 0j])], series=[np.full((1, 3, 2), np.inf)])
    with pytest.raises(SampleError, match=r"'level', sample 1 .* -inf at \[2\] out of the value 0"):
        check(level=np.array([[1, 1, 1], [np.nan, 1, 0]]))
    with pytest.raises(SampleError, match=r"'waves', sample 1"):
        check(waves=[np.array([1j]), np.array([np.nan, 1e300 + 0j])])


def cast_both_ways(values, dtype):
    graph = Graph(None, {"x": FeatureType(values.dtype.name, ())}, {"x": dtype})
    return (
        lambda: graph.apply({"x": values})["x"],
        lambda: graph.apply_to_tensors({"x": tf.constant(values)}, ["x"])["x"].numpy(),
    )


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.array([0.0, 255.0]), "uint8"),
        (np.array([0, 1]), "bool"),
        (np.array([True, False]), "complex64"),
        (np.array([-(2.0**63)]), "int64"),
        (np.array([2**63 - 1], np.uint64), "int64"),
        (np.array([1 + 2**-11 + 2**-40, np.nan, -np.inf, 0.1, 65519.999]), "float16"),
        (np.array([0.1 + 1j, np.nan]), "complex64"),
    ],
)
def test_dtype_casts_as_numpy_does(values, dtype):
    for cast in cast_both_ways(values, dtype):
        assert_same(cast(), values.astype(dtype))


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        (np.array([0, 256]), "uint8", "256 is outside"),
        (np.array([0, -1], np.int8), "uint64", "-1 is outside"),
        (np.array([0, 2**63], np.uint64), "int64", "outside"),
        (np.array([0, 2.0**63]), "int64", "outside"),
        (np.array([0, 2]), "bool", "outside"),
        (np.array([0, 1.5]), "int32", "fraction"),
        (np.array([0, np.nan]), "int32", "no equal"),
        (np.array([np.inf, 1e39]), "float32", "outside"),
        (np.array([0, 70_000]), "float16", "outside"),
        (np.array([0, 1e39j]), "complex64", "outside"),
    ],
)
def test_dtype_refuses_a_loss(values, dtype, message):
    in_numpy, in_tensorflow = cast_both_ways(values, dtype)
    with pytest.raises(SampleError, match=f"sample 1 .*{message}"):
        in_numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot hold"):
        in_tensorflow()


def test_a_missing_graph_is_damage(tmp_path):
    with pytest.raises(DamagedDatasetError, match="cannot be loaded"):
        Graph(str(tmp_path), {"x": FeatureType("float32", ())}).transform({"x": [1]})
