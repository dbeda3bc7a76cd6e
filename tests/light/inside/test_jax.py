"""What is particular to JAX: its devices, its 32 bits, its traces, and grain."""

import shutil

import grain
import jax
import numpy as np
import pytest

import arrayfeed


def test_results_stay_on_the_callers_device(data, raw, expected):
    device = jax.devices()[1]
    found = data.transform({"image": jax.device_put(raw["image"], device), "kind": ["owl"] * 403})
    assert found["image"].devices() == {device}
    assert found["kind"].tolist() == [1] * 403
    np.testing.assert_allclose(found["image"], expected()["image"], atol=2e-6)
    assert data.inverse({"image": found["image"]})["image"].devices() == {device}


@pytest.mark.parametrize("name", ["seconds", "faint"])
def test_a_signal_that_needs_64_bits_asks_for_them(data, raw, name):
    with pytest.raises(arrayfeed.ArrayfeedError, match="jax_enable_x64"):
        jax.jit(data.transform)({name: raw[name]})
    with jax.enable_x64(True):
        found = jax.jit(data.transform)({name: raw[name]})[name]
    np.testing.assert_allclose(found, data.transform({name: raw[name]})[name], 1e-6, 1e-6)


def test_an_unknown_label_stops_a_compiled_function(data):
    compiled = jax.jit(data.transform)
    assert compiled({"code": np.array([11])})["code"].tolist() == [[0, 0, 1]]
    with pytest.raises(Exception, match="label 4 is not in"):
        jax.block_until_ready(compiled({"code": np.array([3, 4])}))


def test_text_cannot_leave_a_compiled_function(data):
    with pytest.raises(arrayfeed.ArrayfeedError, match="gives text"):
        jax.jit(data.inverse)({"kind": np.array([0])})


def test_grain_resumes_on_a_copy_and_not_on_other_samples(data, tmp_path):
    def iterator(arrays):
        sampler = grain.samplers.IndexSampler(len(arrays), shuffle=True, seed=0, num_epochs=1)
        return iter(grain.DataLoader(data_source=arrays, sampler=sampler))

    first = iterator(data.arrays("train", x="_index"))
    next(first)
    state = first.get_state()
    moved = arrayfeed.open(shutil.copytree(data.path, tmp_path / "moved"))
    second = iterator(moved.arrays("train", x="_index"))
    second.set_state(state)
    assert list(second) == list(first)
    with pytest.raises(ValueError, match="does not match"):
        iterator(moved.arrays("train", x="_index", order="input")).set_state(state)
