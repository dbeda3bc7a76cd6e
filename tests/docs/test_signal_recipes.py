"""The signal recipes of docs/recipes/, run as they stand there, against NumPy and SciPy."""

import base64
import io
import re

import h5py
import keras
import numpy as np
import pytest
import scipy.signal
import tensorflow as tf
import yaml
from PIL import Image
from scipy.io import savemat

import arrayfeed
from arrayfeed.errors import UsageError
from tests.docs.recipes import RECIPES, write_recipe
from tests.job.test_imports import run_beside
from tests.support import build, everything
from tests.transforms import reference


def steps_of(output, feature):
    [recipe] = [text for text in RECIPES if f"output: out/{output}\n" in text]
    return yaml.safe_load(re.sub(r"1e-(\d+)", r"1.0e-\1", recipe))["features"][feature]["steps"]


def standardized(samples, splits, axis):
    train = np.concatenate(
        [
            np.moveaxis(s, axis, -1).reshape(-1, s.shape[axis])
            for s, own in zip(samples, splits, strict=True)
            if own == "train"
        ]
    )
    return [
        np.moveaxis((np.moveaxis(s, axis, -1) - train.mean(0)) / train.std(0), -1, axis)
        for s in samples
    ]


def test_speech(tmp_path, rng):
    clips = [rng.integers(-9000, 9000, rng.integers(400, 3000), np.int16) for _ in range(10)]
    for number, clip in enumerate(clips):
        (word := tmp_path / "speech" / ("no", "yes")[number // 5]).mkdir(
            parents=True, exist_ok=True
        )
        np.save(word / f"{number}.npy", clip)
    data = arrayfeed.run(write_recipe(tmp_path, "speech"), quiet=True)
    train = {int(sample["_index"]) for sample in data.arrays("train", raw=True, with_index=True)}
    splits = ["train" if index in train else "test" for index in range(10)]
    log_mels = reference.apply(clips, steps_of("speech", "audio")[:-1])
    transformed = data.transform({"audio": clips})["audio"]
    reference.assert_close(transformed, standardized(log_mels, splits, -1), 1e-9)
    assert data.manifest.features["audio"].dtype == "int16"
    for sample in data.load(["train", "test"], with_index=True).as_numpy_iterator():
        np.testing.assert_array_equal(sample["audio"], transformed[int(sample["_index"])])

    waveform = keras.Input((None,), dtype="int16")
    model = keras.Model(waveform, data.layer("audio")(waveform))
    model.export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    np.testing.assert_array_equal(served.serve(np.stack([clips[3]] * 2)), [transformed[3]] * 2)
    ragged = data.layer("audio")(tf.ragged.stack(clips))
    np.testing.assert_array_equal(ragged.flat_values, np.concatenate(transformed))
    with pytest.raises(UsageError, match="frames of 400 values, but the axis has only 399"):
        data.transform({"audio": [clips[0], clips[1][:399]]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="399"):
        served.serve(clips[0][None, :399])


def test_vibration(tmp_path, rng, cook):
    (tmp_path / "rig").mkdir()
    signals = rng.normal(size=(2, 5 * 2048))
    for name, signal in zip(("inner_1", "outer_1"), signals, strict=True):
        savemat(tmp_path / f"rig/{name}.mat", {"signal": signal[:, None]})
    _, found = cook("rig")
    amplitudes = abs(np.fft.rfft(signals.reshape(10, 2048))) / 2048
    np.testing.assert_allclose(found["spectrum"], 20 * np.log10(amplitudes), rtol=2e-7)
    assert "frequency →" in (tmp_path / "out/rig/report.html").read_text()


def test_eeg_band(tmp_path, rng, cook):
    trials = rng.normal(size=(10, 3, 1000)).astype("f4")
    np.savez(tmp_path / "trials.npz", X=trials, y=np.arange(10) % 2)
    data, found = cook("band")
    taps = scipy.signal.firwin(251, [4, 38], pass_zero=False, fs=250)
    passed = scipy.signal.convolve(trials.astype(float), taps[None, None], "same")
    slower = scipy.signal.resample_poly(passed, 2, 5, -1)[..., 50:350]
    reference.assert_close(found["eeg"], standardized(slower, found["_split"], 0), 1e-9)
    compiled = tf.function(data.layer("eeg"), jit_compile=True)
    np.testing.assert_allclose(compiled(trials), found["eeg"], atol=1e-6)


def test_mri(tmp_path, rng, cook):
    (tmp_path / "knees").mkdir()
    images = [rng.random((1, 331, width)) for width in (325, 318)]
    for number, image in enumerate(images):
        spectrum = np.fft.fft2(np.fft.ifftshift(image, (1, 2)), norm="ortho")
        with h5py.File(tmp_path / f"knees/{number}.h5", "w") as file:
            file["kspace"] = np.fft.fftshift(spectrum, (1, 2))
    _, found = cook("knees")
    expected = [images[0][0, 5:325, 2:322], np.pad(images[1][0, 5:325], [(0, 0), (1, 1)])]
    reference.assert_close(found["image"], expected, 1e-12)


def test_flat_rows(tmp_path, rng, cook):
    images = rng.integers(0, 256, (4, 32, 32, 3), np.uint8)
    rows = images.transpose(0, 3, 1, 2).reshape(4, -1)
    savemat(tmp_path / "batch.mat", {"data": rows})
    data, found = cook("rows")
    reference.assert_close(found["image"], images / 255)
    np.testing.assert_allclose(data.inverse({"image": found["image"]})["image"], rows, atol=1e-4)
    np.testing.assert_array_equal(data.transform({"image": rows + 0.0})["image"], found["image"])


def test_time_runs_across_a_spectrogram_and_frequency_up(tmp_path):
    seconds = np.arange(512) / 512
    rising = scipy.signal.chirp(seconds, 20, 1, 230)[None]
    power = [{"stft": {"size": 32}}, {"complex": "magnitude"}]
    chains = {"a": power, "b": [*power, {"transpose": [1, 0]}, {"reshape": [17, 31, 1]}]}
    features = {name: {"path": "x", "sample_axis": 0, "steps": own} for name, own in chains.items()}
    data = build(tmp_path, features, arrays={"x": rising})
    pngs = re.findall(r"png;base64,([^\"]+)", (tmp_path / data.path / "report.html").read_text())
    first, second = (np.array(Image.open(io.BytesIO(base64.b64decode(png)))) for png in pngs)
    peaks = first.argmax(axis=0)
    assert first.shape == (17, 31) and peaks[0] > 12 and peaks[-1] < 4
    np.testing.assert_array_equal(first, second)


def test_a_nan_that_came_in_is_told_from_one_that_a_step_made(tmp_path, rng):
    x = rng.normal(size=(4, 64))
    x[1, 3] = np.nan
    steps = [{"stft": {"size": 16}}, {"complex": "power"}, "log"]
    data = build(tmp_path / "a", {"x": {"sample_axis": 0, "steps": steps}}, arrays={"x": x})
    assert np.isnan(everything(data)["x"]).sum() == 9
    assert "which `stft` spreads. Put `fill_missing` before" in data.manifest.warnings[0]
    x[1, 40:] = 0
    with pytest.raises(UsageError, match=r"made -inf at \[5, 0\] out of a finite value"):
        build(tmp_path / "b", {"x": {"sample_axis": 0, "steps": steps}}, arrays={"x": x})


@pytest.mark.slow
def test_a_sample_too_short_is_named_unless_where_drops_it(tmp_path):
    arrays = {"x": [np.ones(n) for n in (5, 20, 9, 7)], "n": np.array([5, 20, 9, 7])}
    features = {"x": {"steps": [{"stft": {"size": 8}}]}, "n": {}}
    data = build(tmp_path / "a", features, arrays=arrays, sample_axis=0, where={"n": {"min": 8}})
    assert [own.shape for own in everything(data)["x"]] == [(4, 5), (1, 5)]
    with pytest.raises(
        UsageError, match=r"(?s)sample 3.*frames of 8 values, but the axis has only 7"
    ):
        build(tmp_path / "b", features, arrays=arrays, sample_axis=0, where={"n": {"min": 6}})


def test_a_frame_longer_than_the_samples_is_refused_before_tensorflow_has_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((20, 3)))
    features = {"x": {"input": "x.npy", "steps": [{"stft": {"size": 4}}]}}
    assert run_beside(tmp_path, "tensorflow", features, "import time; time.sleep(600)")[0] == 2
