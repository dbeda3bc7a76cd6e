"""`store: recordings`: what its stride costs, and its readers against those of stored windows."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import arrayfeed
from benchmarks.bench import Bench
from benchmarks.measure import print_table, seconds, warm

_SCALED = [{"standardize": {"per": {"axis": -1}}}]
_INPUTS: dict[str, tuple[tuple[int, ...], list[int]]] = {
    "26,000 steps of 321 channels, windows of 120": ((26_000, 321), [120]),
    "4 million steps of 8 channels, windows of 128": ((4_000_000, 8), [128]),
    "A scene of 600×600×100, patches of 9×9": ((600, 600, 100), [9, 9]),
}
_MOST_WINDOW_BYTES = 1.5e9
"""Stored windows are read from a part of the input, since all of them would fill the disk."""
_SECONDS = 2


def windows(bench: Bench) -> None:
    converting, reading = [], []
    for name, (shape, size) in _INPUTS.items():
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            values = np.random.default_rng(0).random(shape, np.float32)
            np.save(whole := Path(folder, "whole.npy"), values)
            share = _MOST_WINDOW_BYTES / values.nbytes / np.prod(size)
            np.save(part := Path(folder, "part.npy"), values[: int(len(values) * share) + size[0]])
            configs = [_config(whole, size, stride, "recordings") for stride in (size, 1)]
            apart, dense = zip(
                *(map(bench.run, configs) for _ in range(bench.repeats)), strict=True
            )
            disk = sum(path.stat().st_size for path in bench.output.glob("train/*")) / values.nbytes
            times = f"{seconds(dense):.1f} s", f"{seconds(dense) / seconds(apart):.2f}x"
            converting.append([name, *times, f"{disk:.2f}x"])
            datasets = [arrayfeed.open(bench.output.rename(Path(folder, "recordings")))]
            for store in ("raw", "transformed"):
                bench.run(_config(part, size, 1, store))
                datasets.append(arrayfeed.open(bench.output.rename(Path(folder, store))))
            for reader in (_batches, _load, _single):
                turns = [[_rate(reader, data) for data in datasets] for _ in range(bench.repeats)]
                ours, *theirs = map(median, zip(*turns, strict=True))
                ratios = (f"{ours / rate:.2f}x" for rate in theirs)
                reading.append([name, str(reader.__doc__), f"{ours:,.0f}", *ratios])
    print_table(["", "At stride 1", "Over a stride of the size", "Disk over values"], converting)
    print_table(["", "Reader", "Windows a second", "Over `raw`", "Over `transformed`"], reading)


def _config(path: Path, size: list[int], stride: object, store: str) -> dict[str, Any]:
    feature = {"sample_axis": [*range(len(size))], "steps": _SCALED}
    window = {"size": size, "stride": stride}
    return {"input": str(path), "window": window, "store": store, "features": {"x": feature}}


def _batches(data: arrayfeed.Dataset) -> Iterable[Any]:
    """`batches`"""
    return data.batches("train", 64, shuffle=True, x="x")


def _load(data: arrayfeed.Dataset) -> Iterable[Any]:
    """`load`"""
    batches: Iterable[Any] = data.load("train", 64, shuffle=True, x="x")
    return batches


def _single(data: arrayfeed.Dataset) -> Iterator[Any]:
    """`arrays[i]`"""
    arrays = data.arrays("train", x="x")
    return ([arrays[n]] for n in np.random.default_rng(0).integers(len(arrays), size=2**16))


def _rate(reader: Callable[[arrayfeed.Dataset], Iterable[Any]], data: arrayfeed.Dataset) -> float:
    """The first batch pays for tracing and for filling the buffers, and is not timed."""
    warm(Path(data.path, "train"))
    count, spent = 0, 0.0
    while spent < _SECONDS:
        batches = iter(reader(data))
        next(batches)
        start = time.perf_counter()
        for batch in batches:
            count += len(batch)
            if spent + time.perf_counter() - start > _SECONDS:
                break
        spent += time.perf_counter() - start
    return count / spent
