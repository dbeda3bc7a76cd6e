"""arrayfeed against other ways to do its work. A table's ratios come from that same run."""

import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import log_mel
from benchmarks.bench import Bench
from benchmarks.measure import PYTHON, Measured, measure, print_table, seconds, summary, warm

_READ = "w1", "w2", "w3"
_FAR_BEHIND = 1.5
"""A contender that takes this many times as long as the first runs only once."""


def _race(contenders: Mapping[str, Callable[[bool], Measured]], repeats: int) -> list[str]:
    """They take turns. Gives a table's row.

    Each is told whether it runs for the first time, when its records and memory are looked at.
    """
    runs = [[run(True)] for run in contenders.values()]
    for _ in range(repeats - 1):
        for own, run in zip(runs, contenders.values(), strict=True):
            if seconds(own) < _FAR_BEHIND * seconds(runs[0]):
                own.append(run(False))
    first, *others = runs
    ratios = [f"{summary(own)}, **{seconds(own) / seconds(first):.2f}x**" for own in others]
    return [summary(first), *ratios]


def convert(bench: Bench) -> None:
    def run(contender: str, name: str, source: Path, check: bool) -> Measured:
        measured = replace(bench, watches_memory=check).convert(contender, name, source)
        if check and (contender == "arrayfeed" or (bench.check_peers and contender != "litdata")):
            measure([*PYTHON, "benchmarks.agreement", name, source, bench.output, contender])
        return measured

    with ThreadPoolExecutor() as pool:
        sources = list(pool.map(bench.input, bench.names))
    rows = []
    for name, source in zip(bench.names, sources, strict=True):
        contenders = {own: partial(run, own, name, source) for own in bench.contenders}
        rows.append([name, *_race(contenders, bench.repeats)])
    print_table(["", *bench.contenders], rows)


def signals(bench: Bench) -> None:
    """The log-mel recipe on clips of varying length, in turn with three SciPy scripts."""
    source, peer = bench.input("speech"), [*PYTHON, "benchmarks.log_mel"]

    def run(contender: str, check: bool) -> Measured:
        warm(source)
        turn = replace(bench, watches_memory=check)
        if contender != "arrayfeed":
            return turn.afresh([*peer, contender, source, bench.output])
        measured = turn.run(log_mel.config(source))
        if check:
            measure([*peer, "check", source, bench.output])
        return measured

    contenders = {name: partial(run, name) for name in ("arrayfeed", *log_mel.SCRIPTS)}
    print_table(list(contenders), [_race(contenders, bench.repeats)])


def read(bench: Bench) -> None:
    """tf.data and TFDS read the very shards that `load` does."""
    rows = []
    for name in (name for name in bench.names if name in _READ):
        bench.convert("arrayfeed", name, source := bench.input(name))
        command = [*PYTHON, "benchmarks.readers", bench.repeats, bench.output]
        lines = measure([*command, source] if name == "w1" else command).stdout.splitlines()
        own, *peers = (median(map(float, line.split())) for line in lines)
        cells = [f"{rate:,.0f}, **{own / rate:.1f}x**" for rate in peers]
        rows.append([name, f"{own:,.0f}", *cells, ""][:5])
    print_table(["", "`load`", "tf.data", "TFDS", "`from_generator`"], rows)


def pytorch(bench: Bench) -> None:
    """`batches` through a DataLoader, against three libraries that each read their own format."""
    rows = []
    for name in (name for name in bench.names if name in _READ):
        bench.convert("arrayfeed", name, bench.input(name))
        with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
            run = measure(
                [*bench.light_python, "benchmarks.pytorch", bench.repeats, bench.output, scratch]
            )
        lines = (line.split(" ", 2) for line in run.stdout.splitlines() if line.startswith("rate "))
        (ours, setting), *peers = ((float(rate), setting) for _, rate, setting in lines)
        cells = [f"{rate:,.0f} ({best}), **{ours / rate:.1f}x**" for rate, best in peers]
        rows.append([name, f"{ours:,.0f} ({setting})", *cells])
    print_table(["", "`batches`", "litdata", "grain", "Hugging Face datasets"], rows)


def random_access(bench: Bench) -> None:
    """The microseconds for a sample of `arrays`, in a shuffled batch and alone."""
    rows = []
    for name in (name for name in bench.names if name in _READ):
        bench.convert("arrayfeed", name, bench.input(name))
        copy = bench.output / "mapped.npy"
        run = measure([*PYTHON, "benchmarks.random_access", bench.repeats, bench.output, copy])
        mapped, batched, alone = map(float, run.stdout.split())
        cells = f"{batched:.1f}, {batched / mapped:.1f}x", f"{alone:.1f}, {alone / batched:.1f}x"
        rows.append([name, f"{mapped:.2f}", *cells])
    print_table(["", "Memory map", "In a batch, over the map", "Alone, over a batch"], rows)
