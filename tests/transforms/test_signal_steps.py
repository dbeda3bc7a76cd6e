"""The steps that work across a sample's values, against NumPy and SciPy."""

import re

import numpy as np
import pytest
import scipy.signal
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe
from arrayfeed_transforms.apply.finite import _carried
from arrayfeed_transforms.chains import Chains
from arrayfeed_transforms.steps.base import StepError
from arrayfeed_transforms.tensor_batch import decode_batch, encode_samples, make_batch, narrow
from tests.transforms import reference
from tests.transforms.fitting import STEPS
from tests.transforms.test_steps import QUICK, SEEDS, in_tensorflow, run

INVERTIBLE = [
    "fft",
    {"fft": {"axes": 0, "norm": "ortho"}},
    {"fft": {"axes": [2, 0], "shift": True, "norm": "forward"}},
    {"ifft": {"axes": [-1, -2], "shift": True, "norm": "ortho"}},
    {"ifft": {"axes": [1]}},
    {"transpose": [2, 0, 1]},
    {"transpose": [0, -1, 1]},
]
ANY_INPUT = [
    *INVERTIBLE,
    {"stft": {"axis": 0, "size": 5, "hop": 2}},
    {"stft": {"axis": 1, "size": 4, "window": "blackman"}},
    {"stft": {"size": 3, "hop": 4, "window": "hamming"}},
    {"filter": {"axis": 0, "rate": 100, "low": 10, "high": 30, "taps": 9}},
    {"filter": {"axis": 1, "rate": 100, "low": 20, "taps": 151}},
    {"filter": {"rate": 100, "high": 7.5, "taps": 5}},
    {"resample": {"axis": 0, "down": 3}},
    {"resample": {"axis": 1, "up": 4, "down": 6}},
    {"resample": {"up": 160, "down": 147}},
    {"resample": {"axis": 0, "up": 2, "down": 2}},
    {"reshape": [-1]},
    {"reshape": [1, -1, 1]},
    {"pad_or_crop": {"shape": [8, 7, 6], "align": "center"}},
    {"pad_or_crop": {"shape": [9, None, 8], "align": "center"}},
]
REAL_INPUT = [
    "rfft",
    {"rfft": {"axis": 0, "norm": "ortho"}},
    {"rfft": {"axis": 1, "norm": "forward"}},
]
VARYING = st.tuples(st.booleans(), st.booleans(), st.booleans())


def draw(seed, varying, is_complex=False, least=5):
    """Samples, of which two neighbours share a shape, and their type's shape."""
    random = np.random.default_rng(seed)
    shape = tuple(None if varies else int(random.integers(5, 12)) for varies in varying)
    shapes = [[n or random.integers(least, 12) for n in shape] for _ in range(4)]
    samples = [random.normal(3, 9, (*own, 2)).astype("f4") for own in (shapes[0], *shapes)]
    return [own.view("c8")[..., 0] if is_complex else own[..., 0] for own in samples], shape


def assert_matches(samples, shape, steps):
    reference.assert_close(run(samples, shape, steps)[0], reference.apply(samples, steps), 1e-10)


@pytest.mark.parametrize("step", ANY_INPUT + REAL_INPUT, ids=str)
@QUICK
@given(seed=SEEDS, varying=VARYING)
def test_each_step_matches_its_reference(step, seed, varying):
    for is_complex in (False, True)[: 1 + (step in ANY_INPUT)]:
        assert_matches(*draw(seed, varying, is_complex), [step])


@pytest.mark.parametrize("step", [s for s in ANY_INPUT if "ft" not in str(s)], ids=str)
def test_empty_samples_among_the_others(step):
    samples, shape = draw(1, (True, False, True), least=0)
    samples[1:3] = samples[1][:0], samples[2][..., :0]
    assert_matches(samples, shape, [step])
    assert (
        run(samples[1:2], shape, [step])[0][0].shape
        == reference.apply(samples[1:2], [step])[0].shape
    )


@pytest.mark.parametrize("step", ANY_INPUT + REAL_INPUT, ids=str)
def test_a_traced_step_gives_each_sample_what_it_gives_alone(step):
    samples, shape = draw(3, (True, True, True), is_complex=step in ANY_INPUT)
    recipe = recipe_of([step], shape, samples[0].dtype.name)
    kind = recipe.features["x"].raw
    values, sizes = encode_samples(samples, kind)
    specs = [tf.TensorSpec([None], values.dtype), tf.TensorSpec([None, sizes.shape[1]], tf.int64)]

    @tf.function(input_signature=specs, autograph=False)
    def traced(values, sizes):
        raw = decode_batch(make_batch(values, sizes, kind), kind.dtype)
        return narrow(Chains(recipe, {"x": raw}).result("x")).values

    alone = [traced(*encode_samples([sample], kind)) for sample in samples]
    np.testing.assert_array_equal(traced(values, sizes), np.concatenate(alone))
    assert not np.size(traced(values[:0], sizes[:0]))


@pytest.mark.parametrize("form", ["power", "real_imag", "mag_phase"])
@pytest.mark.parametrize("first", [ANY_INPUT[n] for n in (0, 5, 7, 8, 13)], ids=str)
def test_steps_that_share_a_loop_give_what_they_give_apart(first, form):
    samples, shape = draw(5, (True, False, True), is_complex=True)
    steps = [first, {"complex": form}]
    if "stft" not in first:
        steps.append({"mel": {"axis": 1 + ("transpose" in first), "bins": 2, "rate": 8000}})
    assert len(recipe_of(steps, shape, "complex64").segment_before(("x", len(steps)))) == len(steps)
    assert_matches(samples, shape, steps)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex64"])
def test_arithmetic_before_a_loop_is_done_once_and_in_order(dtype):
    random = np.random.default_rng(0)
    samples = [random.integers(-999, 999, n).astype(dtype) for n in (40, 40, 17, 90)]
    steps = [{"offset": 3}, {"divide": 7}, {"stft": {"size": 8}}, {"complex": "power"}]
    steps += [{"scale": 0.5}, {"offset": 1}, {"fft": {"axes": 0}}, {"complex": "magnitude"}]
    kind = FeatureType(dtype, (None,))
    recipe = Recipe({"x": FeatureRecipe(kind, STEPS.validate_python(steps))})
    raw = in_tensorflow(samples, kind)
    expected, transform = [], np.fft.fft if kind.is_complex else np.fft.rfft
    for sample in samples:
        wide = (sample.astype(np.result_type(dtype, float)) + 3) / 7
        frames = np.lib.stride_tricks.sliding_window_view(wide, 8)[::4]
        power = abs(transform(frames * scipy.signal.get_window("hann", 8))) ** 2
        expected.append(abs(np.fft.fft(power * 0.5 + 1, axis=0)).ravel())
    found = Chains(recipe, {"x": raw}).result("x")
    np.testing.assert_allclose(found.values, np.concatenate(expected), rtol=1e-9)


def test_many_samples_of_one_length_are_taken_in_parts():
    samples = list(np.random.default_rng(0).normal(size=(7, 50_000)))
    assert_matches(samples, (None,), [{"stft": {"size": 64}}])


@pytest.mark.parametrize("length", [1, 2, 97, 1000, 4099])
def test_any_length(length):
    samples = [np.random.default_rng(length).normal(size=length)]
    long = {"filter": {"rate": 250, "low": 1, "high": 40, "taps": 825}}
    for step in ({"fft": {"shift": True}}, "rfft", long, {"resample": {"up": 160, "down": 441}}):
        assert_matches(samples, (length,), [step])


@pytest.mark.parametrize("band", [{}, {"low": 80, "high": 3000}])
@QUICK
@given(seed=SEEDS, axis=st.integers(0, 2))
def test_mel_has_tensorflows_filters(band, seed, axis):
    samples, shape = draw(seed, [own != axis for own in range(3)])
    assert_matches(samples, shape, [{"mel": {"axis": axis, "bins": 3, "rate": 8000, **band}}])


@pytest.mark.parametrize(("frequencies", "bins"), [(257, 80), (1025, 300), (6, 60)])
def test_mel_with_many_bins_of_which_some_may_be_empty(frequencies, bins):
    samples = list(np.random.default_rng(0).random((2, 3, frequencies), np.float32))
    assert_matches(samples, (3, frequencies), [{"mel": {"bins": bins, "rate": 16000}}])


@pytest.mark.parametrize("size", [40, 41])
def test_mel_finds_the_frequencies_of_the_transform_before_it(size):
    samples = [np.random.default_rng(0).normal(size=(200, 2))]
    power = [{"stft": {"axis": 0, "size": size}}, {"complex": "power"}, {"transpose": [1, 2, 0]}]
    mels = np.log1p(np.fft.rfftfreq(size, 1 / 8000) / 700)
    edges = np.linspace(0, np.log1p(4000 / 700), 7)
    weights = [np.interp(mels, edges[n : n + 3], [0, 1, 0]) for n in range(5)]
    expected = np.tensordot(weights, reference.apply(samples, power)[0], 1)
    found, _ = run(samples, (None, 2), [*power, {"mel": {"bins": 5, "rate": 8000}}])
    reference.assert_close(found, [expected])


def test_the_default_taps_stop_what_lies_outside_the_band():
    impulse = np.eye(1, 4001, 2000)[0]
    [taps], _ = run([impulse], (4001,), [{"filter": {"rate": 250, "low": 1, "high": 40}}])
    gains = abs(scipy.signal.freqz(taps, worN=[0, 2, 39, 41], fs=250)[1])
    np.testing.assert_allclose(gains, [0, 1, 1, 0], atol=0.01)


def test_threshold_compares_as_numpy_does():
    for values in (
        np.float32([0.1, 0.2, -np.inf]),
        np.float64([0.1, np.float32(0.1)]),
        np.uint8([0, 1]),
    ):
        [found], _ = run([values], values.shape, [{"threshold": 0.1}])
        np.testing.assert_array_equal(found, (values > 0.1).astype(np.int64), strict=True)


@pytest.mark.parametrize(
    "values", [np.array([["a", "é"]], object), np.uint64([[2**64 - 1, 1]]), np.eye(1, 2) > 0]
)
def test_moving_values_keeps_their_type(values):
    for shape in ((1, 2), (None, 2), (1, None)):
        [found], _ = run([values], shape, [{"transpose": [1, 0]}, {"reshape": [-1]}])
        np.testing.assert_array_equal(found, values.ravel(), strict=True)


def recipe_of(steps, shape, dtype):
    return Recipe({"x": FeatureRecipe(FeatureType(dtype, shape), STEPS.validate_python(steps))})


def chain(steps, shape, dtype="float32"):
    return recipe_of(steps, shape, dtype).chain("x")


def assert_undone(samples, shape, step, kept=...):
    """With arrays and with tensors."""
    [link] = chain([step], shape, samples[0].dtype.name)
    for raw, sample in zip(samples, run(samples, shape, [step])[0], strict=True):
        wide = sample[None].astype(np.result_type(sample.dtype, np.float64))
        for values in (wide, tf.constant(wide)):
            [found] = np.asarray(link.step.inverse(values, {}, link.given))
            assert (found.shape, found.dtype.kind) == (raw.shape, raw.dtype.kind)
            np.testing.assert_allclose(found[kept], raw[kept], atol=1e-4)


@pytest.mark.parametrize("step", INVERTIBLE + REAL_INPUT, ids=str)
@QUICK
@given(seed=SEEDS, varying=VARYING)
def test_inverses(step, seed, varying):
    for is_complex in (False, True)[: 1 + (step in INVERTIBLE)]:
        assert_undone(*draw(seed, varying if step in INVERTIBLE else [False] * 3, is_complex), step)


@pytest.mark.parametrize("shape", [(4, 3, 2), (None, 3, 2), (4, 3, None)])
def test_the_inverse_of_reshape(shape):
    assert_undone([np.arange(24.0).reshape(4, 3, 2)], shape, {"reshape": [2, -1]})


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"size": 4, "hop": 3}, slice(1, 10)),
        ({"size": 5, "hop": 2, "window": "hamming"}, slice(11)),
        ({"size": 3, "hop": 3, "window": "boxcar"}, slice(12)),
    ],
)
def test_the_inverse_of_stft_gives_what_the_frames_cover(options, kept, is_complex):
    samples = [own[:, :, 0].repeat(3, 0)[:12] for own in draw(0, [False] * 3, is_complex)[0]]
    assert_undone(samples, samples[0].shape, {"stft": {"axis": 0, **options}}, kept)


@pytest.mark.parametrize(
    ("step", "shape", "words"),
    [
        ({"stft": {"size": 8, "hop": 8}}, (32,), "no weight under the hann window.*at most 4"),
        ({"stft": {"size": 8, "hop": 9, "window": "boxcar"}}, (32,), "skips values"),
        ("rfft", (None,), "odd length"),
        ({"reshape": [-1]}, (None, None), "several axes"),
        ({"resample": {"down": 2}}, (8,), "discards information"),
    ],
)
def test_why_there_is_no_inverse(step, shape, words):
    [link] = chain([step], shape)
    with pytest.raises(StepError, match=words):
        link.step.inverse(np.zeros((0, *(n or 0 for n in link.result.shape))), {}, link.given)


@pytest.mark.parametrize(
    "steps",
    [
        *([step] for step in ANY_INPUT + REAL_INPUT),
        [
            {"stft": {"axis": 0, "size": 4}},
            {"complex": "power"},
            {"mel": {"bins": 2, "rate": 99}},
            {"reshape": [-1]},
        ],
    ],
    ids=str,
)
def test_a_nan_is_expected_exactly_where_it_spreads(steps):
    [sample, *_], _ = draw(2, [False] * 3)
    sample = sample.repeat(9, 0)
    sample[sample.shape[0] // 2, 3, 1] = np.nan
    [found], _ = run([sample], sample.shape, steps)
    expected = _carried(np.isnan(sample)[None], chain(steps, sample.shape), {})
    np.testing.assert_array_equal(~np.isfinite(found), expected[0])


@pytest.mark.parametrize(
    ("step", "shape", "words"),
    [
        (
            {"filter": {"rate": 100, "high": 60}},
            (9,),
            "`high` 60, which is not below half the rate, 50",
        ),
        (
            {"filter": {"rate": 100, "low": 9, "high": 5}},
            (9,),
            "`low` 9, which is not below `high` 5",
        ),
        ({"filter": {"rate": 100, "low": 9, "taps": 8}}, (9,), "odd number"),
        ({"filter": {"rate": 100}}, (9,), "needs `low`, `high` or both"),
        ({"filter": {"rate": 1e6, "low": 1}}, (9,), "3,300,001 taps"),
        ({"mel": {"bins": 4, "rate": 100, "high": 51}}, (9,), "`high` 51, above half the rate, 50"),
        ({"mel": {"bins": 4, "rate": 100}}, (None,), "their number varies"),
        ({"resample": {"up": 44100, "down": 44101}}, (9,), "limit for each is 1,000"),
        ("resample", (9,), "needs `up`, `down` or both"),
        ({"stft": {"size": 400}}, (300,), "frames of 400 values, but the axis has only 300"),
        ({"rfft": {"axis": 2}}, (9, 4), r"axis 2, but the samples have 2, with the shape \[9, 4\]"),
        ({"fft": {"axes": [0, -2]}}, (9, 4), "twice"),
        ("fft", (), "the samples have 0"),
        ({"transpose": [0]}, (9, 4), "each of the 2 axes"),
        ({"reshape": [5, -1]}, (9, 4), "36 values.*a multiple of 5"),
        ({"reshape": [6, 6]}, (None, 4), "needs a -1"),
        ({"pad_or_crop": {"shape": [3], "align": "centre"}}, (9,), "`align` of `pad_or_crop`"),
    ],
)
def test_config_errors_give_both_numbers(step, shape, words):
    with pytest.raises((UsageError, ValueError), match=words):
        chain([step], shape)


@pytest.mark.parametrize(
    ("step", "shape", "words"),
    [
        ({"mel": {"bins": 128, "rate": 16000}}, (201,), "4 of 128 bins that cover no frequency"),
        ({"filter": {"rate": 250, "low": 1, "taps": 51}}, (999,), "too few taps.*825"),
    ],
)
def test_doubtful_options_are_remarked_on(step, shape, words):
    [link] = chain([step], shape)
    [remark] = link.step.remarks(link.given)
    assert re.search(words, remark)
