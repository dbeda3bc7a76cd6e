"""The comparisons. Each prints one table, whose ratios come from that same run."""

import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import log_mel
from benchmarks.measure import ARRAYFEED, Measured, measure, print_table
from benchmarks.workloads import WORKLOADS

CONTENDERS = ("arrayfeed", "script", "tfds", "tutorial", "floor")
_ONCE = ("tutorial", "floor")
_PYTHON = [sys.executable, "-m"]


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float
    names: Sequence[str]
    contenders: Sequence[str]
    repeats: int

    def input(self, name: str, scale: float | None = None) -> Path:
        scale = scale or self.scale
        parent = self.folder / f"scale-{scale:g}"
        measure([*_PYTHON, "examples.sample_data", name, "--scale", scale, "--into", parent])
        return parent / name

    @property
    def output(self) -> Path:
        return self.folder / "output"

    def command(self, contender: str, name: str, source: Path) -> list[object]:
        if contender != "arrayfeed":
            return [*_PYTHON, f"benchmarks.peers.{contender}", name, source, self.output]
        config = self.folder / "config.json"
        config.write_text(json.dumps(WORKLOADS[name].config(source, self.output)))
        return [*ARRAYFEED, "run", config]

    def convert(self, contender: str, name: str, source: Path) -> Measured:
        shutil.rmtree(self.output, ignore_errors=True)
        measured = measure(self.command(contender, name, source))
        print(f"{name} {contender}: {_cell([measured])}", file=sys.stderr)
        return measured


def _seconds(runs: Sequence[Measured]) -> float:
    return median(run.seconds for run in runs)


def _peak(runs: Sequence[Measured]) -> float:
    return max(run.peak_bytes for run in runs) / 1e9


def _cell(runs: Sequence[Measured]) -> str:
    return f"{_seconds(runs):.1f} s, {_peak(runs):.2f} GB"


def convert(bench: Bench) -> None:
    """The contenders take turns. The tutorial and the floor, which no ratio is about, run once."""
    peers = [peer for peer in ("script", "tfds") if {peer, "arrayfeed"} <= set(bench.contenders)]
    rows = []
    for name in bench.names:
        source = bench.input(name)
        runs: dict[str, list[Measured]] = {contender: [] for contender in bench.contenders}
        for repeat in range(bench.repeats):
            for contender in (c for c in bench.contenders if not (repeat and c in _ONCE)):
                runs[contender].append(bench.convert(contender, name, source))
                if not repeat and contender != "floor":
                    measure(
                        [*_PYTHON, "benchmarks.agreement", name, source, bench.output, contender]
                    )
        ratios = [f"{_seconds(runs[peer]) / _seconds(runs['arrayfeed']):.2f}x" for peer in peers]
        rows.append([name, *map(_cell, runs.values()), *ratios])
    print_table(["", *bench.contenders, *(f"speed over {peer}" for peer in peers)], rows)


def growth(bench: Bench) -> None:
    """arrayfeed at half the scale, and at ten times that."""
    scales, rows = (bench.scale / 2, bench.scale * 5), []
    for name in bench.names:
        small, large = ([bench.convert("arrayfeed", name, bench.input(name, s))] for s in scales)
        ratios = f"{_seconds(large) / _seconds(small):.1f}x", f"{_peak(large) / _peak(small):.2f}x"
        rows.append([name, _cell(small), _cell(large), *ratios])
    print_table(["", *(f"scale {scale:g}" for scale in scales), "time", "memory"], rows)


def read(bench: Bench) -> None:
    """TFDS reads the very shards that `load` does."""
    rows = []
    for name in (name for name in bench.names if name in ("w1", "w2", "w3")):
        source = bench.input(name)
        bench.convert("arrayfeed", name, source)
        folders = {"load": bench.output, "tfds": bench.output}
        folders |= {"generator": source} if name == "w1" else {}
        rates: dict[str, list[float]] = {reader: [] for reader in folders}
        for _ in range(bench.repeats):
            for reader, folder in folders.items():
                done = measure([*_PYTHON, "benchmarks.readers", reader, folder])
                rates[reader].append(float(done.stdout))
        own, *peers = map(median, rates.values())
        cells = [f"{rate:,.0f}/s (`load` is {own / rate:.1f}x)" for rate in peers]
        rows.append([name, f"{own:,.0f}/s", *cells, ""][:4])
    print_table(["", "`load`", "TFDS `as_dataset`", "`from_generator`"], rows)


def answer(bench: Bench) -> None:
    """The commands that should answer at once."""
    rows = []
    misspelt = bench.folder / "misspelt.yaml"
    for name in bench.names:
        source = bench.input(name)
        bench.convert("arrayfeed", name, source)
        misspelt.write_text("featurs: {}")
        commands: list[tuple[Sequence[object], int]] = [
            ([*ARRAYFEED, "--help"], 0),
            ([*ARRAYFEED, "run", misspelt], 2),
            ([*ARRAYFEED, "info", bench.output], 0),
            ([*ARRAYFEED, "inspect", source], 0),
            (bench.command("arrayfeed", name, source), 0),
        ]
        times = ([measure(*command) for _ in range(bench.repeats)] for command in commands)
        rows.append([name, *(f"{_seconds(runs):.2f} s" for runs in times)])
    print_table(["", "`--help`", "config error", "`info`", "`inspect`", "unchanged rerun"], rows)


def _run(bench: Bench, config: dict[str, Any], *flags: str) -> Measured:
    (bench.folder / "config.json").write_text(json.dumps(config))
    if not flags:
        shutil.rmtree(bench.output, ignore_errors=True)
    return measure([*ARRAYFEED, "run", bench.folder / "config.json", *flags])


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def folds(bench: Bench) -> None:
    """Five folds, against the same config with `store: raw`."""
    rows = []
    for name in bench.names:
        plain = WORKLOADS[name].config(bench.input(name), bench.output) | {"store": "raw"}
        split = {"fractions": {"train": 0.9, "test": 0.1}}
        configs = [plain | {"split": own} for own in (split, {**split, "folds": 5})]
        runs, sizes = [list[Measured](), list[Measured]()], [0, 0]
        for number in [0, 1] * bench.repeats:
            runs[number].append(_run(bench, configs[number]))
            sizes[number] = _bytes(bench.output)
        ratios = f"{_seconds(runs[1]) / _seconds(runs[0]):.2f}x", f"{sizes[1] / sizes[0]:.3f}x"
        rows.append([name, *map(_cell, runs), *ratios])
    print_table(["", "without folds", "five folds", "time", "disk"], rows)


def append(bench: Bench) -> None:
    """Adding the last hundredth of the files, or at least one, at five times the scale."""
    rows = []
    for name in (name for name in bench.names if name in ("w3", "w4", "w5")):
        source = bench.input(name, 5 * bench.scale)
        files, config = sorted(source.iterdir()), WORKLOADS[name].config(source, bench.output)
        with tempfile.TemporaryDirectory(dir=bench.folder) as aside:
            late = [file.rename(Path(aside, file.name)) for file in files[-len(files) // 100 :]]
            try:
                full = _run(bench, config)
            finally:
                for file in late:
                    file.rename(source / file.name)
        added = _run(bench, config, "--append")
        share = f"{added.seconds / full.seconds:.2f}x"
        rows.append([name, f"{len(late)} of {len(files):,}", _cell([full]), _cell([added]), share])
    print_table(["", "files added", "first run", "`--append`", "time"], rows)


def signals(bench: Bench) -> None:
    """The log-mel recipe on clips of varying length, in turn with two SciPy scripts."""
    source, peer = bench.input("speech"), [*_PYTHON, "benchmarks.log_mel"]
    ours, theirs = list[Measured](), {name: list[Measured]() for name in ("script", "tuned")}
    for _ in range(bench.repeats):
        for name, runs in theirs.items():
            shutil.rmtree(bench.output, ignore_errors=True)
            runs.append(measure([*peer, name, source, bench.output]))
        ours.append(_run(bench, log_mel.config(source, bench.output)))
    measure([*peer, "check", source, bench.output])
    ratios = [f"{_seconds(runs) / _seconds(ours):.2f}x" for runs in theirs.values()]
    print_table(
        ["arrayfeed", *theirs, *(f"speed over {name}" for name in theirs)],
        [[_cell(ours), *map(_cell, theirs.values()), *ratios]],
    )


SUITES = {
    suite.__name__: suite for suite in (convert, growth, read, answer, folds, append, signals)
}
