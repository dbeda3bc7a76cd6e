"""What a keen user writes next: the script in two forks, each on every other part of the input."""

import multiprocessing
import sys

from benchmarks.peers.script import training_sums, write
from benchmarks.workloads import Array, arguments

_WORKERS = 2


def fit_share(worker: int) -> Array:
    return training_sums(workload, workload.blocks(folder, worker, _WORKERS))


def write_share(worker: int, sums: Array) -> None:
    write(workload, workload.blocks(folder, worker, _WORKERS), sums, output / str(worker))


if __name__ == "__main__":
    workload, folder, output = arguments(sys.argv[1:])
    with multiprocessing.get_context("fork").Pool(_WORKERS) as pool:
        sums = sum(pool.map(fit_share, range(_WORKERS)))
        pool.starmap(write_share, [(worker, sums) for worker in range(_WORKERS)])
