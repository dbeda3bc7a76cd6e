"""The five workloads as a competent user would read them, and as arrayfeed is told to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

Array = np.ndarray[Any, Any]
Block = dict[str, Array]
"""Some samples: `x` is the main feature, and `y` the target if there is one."""

FRACTIONS = {"train": 0.8, "val": 0.1, "test": 0.1}
PART_STRIDE = 1_000_003
"""More than any part's samples, and odd, so that the first samples of parts hash to all splits."""


@dataclass(frozen=True)
class Workload:
    parts: Callable[[Path], list[Any]]
    """Small descriptions of the input's pieces, in order."""
    read: Callable[[Any], Iterator[Block]]
    step: Callable[[Array], Array]
    """The workload's own step, before `x` is standardized."""
    features: Callable[[Path], dict[str, Any]]
    """For arrayfeed's config."""

    def blocks(self, folder: Path, worker: int = 0, workers: int = 1) -> Iterator[Block]:
        """One worker's share. `_index` rises through the input, with a gap after each part."""
        for number, part in list(enumerate(self.parts(folder)))[worker::workers]:
            first = number * PART_STRIDE
            for block in self.read(part):
                yield {**block, "_index": np.arange(first, first + len(block["x"]))}
                first += len(block["x"])

    def config(self, folder: Path) -> dict[str, Any]:
        features = self.features(folder)
        features["x"]["steps"] = [*features["x"].get("steps", []), "standardize"]
        return {"input": str(folder), "features": features, "split": {"fractions": FRACTIONS}}


def splits_of(indexes: Array) -> Array:
    """The peers' split: a hash, so that they need not know the count beforehand."""
    splits: Array = np.take([*["train"] * 8, "val", "test"], indexes * 2654435761 % 2**32 % 10)
    return splits


def _files(folder: Path) -> list[Path]:
    return natsorted(folder.iterdir(), key=str)


def _cell_ranges(folder: Path) -> list[tuple[Path, int]]:
    import h5py

    with h5py.File(folder / "dataset.mat") as file:
        return [(folder / "dataset.mat", start) for start in range(0, file["data"].size, 256)]


def _read_cells(part: tuple[Path, int]) -> Iterator[Block]:
    import h5py

    with h5py.File(part[0]) as file:
        cells = [file[reference] for reference in file["data"][0, part[1] : part[1] + 256]]
        yield {
            "x": np.array([cell["channel"][()].view(np.complex128).T for cell in cells]),
            "y": np.array([cell["snr"][0, 0] for cell in cells]),
        }


def _row_ranges(folder: Path) -> list[tuple[Path, int]]:
    count = len(np.load(folder / "labels.npy", mmap_mode="r"))
    return [(folder, start) for start in range(0, count, 1024)]


def _read_rows(part: tuple[Path, int]) -> Iterator[Block]:
    folder, start = part
    x, y = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("images", "labels"))
    yield {"x": np.array(x[start : start + 1024]), "y": np.array(y[start : start + 1024])}


def _read_scan(path: Path) -> Iterator[Block]:
    yield {"x": np.load(path)[np.newaxis]}


def _read_archive(path: Path) -> Iterator[Block]:
    with np.load(path) as archive:
        yield {"x": archive["features"], "y": archive["labels"]}


def _read_saved(path: Path) -> Iterator[Block]:
    import tensorflow as tf

    saved = tf.data.Dataset.load(str(path), compression="GZIP")
    for x, y in saved.batch(32).prefetch(2).as_numpy_iterator():
        yield {"x": x, "y": y}


WORKLOADS = {
    "w1": Workload(
        _cell_ranges,
        _read_cells,
        lambda x: np.stack([x.real, x.imag], axis=-1, dtype=np.float32),
        lambda _: {
            "x": {"path": "data{:}.channel", "steps": [{"complex": "real_imag"}]},
            "y": {"path": "data{:}.snr", "shape": []},
        },
    ),
    "w2": Workload(
        _row_ranges,
        _read_rows,
        lambda x: x / np.float32(255),
        lambda folder: {
            "x": {"input": f"{folder}/images.npy", "sample_axis": 0, "steps": [{"divide": 255}]},
            "y": {"input": f"{folder}/labels.npy", "sample_axis": 0},
        },
    ),
    "w3": Workload(
        _files,
        _read_scan,
        lambda x: 20 * np.log10(np.maximum(x, 1)),
        lambda _: {"x": {"sample_axis": "none", "steps": [{"db": {"factor": 20, "floor": 1}}]}},
    ),
    "w4": Workload(
        _files,
        _read_archive,
        lambda x: x,
        lambda _: {
            "x": {"path": "features", "sample_axis": 0},
            "y": {"path": "labels", "sample_axis": 0},
        },
    ),
    "w5": Workload(
        _files, _read_saved, lambda x: x, lambda _: {"x": {"path": "0"}, "y": {"path": "1"}}
    ),
}


def arguments(words: list[str]) -> tuple[Workload, Path, Path]:
    """A peer's command line: the workload, its folder, and a new output folder."""
    name, folder, output = words
    Path(output).mkdir(parents=True)
    return WORKLOADS[name], Path(folder), Path(output)
