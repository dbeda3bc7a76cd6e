"""`python -m benchmarks`: make the workloads, run the contenders, print the tables."""

import argparse
import shutil
from pathlib import Path

from benchmarks import costs, races
from benchmarks.bench import Bench
from benchmarks.measure import ROOT
from benchmarks.windows import windows
from benchmarks.workloads import WORKLOADS

USUAL = races.convert, races.read, races.random_access
COSTS = costs.cliffs, costs.samples, costs.growth, costs.answer, costs.folds, costs.append
SUITES = {
    suite.__name__: suite for suite in (*USUAL, races.pytorch, races.signals, windows, *COSTS)
}
CONTENDERS = "arrayfeed", "script", "two_processes", "tfds"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--scale", type=float, default=1)
parser.add_argument("--repeats", type=int, default=1, help="times are medians of this many")
which = parser.add_mutually_exclusive_group()
which.add_argument("--suites", nargs="+", choices=SUITES, default=[s.__name__ for s in USUAL])
which.add_argument(
    "--all", action="store_const", dest="suites", const=list(SUITES), help="every suite"
)
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument(
    "--contenders",
    nargs="+",
    choices=[*CONTENDERS, "litdata", "tutorial"],
    default=CONTENDERS,
    help="for `convert`; the others are compared with the first",
)
parser.add_argument(
    "--check-peers", action="store_true", help="compare their records with NumPy too, in `convert`"
)
parser.add_argument(
    "--folder",
    type=Path,
    default=ROOT / "data/benchmark",
    help="for the inputs, which are kept as scale-1/w1 and so on, and for `output`, which is not",
)
options = parser.parse_args()
bench = Bench(
    options.folder.absolute(),
    options.scale,
    options.workloads,
    options.contenders,
    options.repeats,
    options.check_peers,
)
if bench.output.exists():
    parser.error(f"{bench.output} is in the way: the benchmark writes and deletes that folder")
bench.folder.mkdir(parents=True, exist_ok=True)
try:
    for suite in options.suites:
        SUITES[suite](bench)
finally:
    shutil.rmtree(bench.output, ignore_errors=True)
