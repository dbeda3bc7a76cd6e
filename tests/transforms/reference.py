"""Every step in plain float64 NumPy and SciPy, on a list of samples, written from the manual."""

import warnings

import numpy as np
import scipy.signal

_ELEMENTWISE = {
    "scale": lambda x, k: x * k,
    "divide": lambda x, k: x / k,
    "offset": lambda x, k: x + k,
    "clip": lambda x, o: np.clip(x, o.get("min"), o.get("max")),
    "log": lambda x, o: np.log(_floored(x, o)) / np.log((o or {}).get("base", np.e)),
    "db": lambda x, o: o["factor"] * np.log10(_floored(x, o)),
    "log1p": lambda x, _: np.log1p(x),
    "signed_log1p": lambda x, _: np.sign(x) * np.log1p(np.abs(x)),
    "threshold": lambda x, k: (x > k).astype(int),
    "argmax": lambda x, _: np.argmax(x, axis=-1),
    "complex": lambda x, form: {
        "real_imag": np.stack([x.real, x.imag], -1),
        "mag_phase": np.stack([np.abs(x), np.angle(x)], -1),
        "magnitude": np.abs(x),
        "power": np.abs(x) ** 2,
    }[form],
}


def _fft(x, function, axes=None, shift=False, norm=None):
    axes = np.atleast_1d(range(x.ndim) if axes is None else axes).tolist()
    result = function(np.fft.ifftshift(x, axes) if shift else x, axes=axes, norm=norm)
    return np.fft.fftshift(result, axes) if shift else result


def _stft(x, size, axis=-1, hop=None, window="hann"):
    axis, transform = axis % x.ndim, np.fft.fft if np.iscomplexobj(x) else np.fft.rfft
    frames = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    frames = frames.take(range(0, frames.shape[axis], hop or size // 2), axis)
    return np.moveaxis(transform(frames * scipy.signal.get_window(window, size)), -1, axis + 1)


def _mel(x, bins, rate, axis=-1, low=0, high=None):
    import tensorflow as tf

    band = float(low), float(high or rate / 2)
    weights = tf.signal.linear_to_mel_weight_matrix(bins, x.shape[axis], rate, *band, tf.float64)
    return np.moveaxis(np.moveaxis(x, axis, -1) @ weights.numpy(), -1, axis)


def _filter(x, rate, taps, axis=-1, low=None, high=None):
    kernel = scipy.signal.firwin(taps, [f for f in (low, high) if f], pass_zero=not low, fs=rate)
    kernel = kernel.reshape([-1 if own == axis % x.ndim else 1 for own in range(x.ndim)])
    return scipy.signal.convolve(x, kernel, "same", "direct") if x.size else x


def _resample(x, axis=-1, up=1, down=1):
    if not x.size:
        return np.zeros(
            [-(-n * up // down) if a == axis % x.ndim else n for a, n in enumerate(x.shape)]
        )
    return scipy.signal.resample_poly(x, up, down, axis)


def _centred(x, shape):
    for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
        if new is not None and new <= old:
            x = x.take(range((old - new) // 2, (old - new) // 2 + new), axis)
        elif new is not None:
            margins = (new - old) // 2, (new - old + 1) // 2
            x = np.pad(x, [margins if own == axis else (0, 0) for own in range(x.ndim)])
    return x


_SIGNAL = {
    "fft": lambda x, **options: _fft(x, np.fft.fftn, **options),
    "ifft": lambda x, **options: _fft(x, np.fft.ifftn, **options),
    "rfft": np.fft.rfft,
    "stft": _stft,
    "mel": _mel,
    "filter": _filter,
    "resample": _resample,
    "transpose": lambda x, to: x.transpose(to),
    "reshape": lambda x, to: x.reshape(to),
}


def apply(samples, steps):
    samples = [np.asarray(sample) for sample in samples]
    if samples[0].dtype != object:
        samples = [s.astype(np.result_type(s.dtype, np.float64)) for s in samples]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for step in steps:
            ((name, option),) = step.items() if isinstance(step, dict) else [(step, None)]
            samples = [np.asarray(sample) for sample in _step(samples, name, option)]
    return samples


def assert_close(actual, expected, atol=0.0, rtol=2e-7):
    """To float32 rounding."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == theirs.shape
        if theirs.dtype == object:
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=max(atol, 2e-38))


def _floored(x, options):
    return np.maximum(x, (options or {}).get("floor", -np.inf))


def _step(samples, name, option):
    if name in _ELEMENTWISE:
        return [_ELEMENTWISE[name](sample, option) for sample in samples]
    if name in _SIGNAL:
        options = option if isinstance(option, dict) else {} if option is None else {"to": option}
        return [_SIGNAL[name](sample, **options) for sample in samples]
    if name == "pad_or_crop" and isinstance(option, dict):
        return [_centred(sample, option["shape"]) for sample in samples]
    if name == "pad_or_crop":
        return [_pad(sample, option) for sample in samples]
    everything = np.concatenate([sample.ravel() for sample in samples])
    if name == "fill_missing":
        fill = everything[np.isfinite(everything)].mean() if option == "mean" else option
        return [np.where(np.isfinite(sample), sample, fill) for sample in samples]
    if name == "vocabulary":
        labels = option or sorted(set(everything))
        return [np.vectorize(labels.index, otypes=[int])(sample) for sample in samples]
    if name == "one_hot":
        return [np.eye(option or int(everything.max()) + 1)[s.astype(int)] for s in samples]
    per = (option or {}).get("per", "global")
    if "mean" in (option or {}):
        shape = [1] * samples[0].ndim
        shape[per["axis"] if isinstance(per, dict) else 0] = -1
        mean, std = (np.reshape(option[key], shape) for key in ("mean", "std"))
        return [(sample - mean) / std for sample in samples]
    if "sample" in (option or {}).values():
        per = "global" if per == "sample" else per
        return [_scale([sample], name, per)[0] for sample in samples]
    return _scale(samples, name, per)


def _pad(sample, lengths):
    shape = [old if new is None else new for old, new in zip(sample.shape, lengths, strict=True)]
    result = np.full(shape, "" if sample.dtype == object else 0, sample.dtype)
    common = tuple(slice(min(a, b)) for a, b in zip(shape, sample.shape, strict=True))
    result[common] = sample[common]
    return result


def _scale(samples, name, per):
    shape = [1] * samples[0].ndim
    if per == "global":
        table = np.concatenate([sample.reshape(-1, 1) for sample in samples])
    elif per == "element":
        table, shape = np.stack([sample.ravel() for sample in samples]), samples[0].shape
    else:
        length = shape[per["axis"]] = samples[0].shape[per["axis"]]
        moved = [np.moveaxis(sample, per["axis"], -1) for sample in samples]
        table = np.concatenate([sample.reshape(-1, length) for sample in moved])
    constants = np.array([_center_and_spread(g[np.isfinite(g)], name) for g in table.T])
    center, spread = constants[:, 0].reshape(shape), constants[:, 1].reshape(shape)
    return [(sample - center) / spread for sample in samples]


def _center_and_spread(values, name):
    if not values.size or values.min() == values.max():
        return (values[0] if values.size else 0), 1
    if name == "minmax":
        return values.min(), np.ptp(values)
    shifted = values - values[0]  # Exact for a small spread around a large offset.
    if name == "robust_scale":
        first, median, third = np.percentile(shifted, [25, 50, 75])
        return values[0] + median, (third - first) or 1
    return values[0] + shifted.mean(), shifted.std()
