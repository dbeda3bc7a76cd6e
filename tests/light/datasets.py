"""What the tests in inside/ read. `python -m tests.light.datasets FOLDER` builds it."""

import sys
from pathlib import Path

import numpy as np

import arrayfeed
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe
from arrayfeed_transforms.steps import STEPS as ALL_STEPS
from tests.docs.pages import GUIDES, build_tutorial, write_script
from tests.transforms import reference
from tests.transforms.fitting import STEPS

COUNT = 16
SOURCES = {
    "real": FeatureType("float64", (12, 3)),
    "single": FeatureType("float32", (12, 3)),
    "counts": FeatureType("uint16", (12, 3)),
    "complex": FeatureType("complex128", (12, 3)),
    "series": FeatureType("float64", (None, 3)),
    "ids": FeatureType("uint8", (12, 3)),
}
SCALERS = [
    {name: options}
    for name in ("standardize", "minmax", "robust_scale")
    for options in ({}, {"per": {"axis": -1}}, {"within": "sample", "per": {"axis": -1}})
]
CHOICES = [
    *SCALERS,
    *({"complex": form} for form in ("real_imag", "mag_phase", "magnitude", "power")),
    *({"scale": 3}, {"divide": 7}, {"offset": 2}, {"clip": {"min": 2, "max": 7}}),
    *("log", "log1p", "signed_log1p", {"db": {"factor": 20, "floor": 2}}),
    {"standardize": {"mean": [1, 2, 3], "std": [2, 3, 4], "per": {"axis": -1}}},
    *({"standardize": {"per": "element"}}, {"minmax": {"per": "sample"}}),
    *({"fill_missing": 0}, {"fill_missing": "mean"}, {"transpose": [1, 0]}, {"reshape": [-1, 1]}),
    *({"pad_or_crop": [10, None]}, {"pad_or_crop": {"shape": [15, 2], "align": "center"}}),
    *({"fft": {"axes": [0, 1], "shift": True}}, {"ifft": {"axes": 0, "norm": "ortho"}}),
    *({"rfft": {"axis": 0}}, {"stft": {"axis": 0, "size": 6, "hop": 2, "window": "hamming"}}),
    {"mel": {"axis": 0, "bins": 3, "rate": 8000}},
    {"filter": {"axis": 0, "rate": 100, "low": 10, "high": 30, "taps": 71}},
    *({"resample": {"axis": 0, "up": 3, "down": 2}}, {"threshold": 4.5}, "argmax"),
    *("vocabulary", "one_hot"),
]
SPECTRUM = [{"stft": {"axis": 0, "size": 6, "hop": 2}}]
NAMED = {
    "log_mel": (
        "series",
        [*SPECTRUM, {"complex": "power"}, {"mel": {"bins": 2, "rate": 800}}, "log"],
    ),
    "phase": ("real", [{"offset": -6}, {"fft": {"axes": [0, 1]}}, {"complex": "mag_phase"}]),
    "padded": ("series", [{"pad_or_crop": [20, None]}, {"standardize": {"within": "sample"}}]),
    "band": ("real", [CHOICES[-6], CHOICES[-5]]),
    "filled": ("gaps", [{"scale": 1e-9}, "log1p", "standardize", {"fill_missing": 0}]),
    "gaps": ("gaps", [{"robust_scale": {"within": "sample"}}, {"fill_missing": "mean"}]),
}
"""Chains that chance would seldom make."""


def draw(random, kind):
    shape = [n or random.integers(8, 14) for n in kind.shape]
    values = random.uniform(1, 9, shape)
    if kind.is_complex:
        values = values * np.exp(1j * random.uniform(-3, 3, shape))
    return np.asarray(values * (999 if kind.dtype == "uint16" else 1), kind.dtype)


def is_sound(kind, samples, steps):
    """Whether the steps suit the samples, and float32's rounding of those changes them little."""
    names = [step if isinstance(step, str) else next(iter(step)) for step in steps]
    if {"vocabulary", "one_hot"} & set(names) and (kind.dtype != "uint8" or len(steps) > 1):
        return False
    try:
        Recipe({"x": FeatureRecipe(kind, STEPS.validate_python(steps))}).check()
    except UsageError:
        return False
    random = np.random.default_rng(0)
    nudged = [s * (1 + 1e-7 * random.normal(size=s.shape)) for s in samples]
    exact, near = (
        np.concatenate([s.ravel() for s in reference.apply(given, steps)])
        for given in (samples, samples if kind.dtype == "uint8" else nudged)
    )
    return np.isfinite(exact).all() and abs(exact - near).max() < 1e-5 * abs(exact).max()


def random_chains(random, samples):
    """Each choice alone on a source that suits it, and then chains of two to four."""
    chains = []
    for first in [*CHOICES, *[None] * 25]:
        while True:
            source, length = random.choice(list(SOURCES)), random.integers(2, 5)
            steps = [first] if first else [CHOICES[n] for n in random.choice(len(CHOICES), length)]
            if is_sound(SOURCES[source], samples[source], steps):
                chains.append((str(source), steps))
                break
    return chains


def every_step(folder):
    random = np.random.default_rng(0)
    samples = {name: [draw(random, kind) for _ in range(COUNT)] for name, kind in SOURCES.items()}
    samples["gaps"] = [np.where(sample > 8, np.nan, sample) for sample in samples["real"]]
    (folder / "samples").mkdir()
    for number in range(COUNT):
        np.savez(folder / f"samples/{number}.npz", **{n: s[number] for n, s in samples.items()})
    chains = {f"chain{n}": chain for n, chain in enumerate(random_chains(random, samples))} | NAMED
    features = {name: {"path": path, "steps": steps} for name, (path, steps) in chains.items()}
    features["within"] = {"path": "series", "steps": [SCALERS[2]]}
    features["alike"] = {"path": "real", "steps": [{"standardize": {"like": "within"}}]}
    used = {step.name for f in features.values() for step in STEPS.validate_python(f["steps"])}
    assert used == {step.name for step in ALL_STEPS}
    config = {"input": folder / "samples", "sample_axis": "none", "features": features}
    config["split"] = {"fractions": {"train": 1}, "method": "exact"}
    arrayfeed.run(config, output=folder / "steps", quiet=True)


def measurements(random, count):
    """`level` follows from `image`, whose channels lie around 100, 120 and 140."""
    image = random.integers(0, 20, (count, 4, 4, 3)) + random.integers(0, 60, (count, 1, 1, 1))
    return {
        "image": (image + np.array([60, 80, 100])).astype(np.uint8),
        "level": 10 ** (2 + image.mean(axis=(1, 2, 3)) / 100),
        "kind": random.choice(["owl", "émeu", "dog"], count, p=[0.7, 0.2, 0.1]),
        "code": random.choice([7, 3, 11], count),
        "seconds": 1.7e9 + random.normal(size=count),
        "faint": (1e-25 * (random.normal(size=(count, 2)) + 1j)).astype(np.complex64),
    }


def with_folds(folder):
    random = np.random.default_rng(1)
    np.savez(folder / "all.npz", **measurements(random, 403))
    np.savez(folder / "new.npz", **measurements(random, 5))
    steps = {
        "image": [{"divide": 255}, {"standardize": {"per": {"axis": -1}}}],
        "level": [{"db": {"factor": 10}}, "robust_scale"],
        "kind": ["vocabulary"],
        "code": ["vocabulary", "one_hot"],
        "seconds": ["standardize"],
        "faint": [{"complex": "power"}, {"db": {"factor": 10}}],
    }
    features = {name: {"path": name, "steps": chain} for name, chain in steps.items()}
    config = {"input": folder / "all.npz", "sample_axis": 0, "features": features}
    arrayfeed.run(config | {"split": {"folds": 2}}, output=folder / "folds", quiet=True)

    (folder / "double.py").write_text("def fn(f):\n    return f | {'twice': 2 * f['level']}\n")
    config |= {"features": {"level": features["level"]}, "store": "raw"}
    config["preprocessing_fn"] = f"{folder}/double.py:fn"
    arrayfeed.run(config, output=folder / "function", quiet=True)


def recordings(folder):
    np.save(folder / "series.npy", np.random.default_rng(2).normal(50, 9, (500, 3)))
    config = {"input": folder / "series.npy", "window": {"size": 20, "stride": 1}}
    config["features"] = {"x": {"sample_axis": 0, "steps": ["standardize"]}}
    arrayfeed.run(config | {"store": "recordings"}, output=folder / "recordings", quiet=True)


def build_all(folder):
    recordings(folder)
    every_step(folder)
    with_folds(folder)
    build_tutorial(folder / "grip")
    for guide in ("pytorch.md", "jax.md"):
        write_script(GUIDES / guide, folder / "grip")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    build_all(Path(sys.argv[1]).resolve())
