"""Inputs whose shape is the difficulty. Each function writes one, and gives its config."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

Config = dict[str, Any]
Steps = list[Any]

_random = np.random.default_rng(0)


def one_array(folder: Path, shape: tuple[int, ...], steps: Steps) -> Config:
    np.save(path := folder / "array.npy", _random.random(shape, np.float32))
    return {"input": str(path), "sample_axis": 0, "features": {"x": {"steps": steps}}}


def _fitted_features(folder: Path) -> Config:
    columns: dict[str, Any] = {f"column{n}": _random.normal(size=500) for n in range(300)}
    np.savez(path := folder / "columns.npz", **columns)
    features = {name: {"path": name, "steps": ["standardize"]} for name in columns}
    return {"input": str(path), "sample_axis": 0, "features": features}


def _wide_table(folder: Path) -> Config:
    fields = [(f"column{n}", np.float32) for n in range(100)]
    records = _random.random(100_000 * len(fields), np.float32).view(fields)
    with h5py.File(path := folder / "table.h5", "w") as file:
        file.create_dataset("table", data=records, chunks=(1000,), compression=1)
    features = {name: {"path": f"table/{name}"} for name, _ in fields}
    return {"input": str(path), "sample_axis": 0, "features": features}


def _short_cells(folder: Path) -> Config:
    cells = np.fromiter(map(_random.random, _random.integers(5, 20, 50_000)), object)
    scipy.io.savemat(path := folder / "cells.mat", {"cells": cells}, do_compression=True)
    return {"input": str(path), "features": {"x": {"path": "cells{:}", "shape": [-1]}}}


AWKWARD: dict[str, tuple[Callable[[Path], Config], Steps]] = {
    "300 features, each with `standardize`": (_fitted_features, ["standardize"]),
    "A compressed table of 100 columns and 100,000 rows": (_wide_table, []),
    "50,000 MATLAB cells of 5 to 19 values": (_short_cells, []),
}
"""With the steps of the trivial run that each is compared with."""

_BY_ELEMENT = [{"standardize": {"per": "element"}}]
LARGE: list[tuple[tuple[int, ...], Steps]] = [
    ((400, 256, 256, 3), _BY_ELEMENT),
    ((100, 512, 512, 4), _BY_ELEMENT),
    ((10, 5000, 5000), [{"db": {"factor": 20, "floor": 1e-6}}, "standardize"]),
]
