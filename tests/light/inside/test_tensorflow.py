"""arrayfeed-light beside the TensorFlow that it advises: `load`, a function, LiteRT and ONNX."""

import multiprocessing

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import arrayfeed


def test_load_gives_a_folds_samples(data, expected):
    [(image, index)] = data.fold(1).load("val", 999, x="image", y="_index")
    np.testing.assert_allclose(image, expected(data.fold(1))["image"][index], atol=1e-6)


def test_a_function_runs_but_not_in_a_fork(folder):
    arrays = arrayfeed.open(folder / "function").arrays("train")
    assert arrays[0]["twice"] == 2 * arrays[0]["level"]
    refusal = pytest.raises(arrayfeed.ArrayfeedError, match=r"preprocessing_fn.*spawn")
    with multiprocessing.get_context("fork").Pool(1) as pool, refusal:
        pool.apply_async(arrays.__getitem__, [0]).get(60)


def in_litert(model, values, _):
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    run = tf.lite.Interpreter(model_content=content).get_signature_runner()
    [result] = run(**dict.fromkeys(run.get_input_details(), values)).values()
    return result


def in_onnx(model, values, folder):
    model.export(str(folder / "model.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(None, {session.get_inputs()[0].name: values})[0]


@pytest.mark.parametrize("convert", [in_litert, in_onnx])
@pytest.mark.parametrize("inverse", [False, True])
def test_numeric_chains_give_their_values_when_converted(chains, convert, inverse, tmp_path):
    given, expected = (chains.stored, chains.undone()) if inverse else (chains.raw, chains.stored)
    names = [
        n for n in chains.convertible("complex", "fft", "ifft", "rfft", "stft") if n in expected
    ]
    assert len(names) > 15
    for name in names:
        values, wanted = given[name][0][None], expected[name][0][None]
        values = values if values.dtype.name in ("uint8", "int64") else values.astype("float32")
        inputs = keras.Input(values.shape[1:], dtype=values.dtype.name)
        model = keras.Model(
            inputs, chains.data.layer(name, inverse=inverse, dtype="float32")(inputs)
        )
        model(values)
        found = convert(model, values, tmp_path)
        np.testing.assert_allclose(found, wanted, 0, 3e-5 * abs(wanted).max(), err_msg=name)
