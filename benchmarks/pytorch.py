"""The ways into PyTorch: `python -m benchmarks.pytorch REPEATS DATASET SCRATCH [SECONDS]`.

It runs in the light environment. Each peer first stores the dataset's `train` in its own format.
Then each reads it, shuffled and in batches of tensors, with every setting that its docs suggest. A
line for each contender gives the samples a second of its quickest setting, and that setting.
"""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import arrayfeed
from benchmarks.measure import BATCH_SIZE, rate, warm
from benchmarks.peers.litdata import optimize, unpickled

Loaders = dict[str, Callable[[], Iterable[Any]]]
"""By setting, what makes a loader. Each pass over that is an epoch."""

_WORKERS = 0, os.cpu_count() or 1


def _workers(count: int) -> dict[str, Any]:
    return {"num_workers": count, "persistent_workers": count > 0}


def ours(data: arrayfeed.Dataset, _: Path) -> Loaders:
    batches = data.batches("train", BATCH_SIZE, shuffle=True)
    return {f"{n} workers": partial(DataLoader, batches, None, **_workers(n)) for n in _WORKERS}


def _samples(data: arrayfeed.Dataset, first: int) -> Iterator[Any]:
    arrays = data.arrays("train")
    yield from map(unpickled, arrays.__getitems__(range(len(arrays))[first : first + BATCH_SIZE]))


def litdata(data: arrayfeed.Dataset, folder: Path) -> Loaders:
    from litdata import StreamingDataLoader, StreamingDataset

    optimize(partial(_samples, data), [*range(0, data.counts["train"], BATCH_SIZE)], folder)

    def loader(workers: int, decode: object) -> Any:
        samples = StreamingDataset(str(folder / "chunks"), shuffle=True, batch_decode=decode)
        return StreamingDataLoader(samples, batch_size=BATCH_SIZE, num_workers=workers)

    return {
        f"{n} workers, batch_decode={decode}": partial(loader, n, decode)
        for n in _WORKERS
        for decode in ("auto", 0)
    }


def grain(data: arrayfeed.Dataset, folder: Path) -> Loaders:
    """A record is the bytes of its features, which is the least that could be decoded."""
    import grain
    from array_record.python.array_record_module import ArrayRecordWriter

    fields = np.dtype([(name, kind.dtype, kind.shape) for name, kind in data.features.items()])
    path = str(folder / "train.array_record")
    writer = ArrayRecordWriter(path, "group_size:1,uncompressed")
    for sample in data.arrays("train"):
        writer.write(b"".join(sample[name].tobytes() for name in data.features))
    writer.close()

    def decode(records: Iterable[bytes]) -> Any:
        rows = np.frombuffer(b"".join(records), fields)
        return {name: torch.from_numpy(rows[name].copy()) for name in data.features}

    source = grain.sources.ArrayRecordDataSource(path)

    def pipeline(threads: int) -> Any:
        records = grain.MapDataset.source(source).shuffle(seed=0)
        return records.to_iter_dataset(grain.ReadOptions(threads)).batch(
            BATCH_SIZE, batch_fn=decode
        )

    in_torch = partial(DataLoader, source, BATCH_SIZE, shuffle=True, collate_fn=decode)
    return {f"{n} threads": partial(pipeline, n) for n in (0, 16)} | {
        f"DataLoader, {n} workers": partial(in_torch, **_workers(n)) for n in _WORKERS
    }


def datasets(data: arrayfeed.Dataset, folder: Path) -> Loaders:
    import datasets

    datasets.disable_progress_bars()
    features = {
        name: getattr(datasets, f"Array{len(kind.shape)}D")(kind.shape, kind.dtype)
        if kind.shape
        else datasets.Value(kind.dtype)
        for name, kind in data.features.items()
    }

    def samples() -> Iterator[Any]:
        for sample in data.arrays("train"):
            yield {name: values[()] for name, values in sample.items()}

    table = datasets.Dataset.from_generator(
        samples, datasets.Features(features), str(folder), fingerprint="train"
    ).with_format("torch")
    # Given a list of rows, it makes the batch itself, which spares the DataLoader's stacking.
    lists = torch.utils.data.BatchSampler(torch.utils.data.RandomSampler(table), BATCH_SIZE, False)
    ways = {
        "samples": partial(DataLoader, table, BATCH_SIZE, shuffle=True),
        "batches": partial(DataLoader, table, None, sampler=lists),
    }
    return {
        f"{name}, {n} workers": partial(way, **_workers(n))
        for name, way in ways.items()
        for n in _WORKERS
    }


def _checked(loader: Iterable[Any], data: arrayfeed.Dataset) -> Iterable[Any]:
    x = next(iter(loader))["x"]
    shape = (min(BATCH_SIZE, len(x)), *data.features["x"].shape)
    if (x.dtype, x.shape) != (torch.float32, shape) or not math.isfinite(x.sum()):
        raise SystemExit(f"{loader} gave {x.dtype} {x.shape}, and no batch of the dataset.")
    return loader


def main(repeats: str, dataset: str, scratch: str, seconds: str = "2") -> None:
    data, contenders = arrayfeed.open(dataset), {}
    for contender in (ours, litdata, grain, datasets):
        (folder := Path(scratch, contender.__name__)).mkdir()
        loaders = contender(data, folder)
        contenders[Path(dataset, "train") if contender is ours else folder] = loaders
    os.sync()
    turns: dict[Path, dict[str, list[float]]] = {folder: {} for folder in contenders}
    for _ in range(int(repeats)):
        for folder, loaders in contenders.items():
            warm(folder)
            for setting, make in loaders.items():
                turns[folder].setdefault(setting, []).append(
                    rate(_checked(make(), data), float(seconds))
                )
    for by_setting in turns.values():
        print("rate", *max((median(rates), setting) for setting, rates in by_setting.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
