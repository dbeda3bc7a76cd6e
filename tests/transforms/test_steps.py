"""Each step against NumPy on generated data. The steps run eagerly; test_fit.py exports them."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe
from arrayfeed_transforms.arrays.libraries import to_numpy
from arrayfeed_transforms.chains import Chains
from arrayfeed_transforms.stacks import Stacks
from arrayfeed_transforms.tensor_batch import (
    decode_batch,
    decode_samples,
    encode_samples,
    make_batch,
    narrow,
)
from tests.transforms import reference
from tests.transforms.fitting import STEPS

QUICK = settings(max_examples=6, derandomize=True, deadline=None, database=None)
SEEDS = st.integers(0, 2**32 - 1)
FIXED, VARYING = [(4, 3, 2)], [(None, 3, 2), (None, 3, None), (4, 3, None)]


def with_gaps(random, shape):
    gaps = random.choice([np.nan, np.inf, -np.inf], shape)
    return np.where(random.random(shape) < 0.2, gaps, random.normal(3, 2, shape))


REGIMES = {
    "plain": lambda random, shape: random.normal(1, 50, shape).astype(np.float32),
    "tiny": lambda random, shape: (1e-25 * random.random(shape)).astype(np.float32),
    "offset": lambda random, shape: 1e9 + random.normal(size=shape),
    "constant": lambda random, shape: np.full(shape, 0.1),
    "gaps": with_gaps,
    "bytes": lambda random, shape: random.integers(0, 256, shape, np.uint8),
}


def draw(seed, make, shape):
    random = np.random.default_rng(seed)
    return [make(random, [n or random.integers(0, 6) for n in shape]) for _ in range(8)] + [
        make(random, [n or 3 for n in shape])
    ]


def in_tensorflow(samples, kind):
    values, sizes = encode_samples(samples, kind)
    batch = make_batch(tf.constant(values), None if sizes is None else tf.constant(sizes), kind)
    return decode_batch(batch, kind.dtype)


def fitted(recipe, batch):
    """Chains on one feature, fitted on the two halves of each pass's values."""
    chains = Chains(recipe, {"x": batch})
    while waiting := chains.waiting():
        for step_id, (summarizer, values) in waiting.items():
            halves = map(summarizer.of, np.array_split(to_numpy(values), 2))
            chains.known[step_id] = next(halves).merge(next(halves)).result()
    return chains


def run(samples, shape, steps):
    """The transformed samples, on which TensorFlow and NumPy agree, and what undoes one."""
    kind = FeatureType(FeatureType.of(samples[0]).dtype, shape)
    recipe = Recipe({"x": FeatureRecipe(kind, STEPS.validate_python(steps))})
    samples, result = samples if kind.varies else np.stack(samples), recipe.result("x")
    batch = narrow(fitted(recipe, in_tensorflow(samples, kind)).result("x"))
    sizes = None if batch.sizes is None else batch.sizes.numpy()
    found = decode_samples(batch.values.numpy(), sizes, result)
    is_offset = any(np.any(s > 1e8) for s in samples if kind.dtype == "float64")  # Its means round.
    with np.errstate(all="ignore"):
        chains = fitted(recipe, Stacks.of(samples))
        in_numpy = [s.astype(result.numpy_dtype) for s in chains.result("x").listed()]
    reference.assert_close(in_numpy, list(map(np.asarray, found)), 1e-6 if is_offset else 1e-10)

    def undo(sample):
        values = sample[None].astype(np.result_type(sample.dtype, np.float64))
        for link in reversed(recipe.chain("x")):
            values = link.step.inverse(values, chains.constants(link.id), link.given)
        return values[0]

    return found, undo


@pytest.mark.parametrize(
    "step",
    [
        *({"scale": 1e-3}, {"divide": 255}, {"offset": -1e9}, "log", "log1p", "signed_log1p"),
        *({"clip": {"min": 0.1, "max": 4}}, {"clip": {"max": 1e9}}, {"db": {"factor": 10}}),
        *({"log": {"base": 2, "floor": 1e-30}}, {"db": {"factor": 20, "floor": 1}}),
        *({"fill_missing": -1.1}, {"fill_missing": "mean"}),
        *({"pad_or_crop": s} for s in ([2, 4, 3], [None, 2, 3], [5, None, None], [2, 1, None])),
    ],
    ids=str,
)
@QUICK
@given(seed=SEEDS, shape=st.sampled_from(FIXED + VARYING))
def test_simple_steps_match_numpy(step, seed, shape):
    for make in REGIMES.values():
        samples = draw(seed, make, shape)
        reference.assert_close(run(samples, shape, [step])[0], reference.apply(samples, [step]))


@pytest.mark.parametrize("name", ["standardize", "minmax", "robust_scale"])
@pytest.mark.parametrize(
    "options",
    [
        *({"per": per} for per in ("global", "element", "sample", {"axis": 1}, {"axis": -2})),
        {"within": "sample"},
        {"within": "sample", "per": {"axis": 1}},
    ],
    ids=str,
)
@QUICK
@given(seed=SEEDS, data=st.data())
def test_scalers_match_numpy(name, options, seed, data):
    shape = data.draw(
        st.sampled_from(FIXED if options.get("per") == "element" else FIXED + VARYING)
    )
    steps = [{name: options}]
    for regime, make in REGIMES.items():
        samples = draw(seed, make, shape)
        # Around 1e9 a mean is itself rounded, to 1.2e-7.
        atol = 1e-6 if regime == "offset" else 1e-12
        found, expected = run(samples, shape, steps)[0], reference.apply(samples, steps)
        if name == "robust_scale" and "sample" not in options.values():
            reference.assert_close(found, expected, 1e-3, rtol=1e-3)
        else:
            reference.assert_close(found, expected, atol)


@pytest.mark.parametrize(
    "steps",
    [
        *([{"complex": form}] for form in ("real_imag", "mag_phase", "magnitude", "power")),
        [{"scale": 3}, {"offset": 0.7}, {"divide": 9}],
        [{"fill_missing": 2}],
        [{"pad_or_crop": [3, 2, 3]}],
        [{"pad_or_crop": [None, 4, None]}],
        [{"complex": "real_imag"}, {"standardize": {"per": {"axis": -1}}}],
    ],
    ids=str,
)
@QUICK
@given(seed=SEEDS, shape=st.sampled_from(FIXED + VARYING))
def test_complex_steps_match_numpy(steps, seed, shape):
    for regime in ("plain", "tiny", *(["gaps"] if "fill_missing" in steps[0] else [])):

        def make(random, size, part=REGIMES[regime]):
            pairs = np.stack([part(random, size), part(random, size)], axis=-1)
            return pairs.view(np.result_type(pairs.dtype, np.complex64))[..., 0]

        samples = draw(seed, make, shape)
        reference.assert_close(run(samples, shape, steps)[0], reference.apply(samples, steps))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "uint32", "uint64", "float16", "float64", "text"]
)
@QUICK
@given(seed=SEEDS, shape=st.sampled_from([(), (3,), (None,), (None, 2)]))
def test_label_steps_match_numpy(dtype, seed, shape):
    words = np.array(["", "10", "9", "Zebra", "é\n", "a b"], object)

    def make(random, size):
        ids = np.asarray(random.integers(0, 6, size))
        return np.asarray(words[ids], object) if dtype == "text" else ids.astype(dtype)

    samples = draw(seed, make, shape)
    chains = [["vocabulary"], ["vocabulary", "one_hot"], ["vocabulary", "one_hot", "argmax"]]
    if dtype != "text":
        chains += [["one_hot"], [{"one_hot": 7}]]
    if shape:
        chains += [[{"pad_or_crop": [2] * len(shape)}], [{"pad_or_crop": [None, 3][: len(shape)]}]]
    for steps in chains:
        reference.assert_close(run(samples, shape, steps)[0], reference.apply(samples, steps))


@pytest.mark.parametrize(
    "steps",
    [
        [{"scale": 3}, {"offset": 2}, {"divide": -7}],
        ["log", "standardize"],
        [{"log": {"base": 10}}, {"minmax": {"per": {"axis": 1}}}],
        [{"db": {"factor": 20, "floor": 1e-3}}, {"standardize": {"per": {"axis": -2}}}],
        ["log1p"],
        [{"offset": -5}, "signed_log1p"],
    ],
    ids=str,
)
@QUICK
@given(seed=SEEDS, shape=st.sampled_from(FIXED + VARYING))
def test_inverse_gives_back_the_input(steps, seed, shape):
    samples = draw(seed, lambda random, size: random.uniform(1, 10, size), shape)
    transformed, undo = run(samples, shape, steps)
    for raw, sample in zip(samples, transformed, strict=True):
        np.testing.assert_allclose(undo(sample), raw, rtol=1e-6)


def test_rounding_in_a_logarithm_is_not_taken_for_spread():
    samples = [np.array([0.3, np.nextafter(0.3, 1), 0.3])] * 3
    for steps in (["standardize"], ["minmax"], [{"standardize": {"per": "sample"}}]):
        assert np.abs(run(samples, (3,), steps)[0]).max() < 1e-15
