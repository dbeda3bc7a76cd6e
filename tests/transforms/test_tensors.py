"""Augmented floats in place of whole numbers, and `inverse` on tensors and without TensorFlow."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms.apply import Graph, Inverse
from arrayfeed_transforms.apply.fitted import from_report
from tests.transforms import reference
from tests.transforms.fitting import assert_same, layer_of

INVERTIBLE = ["channel", "polar", "still complex", "image", "tiny", "chain", "level", "target"]


def every_way(graph, name, values):
    (mapped,) = tf.data.Dataset.from_tensors({name: values}).map(graph.transform)
    return [graph.transform({name: values})[name], mapped[name], layer_of(graph, name)(values)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_fractions_of_an_image_go_through_its_steps(fitted, dtype):
    noisy = (fitted.data["image"] + np.random.default_rng(0).normal(0, 30, (4, 4, 3))).astype(dtype)
    assert noisy.min() < 0 < 255 < noisy.max()
    for found in every_way(fitted.graph, "image", noisy):
        assert_same(np.asarray(found), (noisy.astype(float) / 255).astype(np.float32))


def test_fractions_pass_padding_and_fitted_steps(fitted):
    padded = np.log1p([np.pad(row, (0, 3))[:3].astype(float) for row in fitted.data["counts"]])
    spread = np.where(padded.std(axis=0), padded.std(axis=0), 1)
    expected = (np.log1p([[0.5, 2.25, 0]]) - padded.mean(axis=0)) / spread
    for found in every_way(fitted.graph, "counts", np.array([[0.5, 2.25]])):
        np.testing.assert_allclose(np.asarray(found), expected, rtol=2e-7)


def test_fractions_are_cast_to_a_float_dtype_and_to_no_other():
    raw = {"x": FeatureType("uint8", ())}
    assert Graph(None, raw, {"x": "float32"}).transform({"x": [0.5]})["x"] == 0.5
    with pytest.raises(UsageError, match="lose its fraction"):
        Graph(None, raw, {"x": "int32"}).transform({"x": [0.5]})


def test_a_model_rotates_images_before_the_layer(fitted):
    raw = keras.Input((4, 4, 3), dtype="uint8")
    turned = keras.layers.RandomRotation(0.2, seed=0)(raw)
    model = keras.Model(raw, [turned, layer_of(fitted.graph, "image")(turned)])
    turned, scaled = model(fitted.data["image"], training=True)
    assert np.any(np.asarray(turned) % 1)
    np.testing.assert_allclose(scaled, turned / 255, rtol=2e-7)


def test_tensors_are_inverted_as_arrays_are(fitted):
    names = [*INVERTIBLE, "word", "big"]
    stored = fitted.graph.apply(fitted.data, names)
    expected, layer = Inverse(fitted.graph)(stored), layer_of(fitted.graph, *names, inverse=True)
    inputs = {name: keras.Input(v.shape[1:], dtype=v.dtype.name) for name, v in stored.items()}
    for found in (tf.function(Inverse(fitted.graph).__call__)(stored), layer(stored)):
        assert [word.decode() for word in found["word"].numpy()] == list(fitted.data["word"])
        assert_same(found["big"].numpy(), fitted.data["big"])
        for name in INVERTIBLE:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-12, strict=True)
        for name, declared in layer(inputs).items():
            assert (declared.shape[1:], declared.dtype) == (
                found[name].shape[1:],
                found[name].dtype,
            )


def test_a_ragged_batch_is_inverted(fitted):
    ids = tf.ragged.constant([[2, 0], [], [3]], tf.int64)
    found = tf.function(Inverse(fitted.graph).__call__)({"words": ids})["words"]
    assert found.to_list() == [[b"cat", b"dog"], [], ["émeu".encode()]]


def test_a_gradient_passes_through_inverse(fitted):
    scaled = tf.constant([[0.0], [1.5]])
    with tf.GradientTape() as tape:
        tape.watch(scaled)
        raw = Inverse(fitted.graph)({"offset": scaled})["offset"]
    assert raw.shape == (2, 1)
    np.testing.assert_allclose(tape.gradient(raw, scaled), fitted.data["offset"].std(), rtol=1e-6)
    assert isinstance(Inverse(fitted.graph)({"offset": scaled})["offset"], np.ndarray)


def test_a_saved_model_gives_physical_units(fitted, tmp_path):
    scaled = keras.Input((1,))
    keras.Model(scaled, layer_of(fitted.graph, "offset", inverse=True)(scaled)).save(
        tmp_path / "m.keras"
    )
    values = fitted.data["offset"]
    found = keras.saving.load_model(tmp_path / "m.keras").predict(np.array([[2.0]]), verbose=0)
    np.testing.assert_allclose(found - 1e9, [[values.mean() + 2 * values.std() - 1e9]], atol=1e-5)


def test_tensors_that_have_no_inverse_are_refused(fitted):
    with pytest.raises(UsageError, match="no inverse"):
        layer_of(fitted.graph, "scores", inverse=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="has the ids 0 to 2"):
        layer_of(fitted.graph, "big", inverse=True)(tf.constant([3]))


def test_the_reported_constants_give_what_the_graph_gives(fitted):
    graph, names = fitted.graph, [*INVERTIBLE, "word", "words", "big", "series", "flat"]
    report = json.loads(json.dumps(graph.fitted, default=np.ndarray.tolist))
    program = from_report(report, recipe=graph.recipe, raw=graph.raw, types=graph.types)
    stored = graph.apply(fitted.data)
    for name, found in program.apply(fitted.data).items():
        assert found[-1].dtype == stored[name][-1].dtype
        reference.assert_close(found, stored[name], 1e-12)
    found = Inverse(program)({name: stored[name] for name in names})
    for name, expected in Inverse(graph)({name: stored[name] for name in names}).items():
        assert_same(found[name], expected)
