"""Small recordings with a known content, and what NumPy makes of them."""

import json

import numpy as np

WINDOW = 8
FEATURES = {
    "x": {"path": "signal", "sample_axis": 0, "steps": [{"standardize": {"per": {"axis": -1}}}]},
    "y": {"from": {"path": "label"}, "steps": ["vocabulary"]},
    "level": {"from": {"path": "level"}},
}
PLAIN = {"x": {"path": "signal", "sample_axis": 0}, "y": {"from": {"path": "label"}}}
SUBJECT = {"subject": {"from": {"path": "subject"}}}


def write(folder, numbers, *, shift=0.0, length=80, subjects=4, **changes):
    """Gives the signals. Recording n has the label "ANV"[n % 3] and the level n % 5."""
    folder.mkdir(exist_ok=True)
    signals = []
    for n in numbers:
        signal = np.random.default_rng(n).normal([5 + shift, -2], [2, 1], (length, 2))
        arrays = {"signal": signal, "label": "ANV"[n % 3], "level": n % 5, "subject": n % subjects}
        arrays = {key: value for key, value in (arrays | changes).items() if value is not None}
        np.savez(folder / f"{n}.npz", **arrays)
        signals.append(signal)
    return signals


def windows(signals):
    return np.concatenate(signals).reshape(-1, WINDOW, 2)


def standardized(values, train):
    return (values - train.mean(axis=(0, 1))) / train.std(axis=(0, 1))


def table(data):
    """All samples in input order, as arrays."""
    parts = [data.arrays(split, with_index=True)[:] for split in data.counts]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    joined["_split"] = np.repeat(list(data.counts), list(data.counts.values()))
    order = np.argsort(joined["_index"])
    return {name: as_array(values[order]) for name, values in joined.items()}


def as_array(values):
    return values.astype(str) if values.dtype == object else values


def as_format_1(folder):
    """Leave a dataset with the files that format 1 has."""
    manifest = json.loads((folder / "manifest.json").read_text())
    later = ("statistics.bin", "ledger.json")
    manifest["files"] = [entry for entry in manifest["files"] if entry["path"] not in later]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for name in later:
        (folder / name).unlink()
