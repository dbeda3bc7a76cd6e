"""Large blocks are used again, but never while any view of them lives."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrayfeed import aligned

LARGE = (3, 2**20)


@pytest.mark.parametrize("view", [lambda a: a[1, 5:9], lambda a: a.T[7], lambda a: a[2].data])
def test_a_block_is_lent_again_once_its_last_view_has_gone(view):
    other, first = aligned.empty((8, 2**20), "f8"), aligned.empty(LARGE, "f4")
    first[:], address, kept = 1, first.ctypes.data, view(first)
    del first
    second = aligned.empty(LARGE, "f4")
    second[:] = 2
    assert (np.asarray(kept) == 1).all()
    del kept
    third = aligned.empty(LARGE, "f4")
    assert (third.ctypes.data, third[2, -1]) == (address, 1)
    assert other.ctypes.data % 64 == address % 64 == 0


def test_nothing_is_held_after_the_last_array():
    tracemalloc.start()
    arrays = [aligned.empty((7, 2**22), "f4") for _ in range(3)]
    during = tracemalloc.get_traced_memory()[0]
    del arrays
    after = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert during > 3 * 7 * 2**24
    assert after < 2**20


def test_threads_never_share_a_block():
    def fill(number):
        block = aligned.empty(LARGE, "i4")
        block[:] = number
        return (block == number).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fill, range(64)))
