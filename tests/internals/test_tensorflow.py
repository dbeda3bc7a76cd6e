"""Each test fails on the upgrade of TensorFlow that breaks one part of `tf_internals`."""

import numpy as np
import pytest
import tensorflow as tf

from arrayfeed_transforms.apply.tf_internals import SavedGraph, tape_is_recording
from tests.transforms.fitting import fit

X = np.random.default_rng(0).normal(size=(6, 3))
WITH_A_TABLE = """
import tensorflow_transform as tft

def fn(inputs):
    return {"x": inputs["x"], "id": tft.compute_and_apply_vocabulary(inputs["word"])}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    data = {"x": X, "word": np.array(list("bbbaac"), object)}
    fit(folder, data, {"x": ["standardize"]}, source=WITH_A_TABLE, workers=1)
    return SavedGraph(str(folder))


def compute(saved, output, feature, values):
    fetch = saved.layout.outputs[output].port.values
    return saved.run({saved.layout.inputs[feature].values: tf.constant(values)}, [fetch])[fetch]


def test_the_layout_and_the_constants_survive_saving(saved):
    assert list(saved.layout.inputs) == ["x", "word"]
    np.testing.assert_allclose(saved.constants["x", 0]["std"], X.std(), rtol=1e-14)


def test_an_output_is_traced_back_to_its_own_input(saved):
    for output, feature in (("x", "x"), ("id", "word")):
        assert saved.features_behind(saved.layout.outputs[output].port.names) == {feature}


def test_a_part_runs_without_the_other_inputs(saved):
    np.testing.assert_allclose(compute(saved, "x", "x", X), (X - X.mean()) / X.std(), rtol=1e-6)


def test_a_part_keeps_the_lookup_table_that_the_function_captured(saved):
    traced = tf.function(lambda: compute(saved, "id", "word", ["c", "b", "a"]), autograph=False)
    assert traced().numpy().tolist() == [2, 0, 1]


def test_a_recording_tape_is_seen():
    with tf.GradientTape():
        assert tape_is_recording()
    assert not tape_is_recording()
