"""The unavoidable: import the libraries, decode the input once, write as many bytes."""

import importlib
import sys
from pathlib import Path

from benchmarks.workloads import Workload, arguments


def main(workload: Workload, folder: Path, output: Path) -> None:
    importlib.import_module("tensorflow_transform.beam")
    zeros, x_bytes = memoryview(bytes(2**26)), 0
    with (output / "zeros").open("wb") as file:
        for block in workload.blocks(folder):
            x_bytes = x_bytes or workload.step(block["x"][:1]).nbytes
            y_bytes = block["y"].nbytes if "y" in block else 0
            file.write(zeros[: len(block["x"]) * x_bytes + y_bytes])


if __name__ == "__main__":
    main(*arguments(sys.argv[1:]))
