"""arrayfeed against other ways to do its work. A table's ratios come from that same run."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import log_mel
from benchmarks.bench import Bench
from benchmarks.measure import PYTHON, Measured, measure, print_table, seconds, summary

_FAR_BEHIND = 1.5
"""A contender that takes this many times as long as the first runs only once."""


def _race(contenders: Mapping[str, Callable[[bool], Measured]], repeats: int) -> list[str]:
    """They take turns, and each is told whether it runs for the first time. Gives a table's row."""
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
        measured = bench.convert(contender, name, source)
        if check and (contender == "arrayfeed" or bench.check_peers):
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
        if contender != "arrayfeed":
            return bench.afresh([*peer, contender, source, bench.output])
        measured = bench.run(log_mel.config(source))
        if check:
            measure([*peer, "check", source, bench.output])
        return measured

    contenders = {name: partial(run, name) for name in ("arrayfeed", *log_mel.SCRIPTS)}
    print_table(list(contenders), [_race(contenders, bench.repeats)])


def read(bench: Bench) -> None:
    """tf.data and TFDS read the very shards that `load` does."""
    rows = []
    for name in (name for name in bench.names if name in ("w1", "w2", "w3")):
        bench.convert("arrayfeed", name, source := bench.input(name))
        command = [*PYTHON, "benchmarks.readers", bench.repeats, bench.output]
        lines = measure([*command, source] if name == "w1" else command).stdout.splitlines()
        own, *peers = (median(map(float, line.split())) for line in lines)
        cells = [f"{rate:,.0f}, **{own / rate:.1f}x**" for rate in peers]
        rows.append([name, f"{own:,.0f}", *cells, ""][:5])
    print_table(["", "`load`", "tf.data", "TFDS", "`from_generator`"], rows)
