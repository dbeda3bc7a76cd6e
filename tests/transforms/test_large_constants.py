"""Constants so large that the graph refers to them, and does not contain them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import arrayfeed.keras  # noqa: F401
from tests.support import build, everything

pytestmark = pytest.mark.slow
X = np.random.default_rng(0).normal(3, 2, (12, 150, 150)).astype(np.float32)


def expected(train):
    x, train = X.astype(np.float64), train.astype(np.float64)
    scaled, fitted = ((own - train.min(0)) / np.ptp(train, axis=0) for own in (x, train))
    return (scaled - fitted.mean(0)) / fitted.std(0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    steps = [{name: {"per": "element"}} for name in ("minmax", "standardize")]
    keys = {"arrays": {"x": X}, "sample_axis": 0, "split": {"folds": 2}}
    return build(tmp_path_factory.mktemp("large"), {"x": {"path": "x", "steps": steps}}, **keys)


def test_no_function_of_the_graph_holds_a_copy(data):
    function = tf.saved_model.load(f"{data.path}/transform_fn").transform_fn
    assert function.graph.as_graph_def().ByteSize() < X[0].nbytes


def test_the_dataset_and_a_fold_match_numpy(data):
    np.testing.assert_allclose(everything(data)["x"], expected(X), atol=1e-5)
    fold = data.fold(1)
    train = fold.arrays("train", with_index=True)[:]["_index"]
    np.testing.assert_allclose(fold.transform({"x": X})["x"], expected(X[train]), 1e-5, 1e-5)


def test_every_user_of_the_graph_agrees(data, tmp_path):
    stored, raw = np.array(everything(data)["x"]), keras.Input(X.shape[1:])
    model = keras.Model(raw, data.layer("x")(raw))
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "served"), verbose=False)
    for found in (
        data.transform({"x": X})["x"],
        keras.saving.load_model(tmp_path / "model.keras")(X),
        tf.saved_model.load(str(tmp_path / "served")).serve(X),
        tft.TFTransformOutput(str(data.path)).transform_raw_features({"x": tf.constant(X)})["x"],
    ):
        np.testing.assert_array_equal(found, stored)
    np.testing.assert_allclose(data.inverse({"x": stored})["x"], X, atol=1e-5)
