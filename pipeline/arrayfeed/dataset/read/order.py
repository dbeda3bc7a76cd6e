"""The order of an epoch, as arithmetic on positions: any part of it is found without reading.

To shuffle, the split is cut into *lanes*. Each is read from a random place onwards and wraps round.
A *buffer* takes the next few records of every lane and permutes them. So reads are long, each
buffer draws evenly on the whole split, and nothing is held that grows with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arrayfeed.schema import Values

LANES = 256
STRIPES = 64
"""A worker's share is this many stripes from all over the split, which may be sorted."""


@dataclass(frozen=True, slots=True)
class WorkerShare:
    """One worker's share of `total` positions.

    It depends on no seed and no epoch, so workers that disagree on those still never overlap.
    """

    total: int
    worker: int
    workers: int

    @property
    def length(self) -> int:
        """The same for every worker."""
        return self.total // self.workers

    @property
    def owned(self) -> int:
        """`length`, or one more. Which sample is then left out changes with the shuffle."""
        return self.length + (self.worker < self.total % self.workers)

    def positions(self, places: Values) -> Values:
        """From places in the share to positions in the split."""
        stripe = max(1, self.length // STRIPES)
        rounds, within = np.divmod(places, stripe)
        striped = (rounds * self.workers + self.worker) * stripe + within
        in_whole_stripes = places < self.length - self.length % stripe
        return np.where(in_whole_stripes, striped, places * self.workers + self.worker)


@dataclass(frozen=True, slots=True)
class BalancedShare:
    """A worker's share of one epoch that has every class equally often.

    The positions are sorted by class. A class with fewer samples than draws is gone through again
    and again, and a larger one gives evenly spaced samples, from another start in each epoch.
    """

    share: WorkerShare
    sizes: Values
    seed: int
    epoch: int

    @property
    def worker(self) -> int:
        return self.share.worker

    @property
    def owned(self) -> int:
        return self.share.length

    def positions(self, places: Values) -> Values:
        count, workers = len(self.sizes), self.share.workers
        random = _random(self.seed, self.epoch)
        turns, chances = random.permutation(count), random.random_sample(count)
        classes = turns[(places + self.worker * self.owned) % count]
        draws, draw = -(-self.owned // count) * workers, places // count * workers + self.worker
        sizes, chance = self.sizes[classes], chances[classes]
        members = np.where(sizes > draws, (draw + chance) * sizes / draws, draw + chance * sizes)
        firsts = np.cumsum(self.sizes) - self.sizes
        positions: Values = firsts[classes] + members.astype(np.int64) % sizes
        return positions


def in_order(share: WorkerShare, buffered: int, start: int, stop: int) -> Iterator[Values]:
    """The positions of samples `start` to `stop`, `buffered` at a time."""
    for first in range(start, stop, buffered):
        yield share.positions(np.arange(first, min(first + buffered, stop)))


def shuffled(
    share: WorkerShare | BalancedShare, buffered: int, start: int, stop: int, seed: int, epoch: int
) -> Iterator[Values]:
    """The positions of samples `start` to `stop` of one epoch, `buffered` at a time."""
    if start >= stop:
        return
    buffered = max(buffered, LANES)
    lanes = min(LANES, share.owned)
    random = _random(seed, epoch, share.worker, 0)
    lengths = (share.owned - np.arange(lanes) + lanes - 1) // lanes
    placing = random.permutation(lanes)
    firsts = np.empty_like(lengths)
    firsts[placing] = np.cumsum(lengths[placing]) - lengths[placing]
    turns = random.randint(lengths, dtype=np.int64)
    for first in range(start - start % buffered, stop, buffered):
        random = _random(seed, epoch, share.worker, 1 + first // buffered)
        slots = first + random.permutation(min(buffered, share.owned - first))
        depth, lane = np.divmod(slots[max(0, start - first) : stop - first], lanes)
        yield share.positions(firsts[lane] + (turns[lane] + depth) % lengths[lane])


def _random(*key: int) -> np.random.RandomState:
    """NumPy keeps RandomState's streams the same in every release, which resuming relies on."""
    return np.random.RandomState([word for n in key for word in divmod(n % 2**64, 2**32)])
