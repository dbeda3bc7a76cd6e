"""Timing a whole process with the memory of all its children, or a loader."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
ARRAYFEED = [str(Path(sys.executable).with_name("arrayfeed"))]
PYTHON = [sys.executable, "-m"]
BATCH_SIZE = 64
_UNTIMED_BATCHES = 10
_SAMPLE_SECONDS = 0.5
"""Reading a large process's share of its pages takes several milliseconds."""


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int
    """Resident memory, summed over the processes. On Linux, pages that they share count once."""
    stdout: str


def measure(command: Sequence[object], expected_status: int = 0, *, watch: bool = True) -> Measured:
    """To `watch` the memory takes a tenth of a core, from those that would use them all."""
    os.sync()  # So that one contender does not pay for the writes of the one before.
    most, start = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=log, cwd=ROOT)
        status = None
        while status is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)] if watch else []
                most = max(most, sum(map(_memory, family)))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(_SAMPLE_SECONDS)
        elapsed = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if status != expected_status:
            raise SystemExit(f"{command} ended with status {status}:\n{log.read()[-3000:]}")
        return Measured(elapsed, most, out.read())


def _memory(process: psutil.Process) -> int:
    return int(process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss)


def warm(folder: Path) -> None:
    """Puts its files into the page cache, so that no reader finds them colder than another."""
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as content:
            while content.read(2**22):
                pass


def rate(loader: Iterable[Any], duration: float = 2) -> float:
    """Samples a second, over epochs in a row. The first batches, which trace, do not count."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for _ in range(_UNTIMED_BATCHES):
        next(batches)
    count, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < duration:
        count += len(next(batches)["x"])
    return count / spent


def seconds(runs: Sequence[Measured]) -> float:
    return median(run.seconds for run in runs)


def peak(runs: Sequence[Measured]) -> float:
    """In GB."""
    return max(run.peak_bytes for run in runs) / 1e9


def summary(runs: Sequence[Measured]) -> str:
    return f"{seconds(runs):.1f} s, {peak(runs):.2f} GB"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for docs/internals/performance.md."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
