"""litdata's `optimize`, with a worker for each core. It reads once, and neither fits nor splits."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.workloads import WORKLOADS, Block, arguments


def unpickled(sample: Block) -> dict[str, Any]:
    """It would pickle an array without axes, and not a number."""
    return {name: values if values.ndim else values.item() for name, values in sample.items()}


def samples(name: str, part: Any) -> Iterator[dict[str, Any]]:
    workload = WORKLOADS[name]
    for block in workload.read(part[0]):
        block["x"] = workload.step(block["x"])
        for row in range(len(block["x"])):
            yield unpickled({key: values[row, ...] for key, values in block.items()})


def optimize(function: Any, inputs: list[Any], output: Path) -> None:
    import litdata

    # It writes each chunk into a cache and then copies it, so both belong on the output's disk.
    for cache in ("DATA_OPTIMIZER_CACHE_FOLDER", "DATA_OPTIMIZER_DATA_CACHE_FOLDER"):
        os.environ[cache] = str(output / cache.lower())
    litdata.optimize(
        function,
        inputs,
        str(output / "chunks"),
        chunk_bytes="64MB",
        num_workers=os.cpu_count(),
        start_method="fork",
        verbose=False,
    )


if __name__ == "__main__":
    workload, folder, output = arguments(sys.argv[1:])
    optimize(partial(samples, sys.argv[1]), [[part] for part in workload.parts(folder)], output)
