"""Log-mel spectrograms: arrayfeed's recipe, and three SciPy scripts that make two passes.

python -m benchmarks.log_mel float64 INPUT OUTPUT   arrayfeed's values, without a shuffle
python -m benchmarks.log_mel float32 INPUT OUTPUT   the same script in single precision
python -m benchmarks.log_mel tuned INPUT OUTPUT     that, with an STFT of its own
python -m benchmarks.log_mel check INPUT DATASET    arrayfeed's samples against all three
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from benchmarks.workloads import FRACTIONS, Array, splits_of

RATE, SIZE, HOP, BINS, LOW, HIGH, FLOOR = 16_000, 400, 160, 40, 20, 7600, 1e-10
SCRIPTS = "float64", "float32", "tuned"


def config(folder: Path) -> dict[str, Any]:
    steps = [
        {"divide": 32768},
        {"stft": {"size": SIZE, "hop": HOP}},
        {"complex": "power"},
        {"mel": {"bins": BINS, "rate": RATE, "low": LOW, "high": HIGH}},
        {"log": {"floor": FLOOR}},
        {"standardize": {"per": {"axis": -1}}},
    ]
    features, split = {"x": {"sample_axis": "none", "steps": steps}}, {"fractions": FRACTIONS}
    return {"input": str(folder), "features": features, "split": split}


class LogMel:
    def __init__(self, name: str) -> None:
        import scipy.fft
        import scipy.signal

        tuned, self.dtype = name == "tuned", np.dtype("float64" if name == "float64" else "float32")
        self._scipy, self._transform = scipy, self._strided if tuned else self._stft
        self._window = scipy.signal.get_window("hann", SIZE).astype(self.dtype)
        mels = np.log1p(scipy.fft.rfftfreq(SIZE, 1 / RATE) / 700)
        edges = np.linspace(np.log1p(LOW / 700), np.log1p(HIGH / 700), BINS + 2)
        triangles = [np.interp(mels, edges[n : n + 3], [0, 1, 0]) for n in range(BINS)]
        gain = (1 if tuned else SIZE / 2) / 32768  # scipy.signal divides by the window's sum.
        self._weights = np.array(triangles, self.dtype).T * gain**2

    def _stft(self, clip: Array) -> Any:
        """ShortTimeFFT, its successor, loops over the frames in Python and is slower."""
        frames = {"nperseg": SIZE, "noverlap": SIZE - HOP, "boundary": None, "padded": False}
        return self._scipy.signal.stft(clip, window=self._window, **frames)[2].T

    def _strided(self, clip: Array) -> Any:
        frames = np.lib.stride_tricks.sliding_window_view(clip, SIZE)[::HOP]
        return self._scipy.fft.rfft(frames * self._window)

    def __call__(self, path: Path) -> Array:
        spectra = self._transform(np.load(path).astype(self.dtype))
        power = spectra.real**2 + spectra.imag**2
        return np.asarray(np.log(np.maximum(power @ self._weights, FLOOR)))


def script(name: str, folder: Path, output: Path) -> None:
    import tensorflow as tf

    files, log_mel = natsorted(folder.iterdir(), key=str), LogMel(name)
    splits = splits_of(np.arange(len(files)))
    count, sums = 0, np.zeros((2, BINS))
    for x in (log_mel(file) for file, split in zip(files, splits, strict=True) if split == "train"):
        count += len(x)
        sums += x.sum(0, np.float64), np.square(x).sum(0, np.float64)
    mean, square = sums / count
    mean, std = mean.astype(log_mel.dtype), np.sqrt(square - mean**2).astype(log_mel.dtype)
    output.mkdir(parents=True)
    with ExitStack() as stack:
        paths = {split: f"{output}/{split}.tfrecord" for split in FRACTIONS}
        writers = {name: stack.enter_context(tf.io.TFRecordWriter(p)) for name, p in paths.items()}
        for file, split in zip(files, splits, strict=True):
            x, example = (log_mel(file) - mean) / std, tf.train.Example()
            example.features.feature["x"].bytes_list.value.append(np.asarray(x, "f4").tobytes())
            example.features.feature["x/shape"].int64_list.value.extend(x.shape)
            writers[split].write(example.SerializeToString())


def check(folder: Path, dataset: Path) -> None:
    import arrayfeed

    data, files = arrayfeed.open(dataset), natsorted(folder.iterdir(), key=str)
    [fitted], peers = data.statistics["fitted"]["x"], list(map(LogMel, SCRIPTS))
    for sample in data.arrays("test", with_index=True):
        for log_mel in peers:
            expected = (log_mel(files[sample["_index"]]) - fitted["mean"]) / fitted["std"]
            rounding = 1e-9 if log_mel.dtype == np.float64 else 1e-2
            np.testing.assert_allclose(sample["x"], expected, rtol=2**-23, atol=rounding)


if __name__ == "__main__":
    command, source, target = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if command == "check":
        check(source, target)
    else:
        script(command, source, target)
