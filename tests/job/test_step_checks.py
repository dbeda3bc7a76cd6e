"""Steps do what was meant, or are refused."""

import numpy as np
import pytest
from scipy.io import savemat

from arrayfeed.errors import UsageError
from arrayfeed_transforms.apply.rounding import check_rounding
from arrayfeed_transforms.steps.label_faults import label_faults
from tests.support import build, everything

RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.normal(100, 5, (96, 3))


def convert(folder, values, *steps, **keys):
    features = {"x": {"sample_axis": 0, "steps": list(steps)}}
    return build(folder, features, arrays={"x": values}, options={"overwrite": True}, **keys)


def test_a_signal_step_runs_along_the_window_and_otherwise_needs_its_axis(tmp_path):
    data = convert(tmp_path, SIGNAL, "rfft", window={"size": 32})
    expected = np.fft.rfft(SIGNAL.reshape(3, 32, 3), axis=1)
    np.testing.assert_allclose(everything(data)["x"], expected, rtol=1e-6)
    for step, option in (("rfft", "axis"), ("fft", "axes")):
        with pytest.raises(UsageError, match=f"needs `{option}`"):
            convert(tmp_path, SIGNAL.reshape(3, 32, 3), step)
    assert convert(tmp_path, SIGNAL.reshape(9, 32, 1), "rfft").features["x"].shape == (17, 1)


def test_shape_on_matlab_input_needs_order_where_that_matters(tmp_path):
    images = np.arange(24.0).reshape(4, 2, 3)
    savemat(tmp_path / "a.mat", {"X": np.array([image.ravel("F") for image in images])})
    x = {"path": "X", "sample_axis": 0, "shape": [2, 3]}
    with pytest.raises(UsageError, match="`order: F`"):
        build(tmp_path, {"x": x}, input="a.mat")
    data = build(tmp_path, {"x": x | {"order": "F"}, "y": x | {"shape": [6, 1]}}, input="a.mat")
    np.testing.assert_array_equal(everything(data)["x"], images)


def test_padding_does_not_enter_the_constants(tmp_path):
    clips = [SIGNAL[:length] for length in range(10, 30, 2)]
    real, pad = np.concatenate(clips), {"pad_or_crop": [40, None]}
    steps = {"a": [pad, {"standardize": {"per": {"axis": -1}}}], "b": [pad, {"scale": 2}, "minmax"]}
    features = {name: {"path": "x", "sample_axis": 0, "steps": own} for name, own in steps.items()}
    features["c"] = features["a"] | {"steps": [pad, {"standardize": {"per": "sample"}}]}
    data = build(tmp_path, features, arrays={"x": clips})
    [a], [b] = (data.statistics["fitted"][name] for name in "ab")
    np.testing.assert_allclose([a["mean"], a["std"]], [real.mean(0), real.std(0)])
    assert b["min"] == 2 * real.min()
    expected = (clips[0] - clips[0].mean()) / clips[0].std()
    np.testing.assert_allclose(everything(data)["c"][0][:10], expected, atol=1e-6)


def test_nor_does_that_of_a_window(tmp_path):
    window = {"size": 64, "pad": "zero"}
    features = {name: {"sample_axis": 0, "steps": ["standardize"]} for name in ("real", "whole")}
    arrays = {"real": SIGNAL, "whole": SIGNAL.astype("i2")}
    data = build(tmp_path, features, arrays=arrays, window=window)
    [real], [whole] = data.statistics["fitted"].values()
    np.testing.assert_allclose([real["mean"], real["std"]], [SIGNAL.mean(), SIGNAL.std()])
    np.testing.assert_allclose([whole["mean"], whole["std"]], [99.5, 5], atol=0.5)
    with pytest.raises(UsageError, match=r"within each sample.*\[padding\]"):
        convert(tmp_path, SIGNAL, {"standardize": {"per": "sample"}}, window=window)


SECONDS = 1.7e9 + np.arange(60.0).reshape(30, 2)


def test_moving_values_must_not_round_their_signal_away(tmp_path):
    with pytest.raises(UsageError, match=r"float32.*\[rounding\]"):
        convert(tmp_path, SECONDS, {"pad_or_crop": [2]})
    assert convert(tmp_path, SECONDS, {"pad_or_crop": [2]}, accept="rounding").counts["train"] == 30
    data = convert(tmp_path, SECONDS, {"pad_or_crop": [2]}, {"offset": -1.7e9})
    np.testing.assert_array_equal(everything(data)["x"], SECONDS - 1.7e9)
    with pytest.raises(UsageError, match="float32"):
        convert(tmp_path, SECONDS, {"offset": -1})
    tiny = convert(tmp_path, SIGNAL * 1e-60, {"scale": 1e60})
    np.testing.assert_allclose(everything(tiny)["x"], SIGNAL, rtol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.c_[SECONDS[:, 0], RANDOM.random((30, 19))],
        SECONDS + 1e6 * np.arange(30)[:, None],
        [48.85 + 1e-5 * RANDOM.random((n, 2)) for n in (5, 9)],
        SECONDS.astype(np.int64),
        SIGNAL * 1e-60,
    ],
    ids=["one column", "within each sample", "a track", "integers", "tiny"],
)
def test_signals_that_float32_would_lose(values):
    with pytest.raises(UsageError, match="float32"):
        check_rounding("x", values)


def test_ordinary_values_are_not_taken_for_such():
    boundary = RANDOM.random((8, 16, 16))
    boundary[:, 0] = 1 + 1e-9 * RANDOM.random((8, 16))
    table = np.c_[RANDOM.normal(101_325, 900, 500), RANDOM.normal(0, 1e-4, (500, 5))]
    flat = [np.full((4, 4), 0.3), np.array([[0.1 + 0.2, 0.3]]), np.full((2, 2), np.nan)]
    for values in (boundary, table, RANDOM.random((9999, 2)), 273.15 + SIGNAL / 100, *flat):
        assert check_rounding("x", values) is None


@pytest.mark.parametrize("odd", ["", " ", "N/A", "NA", "nan", "Benign", "benign ", "be nign"])
def test_a_slip_among_labels_is_found(odd):
    [fault] = label_faults(["benign", "malignant", "None", "Na", "unknown", odd])
    assert repr(odd) in fault


def test_a_fitted_vocabulary_refuses_slips_and_a_listed_one_does_not(tmp_path):
    labels = ["a", "A", "b"]
    with pytest.raises(UsageError, match=r"'A' and 'a'.*\[labels\]"):
        convert(tmp_path, labels, "vocabulary")
    assert everything(convert(tmp_path, labels, "vocabulary", accept="labels"))["x"] == [1, 0, 2]
    assert everything(convert(tmp_path, labels, {"vocabulary": labels}))["x"] == [0, 1, 2]
    padded = convert(tmp_path, np.array([["a"], ["b"]]), {"pad_or_crop": [2]}, "vocabulary")
    np.testing.assert_array_equal(everything(padded)["x"], [[1, 0], [2, 0]])


def test_where_at_load_means_raw_values(tmp_path):
    tenths, names = np.arange(100) / 10, np.array(["b", "a", "c", "a"] * 25)
    arrays = {"snr": tenths, "year": np.arange(1950, 2050), "kind": names, "cut": tenths}
    steps = {
        "snr": ["log1p", "standardize"],
        "year": ["minmax"],
        "kind": ["vocabulary", "one_hot"],
        "cut": [{"clip": {"max": 1}}],
    }
    features = {name: {"sample_axis": 0, "steps": own} for name, own in steps.items()}
    data = build(tmp_path, features, arrays=arrays)

    def kept(**where):
        return data.arrays(where=where, order="input", with_index=True)[:]["_index"].tolist()

    for row in range(0, 98, 7):
        assert kept(snr={"min": tenths[row], "max": tenths[row + 2]}) == [row, row + 1, row + 2]
    assert kept(snr={"in": [0.3, 7.1]}) == [3, 71]
    assert kept(year={"min": 2040}, kind={"in": ["c"]}) == [90, 94, 98]
    with pytest.raises(UsageError, match=r"raw values of 'cut'.*`store: raw`"):
        kept(cut={"min": 2})
