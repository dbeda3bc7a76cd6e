"""A whole experiment: raw files, cross-validation, a final model, and predictions on a new file.

    python examples/experiment.py out/experiment

The recordings are made up. Each is the strain at three gauges of a beam under one constant load,
and the model learns to tell the load, in newtons, from 16 time steps.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import arrayfeed

GAINS = np.array([0.8, -0.3, 0.1])
"""Microstrain for each newton."""
NEW_LOAD = 730.0
PENALTIES = (1e-4, 1.0)


def record(path: Path, load: float, random: np.random.Generator, *, labelled: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    strain = random.normal(load * GAINS, 40, (1600, 3))
    if labelled:
        np.savez(path, strain=strain, load=load)
    else:
        np.savez(path, strain=strain)


def convert(folder: Path) -> arrayfeed.Dataset:
    """Each recording stays in one split and one fold, so that scores are about unseen ones."""
    scaled = {"standardize": {"per": {"axis": -1}}}
    config = {
        "input": folder / "recordings",
        "output": folder / "dataset",
        "window": {"size": 16},
        "features": {
            "strain": {"path": "strain", "sample_axis": 0, "steps": [scaled]},
            "load": {"from": {"path": "load"}, "steps": ["standardize"]},
        },
        "split": {"fractions": {"train": 0.8, "test": 0.2}, "group_by": "file", "folds": 3},
    }
    return arrayfeed.run(config, overwrite=True)


def train(data: arrayfeed.Dataset, penalty: float) -> keras.Model:
    """A model that takes what `load` gives, and answers in newtons."""
    strain = keras.Input((16, 3))
    mean = keras.layers.GlobalAveragePooling1D()(strain)
    scaled = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(penalty))(mean)
    model = keras.Model(strain, scaled)
    model.compile(keras.optimizers.SGD(0.05), "mean_squared_error")
    batches = data.load("train", batch_size=32, shuffle=True, x="strain", y="load")
    model.fit(batches, epochs=2, shuffle=False, verbose=0)
    return keras.Model(strain, data.layer("load", inverse=True)(scaled))


def error(model: keras.Model, data: arrayfeed.Dataset, split: str) -> float:
    """The mean absolute error, in newtons."""
    total = 0.0
    for strain, load in data.load(split, batch_size=256, x="strain", y="load"):
        total += np.abs(model(strain).numpy()[:, 0] - data.inverse({"load": load})["load"]).sum()
    return total / data.counts[split]


def main(folder: Path) -> float:
    """Returns the load that is predicted for the new file."""
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    for number in range(15):
        record(folder / f"recordings/{number}.npz", random.uniform(100, 1000), random)
    data = convert(folder)

    scores = {}
    for penalty in PENALTIES:
        folds = [data.fold(k) for k in range(data.folds)]
        scores[penalty] = np.mean([error(train(fold, penalty), fold, "val") for fold in folds])
        print(f"Penalty {penalty:g}: {scores[penalty]:.1f} N off in cross-validation")
    model = train(data, min(scores, key=scores.__getitem__))
    print(f"Final model: {error(model, data, 'test'):.1f} N off on the test split")

    record(folder / "next_week.npz", NEW_LOAD, random, labelled=False)
    batches = data.read(folder / "next_week.npz", features=["strain"])
    load = float(np.concatenate([model(batch["strain"]) for batch in batches]).mean())
    print(f"next_week.npz: {load:.0f} N predicted, and {NEW_LOAD:.0f} N applied")
    return load


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "out/experiment"))
