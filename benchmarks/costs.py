"""arrayfeed against itself: what size, shape and options cost."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import shapes
from benchmarks.bench import Bench
from benchmarks.measure import ARRAYFEED, Measured, measure, peak, print_table, seconds, summary
from benchmarks.workloads import WORKLOADS


def growth(bench: Bench) -> None:
    """At half the scale, and at ten times that."""
    scales, rows = (bench.scale / 2, bench.scale * 5), []
    for name in bench.names:
        small, large = ([bench.convert("arrayfeed", name, bench.input(name, s))] for s in scales)
        ratios = f"{seconds(large) / seconds(small):.1f}x", f"{peak(large) / peak(small):.2f}x"
        rows.append([name, summary(small), summary(large), *ratios])
    print_table(["", *(f"scale {scale:g}" for scale in scales), "time", "memory"], rows)


def cliffs(bench: Bench) -> None:
    """Small inputs of an awkward shape, in turn with a trivial run of the same kind."""
    rows = []
    for name, (make, steps) in shapes.AWKWARD.items():
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            configs = make(Path(folder)), shapes.one_array(Path(folder), (20, 4), steps)
            own, base = zip(*(map(bench.run, configs) for _ in range(bench.repeats)), strict=True)
        rows.append([name, summary(own), summary(base), f"{seconds(own) / seconds(base):.1f}x"])
    print_table(["", "arrayfeed", "trivial run", "time"], rows)


def samples(bench: Bench) -> None:
    """The memory that large samples take."""
    rows = []
    for shape, steps in shapes.LARGE:
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            run = bench.run(shapes.one_array(Path(folder), shape, steps))
        rows.append(["×".join(map(str, shape[1:])), str(steps), f"{peak([run]):.1f} GB"])
    print_table(["float32 sample", "steps", "peak memory"], rows)


def answer(bench: Bench) -> None:
    """The commands that should answer at once."""
    rows = []
    misspelt = bench.folder / "misspelt.yaml"
    for name in bench.names:
        source = bench.input(name)
        bench.afresh(run := bench.run_command(WORKLOADS[name].config(source)))
        misspelt.write_text("featurs: {}")
        commands: list[tuple[Sequence[object], int]] = [
            ([*ARRAYFEED, "--help"], 0),
            ([*ARRAYFEED, "run", misspelt], 2),
            ([*ARRAYFEED, "info", bench.output], 0),
            ([*ARRAYFEED, "inspect", source], 0),
            (run, 0),
        ]
        times = ([measure(*command) for _ in range(bench.repeats)] for command in commands)
        rows.append([name, *(f"{seconds(runs):.2f} s" for runs in times)])
    print_table(["", "`--help`", "config error", "`info`", "`inspect`", "unchanged rerun"], rows)


def folds(bench: Bench) -> None:
    """Five folds, against the same config with `store: raw`."""
    rows = []
    for name in bench.names:
        plain = WORKLOADS[name].config(bench.input(name)) | {"store": "raw"}
        split = {"fractions": {"train": 0.9, "test": 0.1}}
        configs = [plain | {"split": own} for own in (split, {**split, "folds": 5})]
        runs, sizes = [list[Measured](), list[Measured]()], [0, 0]
        for number in [0, 1] * bench.repeats:
            runs[number].append(bench.run(configs[number]))
            sizes[number] = sum(path.stat().st_size for path in bench.output.rglob("*.*"))
        ratios = f"{seconds(runs[1]) / seconds(runs[0]):.2f}x", f"{sizes[1] / sizes[0]:.3f}x"
        rows.append([name, *map(summary, runs), *ratios])
    print_table(["", "without folds", "five folds", "time", "disk"], rows)


def append(bench: Bench) -> None:
    """Adding the last hundredth of the files, or at least one, at five times the scale."""
    rows = []
    for name in (name for name in bench.names if name in ("w3", "w4", "w5")):
        source = bench.input(name, 5 * bench.scale)
        files, run = sorted(source.iterdir()), bench.run_command(WORKLOADS[name].config(source))
        with tempfile.TemporaryDirectory(dir=bench.folder) as aside:
            late = [file.rename(Path(aside, file.name)) for file in files[-len(files) // 100 :]]
            try:
                full = bench.afresh(run)
            finally:
                for file in late:
                    file.rename(source / file.name)
        added = measure([*run, "--append"])
        times = summary([full]), summary([added]), f"{added.seconds / full.seconds:.2f}x"
        rows.append([name, f"{len(late)} of {len(files):,}", *times])
    print_table(["", "files added", "first run", "`--append`", "time"], rows)
