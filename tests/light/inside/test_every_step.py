"""Seeded random chains of all steps, in each framework, against the stored records."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

FRAMEWORKS = os.environ["ARRAYFEED_FRAMEWORKS"].split(",")


def _numpy():
    return SimpleNamespace(put=np.asarray, kind=np.ndarray, run=lambda f: f, gradient=None)


def _torch():
    import torch

    def gradient(function, values):
        values = torch.tensor(values, requires_grad=True)
        return torch.autograd.grad(function(values), values)[0].numpy().conj()

    return SimpleNamespace(put=torch.tensor, kind=torch.Tensor, run=lambda f: f, gradient=gradient)


def _jax():
    import jax

    def gradient(function, values):
        return np.asarray(jax.jit(jax.grad(function))(values))

    return SimpleNamespace(put=jax.numpy.asarray, kind=jax.Array, run=jax.jit, gradient=gradient)


def _tensorflow():
    import tensorflow as tf

    def gradient(function, values):
        with tf.GradientTape() as tape:
            tape.watch(values := tf.constant(values))
            result = function(values)
        return tf.convert_to_tensor(tape.gradient(result, values)).numpy().conj()

    return SimpleNamespace(put=tf.constant, kind=tf.Tensor, run=tf.function, gradient=gradient)


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    """`jax32` is JAX as it comes, which computes in float32."""
    name, context = request.param, nullcontext()
    if name == "jax":
        context = pytest.importorskip("jax").enable_x64(True)
    with context:
        found = globals()[f"_{name.removesuffix('32')}"]()
        found.name, found.tolerance = name, 3e-5 if name == "jax32" else 2e-7
        yield found


def assert_close(found, expected, tolerance, name):
    scale = max(np.abs(sample).max() for sample in expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.asarray(ours).dtype.kind == theirs.dtype.kind, name
        np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, err_msg=name)


def as_batches(framework, features):
    """Samples that vary go in a list, or as the first one alone where lists are no batch."""
    if framework.name == "tensorflow":
        return {name: framework.put(samples[0][None]) for name, samples in features.items()}
    return {
        name: list(map(framework.put, samples[:3]))
        if isinstance(samples, list)
        else framework.put(samples[:3])
        for name, samples in features.items()
    }


def test_the_steps_give_the_stored_records(chains, framework):
    found = framework.run(chains.data.transform)(as_batches(framework, chains.raw))
    assert found.keys() == chains.stored.keys()
    for name, samples in found.items():
        assert isinstance(samples[0], framework.kind | np.generic)
        assert_close(samples, chains.stored[name][: len(samples)], framework.tolerance, name)


def test_the_inverses_give_the_raw_samples(chains, framework):
    undone = chains.undone()
    assert len(undone) > 25
    stored = {name: chains.stored[name] for name in undone}
    for name, samples in framework.run(chains.data.inverse)(as_batches(framework, stored)).items():
        assert isinstance(samples[0], framework.kind | np.generic)
        assert_close(samples, undone[name][: len(samples)], framework.tolerance, name)
        if not chains.data.manifest.has_step(name, "db", "stft"):  # They lose floors and ends.
            for ours, raw in zip(undone[name], chains.raw[name], strict=True):
                np.testing.assert_allclose(ours, raw, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("direction", ["transform", "inverse"])
def test_gradients_are_the_slopes_that_numpy_shows(chains, framework, direction):
    if not framework.gradient:
        pytest.skip("NumPy has no gradients")
    call, random, count = getattr(chains.data, direction), np.random.default_rng(0), 0
    given = chains.raw if direction == "transform" else chains.stored
    for name in given if direction == "transform" else chains.undone():
        values = np.array(given[name][0][None])
        is_smooth = values.dtype.kind in "fc" and np.isfinite(values).all()
        if name in ("alike", "phase") or not is_smooth:
            continue
        result = np.asarray(call({name: values})[name])
        if result.dtype.kind not in "fc":
            continue
        weights = random.normal(size=result.shape).astype(result.real.dtype)
        step = (1e-4 * abs(values).mean() * random.normal(size=values.shape)).astype(values.dtype)

        def total(values, name=name, weights=weights):
            result = call({name: values})[name]
            result = np.asarray(result) if isinstance(result, list) else result
            return _real_sum(result, weights, framework)

        slope = (total(values + step) - total(values - step)) / 2
        found = (framework.gradient(total, values) * step).real
        assert abs(found.sum() - slope) < 0.05 * np.linalg.norm(found) + 1e-6, name
        count += bool(found.any())
    assert count > 15


def _real_sum(values, weights, framework):
    if isinstance(values, np.ndarray):
        return (values.real * weights.astype(float)).sum()
    if framework.name == "tensorflow":
        import tensorflow as tf

        return tf.reduce_sum(tf.math.real(values) * weights)
    return (values.real * framework.put(weights)).sum()
