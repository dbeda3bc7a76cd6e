"""`python -m benchmarks`: make the workloads, run the contenders, print the tables."""

import argparse
import shutil
from pathlib import Path

from benchmarks.measure import ROOT
from benchmarks.suites import CONTENDERS, SUITES, Bench
from benchmarks.workloads import WORKLOADS

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--scale", type=float, default=1)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
parser.add_argument(
    "--folder",
    type=Path,
    default=ROOT / "data/benchmark",
    help="for the inputs, which are kept as scale-1/w1 and so on, and for `output`, which is not",
)
options = parser.parse_args()
bench = Bench(
    options.folder.absolute(), options.scale, options.workloads, options.contenders, options.repeats
)
if bench.output.exists():
    parser.error(f"{bench.output} is in the way: the benchmark writes and deletes that folder")
try:
    for suite in options.suites:
        SUITES[suite](bench)
finally:
    shutil.rmtree(bench.output, ignore_errors=True)
