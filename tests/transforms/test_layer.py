"""The graph inside Keras 3 models."""

import pickle
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.errors import UsageError
from arrayfeed_transforms.apply import Graph
from tests.transforms.fitting import assert_same, layer_of, type_of


def inputs_for(data, names):
    kinds = {name: type_of(data[name]) for name in names}
    return {name: keras.Input(k.shape, dtype=k.dtype, name=name) for name, k in kinds.items()}


def test_a_layer_gives_the_stored_values(fitted):
    stored = fitted.graph.apply(fitted.data)
    for name in ("channel", "polar", "image", "mask", "word", "half", "exact"):
        result = layer_of(fitted.graph, name)(tf.constant(fitted.data[name]))
        assert_same(result.numpy(), stored[name])


def test_a_layer_takes_varying_shapes_ragged_or_dense(fitted):
    layer, stored = layer_of(fitted.graph, "tokens"), fitted.graph.apply(fitted.data)["tokens"]
    ragged = tf.ragged.constant([row.tolist() for row in fitted.data["tokens"]])
    assert_same([row.numpy() for row in layer(ragged)], stored)
    assert_same(layer(fitted.data["tokens"][3][None]).numpy(), stored[3][None])


def test_a_model_trains_on_raw_input(fitted):
    keras.utils.set_random_seed(0)
    image = fitted.data["image"]
    layers = [layer_of(fitted.graph, "image"), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((4, 4, 3), dtype="uint8"), *layers])
    model.compile(keras.optimizers.SGD(0.02), "mse")
    losses = model.fit(image, image[:, 0, 0, 0] / 255, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_xla_compiles_a_layer_unless_it_would_drop_a_check(fitted):
    assert not layer_of(fitted.graph, "big").supports_jit
    model = keras.Sequential(
        [keras.Input((4, 3), dtype="float64"), layer_of(fitted.graph, "chain")]
    )
    model.compile(jit_compile=True)
    result = model.predict(tf.data.Dataset.from_tensors(fitted.data["chain"]), verbose=0)
    assert model.jit_compile
    np.testing.assert_allclose(result, fitted.graph.apply(fitted.data)["chain"], rtol=2e-7)


def test_a_layer_refuses_a_signal_that_keras_has_rounded_away(fitted):
    layer, values = layer_of(fitted.graph, "offset"), fitted.data["offset"]
    with pytest.raises(UsageError, match="'offset' varies too little"):
        keras.Model(raw := keras.Input(()), layer(raw))
    for eagerly in (True, False):
        model = keras.Sequential([keras.Input((), dtype="float64"), layer])
        model.compile(run_eagerly=eagerly)
        with pytest.raises(UsageError, match="'offset' varies too little"):
            model.predict(values, verbose=0)
    assert_same(np.asarray(model(values)), fitted.graph.apply(fitted.data)["offset"])
    assert layer_of(fitted.graph, "offset", accept=["rounding"])(values.astype("f4")).shape[0]
    batches = tf.data.Dataset.from_tensors(fitted.data["offset"])
    assert_same(model.predict(batches, verbose=0), fitted.graph.apply(fitted.data)["offset"])


def test_a_layer_explains_bad_input(fitted):
    with pytest.raises(UsageError, match="Did you mean 'image'"):
        layer_of(fitted.graph, "imag")
    with pytest.raises(UsageError, match=r"\[batch, 4, 4, 3\]"):
        layer_of(fitted.graph, "image")(keras.Input((4, 4)))
    with pytest.raises(UsageError, match=r"keys \['own', 'clean'\]"):
        layer_of(fitted.graph, "clean")(keras.Input((6,)))


RELOAD = """
import pickle, sys
import numpy as np, tensorflow as tf
sys.modules["apache_beam"] = sys.modules["tensorflow_transform"] = None
batch, expected = pickle.load(open("expected.pickle", "rb"))
batch = {name: tf.constant(values) for name, values in batch.items()}
exported = tf.saved_model.load("exported")
results = [exported.serve(batch)]
assert "arrayfeed" not in sys.modules
import arrayfeed.keras, keras
results.append(keras.saving.load_model("model.keras")(batch))
for result in results:
    for name, values in expected.items():
        np.testing.assert_array_equal(result[name].numpy(), values, strict=True)
"""


@pytest.mark.slow
def test_a_saved_model_outlives_the_dataset(fitted, custom, tmp_path):
    """`id` needs a lookup table with a file, and `channel` is complex."""
    inputs, outputs, batch, expected = {}, {}, {}, {}
    for case, names in ((fitted, ("channel", "image", "tiny")), (custom, ("id", "ratio"))):
        copy = shutil.copytree(case.folder / "transform_fn", tmp_path / "data" / "transform_fn")
        graph = Graph(str(copy.parent), {name: type_of(s) for name, s in case.data.items()})
        given = inputs_for(case.data, graph.sources(names))
        layer = layer_of(graph, *names)
        shutil.rmtree(copy.parent)
        inputs, outputs = inputs | given, outputs | layer(given)
        batch |= {name: case.data[name] for name in given}
        expected |= {name: case.graph.apply(case.data)[name] for name in names}
    model = keras.Model(inputs, outputs)
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"), verbose=False)
    (tmp_path / "expected.pickle").write_bytes(pickle.dumps((batch, expected)))
    done = subprocess.run(
        [sys.executable, "-c", RELOAD], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_spectra_are_undone_within_a_model(fitted):
    graph = fitted.graph
    for name in ("k space", "spectrum"):
        raw, undo = fitted.data[name], layer_of(graph, name, inverse=True)
        values = tf.constant(graph.transform({name: raw})[name])
        with tf.GradientTape() as tape:
            tape.watch(values)
            undone = tf.function(undo)(values)
        np.testing.assert_allclose(undone, raw, atol=1e-5)
        assert np.isfinite(tape.gradient(undone, values)).all()
        compiled = tf.function(layer_of(graph, name), jit_compile=True)
        np.testing.assert_allclose(compiled(raw), values, atol=1e-5)
    signals = fitted.data["frames"]
    spectra = layer_of(graph, "frames")(tf.ragged.stack(signals))
    undone = tf.function(layer_of(graph, "frames", inverse=True))(spectra)
    assert undone.row_lengths().numpy().tolist() == list(map(len, signals))
    np.testing.assert_allclose(undone.flat_values, np.concatenate(signals), atol=1e-5)
