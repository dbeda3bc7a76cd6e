"""`layer`, on the backend that KERAS_BACKEND names."""

import keras
import numpy as np
import pytest

import arrayfeed

BACKEND = keras.backend.backend()
numpy = keras.ops.convert_to_numpy


def test_a_layer_gives_the_stored_records(chains):
    given = {name: samples[0][None] for name, samples in chains.raw.items()}
    layer = chains.data.layer(*given, accept=["rounding"])
    declared = layer({n: keras.Input(v.shape[1:], dtype=v.dtype.name) for n, v in given.items()})
    for name, found in layer(given).items():
        stored = chains.stored[name][0][None]
        np.testing.assert_allclose(numpy(found), stored, 0, 3e-5 * abs(stored).max(), err_msg=name)
        assert all(n in (None, m) for n, m in zip(declared[name].shape, stored.shape, strict=True))


def test_a_model_trains_in_physical_units_and_is_saved(data, raw, tmp_path):
    keras.utils.set_random_seed(0)
    network = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    steps = [data.layer("image"), *network, data.layer("level", inverse=True)]
    model = keras.Sequential([keras.Input((None, None, 3), dtype="uint8"), *steps])
    model.compile(keras.optimizers.Adam(0.03), "mean_absolute_percentage_error")
    history = model.fit(raw["image"], raw["level"][:, None], epochs=8, verbose=0).history
    assert history["loss"][-1] < 5 < history["loss"][0]
    model.save(tmp_path / "model.keras")
    whole = np.tile(raw["image"][:3], (1, 5, 7, 1))
    found = keras.saving.load_model(tmp_path / "model.keras").predict(whole, verbose=0)
    np.testing.assert_allclose(found[:, 0], raw["level"][:3], rtol=0.15)


def test_fit_takes_a_generator_of_batches(data):
    batches = data.batches("train", 32, shuffle=True, x="image", y="level")
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    passes = (batch for _ in range(3) for batch in batches)
    losses = model.fit(passes, epochs=3, steps_per_epoch=len(batches), verbose=0).history["loss"]
    assert losses[2] < losses[0]


def test_a_rounded_signal_is_refused(data, raw):
    with pytest.raises(arrayfeed.ArrayfeedError, match="varies too little"):
        model = keras.Sequential([keras.Input((), dtype="float64"), data.layer("seconds")])
        model.predict(raw["seconds"], verbose=0)
