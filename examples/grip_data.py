"""Write the made-up recordings of docs/tutorial.md.

python examples/grip_data.py grip

People squeeze a handle while four electrodes on the forearm record the muscles' activity (EMG).
The electrodes sit a little differently on each person, as they do in a real study.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 200
"""Time steps in a second."""
SECONDS, SQUEEZES = 40, 8
PEOPLE, RUNS = 20, 2
USUAL_GAINS = np.array([1.0, 0.6, 0.3, 0.15])
"""Microvolts at each electrode for a newton."""


def record(path: Path, gains: NDArray[np.float64], random: np.random.Generator) -> None:
    time = np.arange(SECONDS * RATE) / RATE
    squeeze, progress = np.divmod(time, SECONDS / SQUEEZES)
    peaks = random.uniform(40, 250, SQUEEZES)
    force = peaks[squeeze.astype(int)] * np.sin(np.pi * progress * SQUEEZES / SECONDS) ** 4
    emg = random.normal(0, 3 + np.outer(force, gains))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, emg=emg.astype(np.float32), force=force.astype(np.float32), fs=RATE)


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    *known, visitor = USUAL_GAINS * random.lognormal(0, 0.25, (PEOPLE + 1, len(USUAL_GAINS)))
    for person, gains in enumerate(known, 1):
        for run in range(1, RUNS + 1):
            record(folder / f"recordings/sub-{person:02}_run-{run}.npz", gains, random)
    record(folder / "visitor.npz", visitor, random)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "grip"))
