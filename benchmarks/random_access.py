"""`arrays` against a memory map: `python -m benchmarks.random_access REPEATS DATASET FILE`.

It prints the microseconds for a sample: from the map and from `arrays` in batches, and then alone.
"""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import arrayfeed
from benchmarks.measure import BATCH_SIZE, warm

_BATCHES = 300


def _microseconds(read: Callable[[Any], object], keys: Sequence[Any]) -> float:
    start = time.perf_counter()
    for key in keys:
        read(key)
    return (time.perf_counter() - start) * 1e6 / (_BATCHES * BATCH_SIZE)


def main(repeats: str, dataset: str, file: str) -> None:
    arrays = arrayfeed.open(dataset).arrays("train")
    np.save(file, arrays[:]["x"])
    mapped, random, turns = np.load(file, mmap_mode="r"), np.random.default_rng(0), []
    for _ in range(int(repeats)):
        warm(Path(dataset, "train"))
        mapped.max()  # Its pages are then mapped, as in a later epoch.
        keys = random.integers(len(arrays), size=(3, _BATCHES, BATCH_SIZE))
        times = (
            _microseconds(mapped.__getitem__, list(keys[0])),
            _microseconds(arrays.__getitem__, list(keys[1])),
            _microseconds(arrays.__getitem__, keys[2].ravel().tolist()),
        )
        turns.append(times)
    print(*map(median, zip(*turns, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
