"""The arithmetic of an epoch's order."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from arrayfeed.dataset.read.order import WorkerShare, in_order, shuffled


def joined(windows):
    return np.concatenate([np.empty(0, int), *windows]).tolist()


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, 5000), st.integers(1, 7), st.integers(1, 900), st.integers(0, 2**70))
def test_parts_are_disjoint_and_equal_even_if_workers_are_in_different_epochs(
    total, workers, window, seed
):
    parts = [WorkerShare(total, worker, workers) for worker in range(workers)]
    for orders in (
        [joined(in_order(p, window, 0, p.length)) for p in parts],
        [joined(shuffled(p, window, 0, p.length, seed, epoch=p.worker)) for p in parts],
    ):
        assert {len(order) for order in orders} == {total // workers}
        everything = {position for order in orders for position in order}
        assert len(everything) == total - total % workers
        assert everything <= set(range(total))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.integers(0, 3000), min_size=3, max_size=3), st.integers(1, 900))
def test_a_stretch_is_that_stretch_of_the_whole_epoch(numbers, window):
    start, stop, total = sorted(numbers)
    share = WorkerShare(total, 0, 1)
    whole = joined(shuffled(share, window, 0, total, 5, 2))
    assert joined(shuffled(share, window, start, stop, 5, 2)) == whole[start:stop]


def test_every_stretch_of_a_sorted_split_holds_each_class_in_its_share():
    for share in (WorkerShare(600_000, 0, 1), WorkerShare(600_000, 2, 3)):
        classes = np.array(joined(shuffled(share, 2000, 0, 200_000, 0, 0))) // 60_000
        for stretch in classes.reshape(-1, 1000):
            assert np.abs(np.bincount(stretch, minlength=10) - 100).max() < 45


def test_neighbours_in_one_epoch_are_rarely_neighbours_in_the_next():
    orders = [
        joined(shuffled(WorkerShare(20_000, 0, 1), 300, 0, 20_000, 0, epoch)) for epoch in (0, 1)
    ]
    first, second = (set(map(frozenset, np.reshape(o, (-1, 2)).tolist())) for o in orders)
    assert len(first & second) < 10


def test_the_samples_that_workers_leave_out_change_with_the_epoch():
    parts = [WorkerShare(103, worker, 4) for worker in range(4)]
    seen = {i for p in parts for e in range(4) for i in joined(shuffled(p, 50, 0, p.length, 0, e))}
    assert seen == set(range(103))


def test_the_end_of_a_vast_epoch_is_found_at_once():
    share = WorkerShare(10**13, 0, 1)
    last = joined(shuffled(share, 1000, share.length - 1500, share.length, 0, 0))
    assert len(set(last)) == 1500
    assert 0 <= min(last) < 10**12 < 9 * 10**12 < max(last) < 10**13
