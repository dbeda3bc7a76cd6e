"""Every step in plain float64 NumPy, on a list of samples, written from docs/steps.md."""

import warnings

import numpy as np

_ELEMENTWISE = {
    "scale": lambda x, k: x * k,
    "divide": lambda x, k: x / k,
    "offset": lambda x, k: x + k,
    "clip": lambda x, o: np.clip(x, o.get("min"), o.get("max")),
    "log": lambda x, o: np.log(_floored(x, o)) / np.log((o or {}).get("base", np.e)),
    "db": lambda x, o: o["factor"] * np.log10(_floored(x, o)),
    "log1p": lambda x, _: np.log1p(x),
    "signed_log1p": lambda x, _: np.sign(x) * np.log1p(np.abs(x)),
    "argmax": lambda x, _: np.argmax(x, axis=-1),
    "complex": lambda x, form: {
        "real_imag": np.stack([x.real, x.imag], -1),
        "mag_phase": np.stack([np.abs(x), np.angle(x)], -1),
        "magnitude": np.abs(x),
        "power": np.abs(x) ** 2,
    }[form],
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


def assert_close(actual, expected, atol=0.0):
    """To float32 rounding."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == theirs.shape
        if theirs.dtype == object:
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=2e-7, atol=max(atol, 2e-38))


def _floored(x, options):
    return np.maximum(x, (options or {}).get("floor", -np.inf))


def _step(samples, name, option):
    if name in _ELEMENTWISE:
        return [_ELEMENTWISE[name](sample, option) for sample in samples]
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
    if per == "sample":
        return [_scale([sample], name, "global")[0] for sample in samples]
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
    return values[0] + shifted.mean(), shifted.std()
