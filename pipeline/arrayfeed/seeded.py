"""Seeded choices as pure functions of a sample's number.

Any worker gets the same answer for any sample without a table of all samples, and, unlike NumPy's
generators, the answers stay the same from one release of a library to the next.
"""

import functools
import hashlib

import numpy as np

from arrayfeed.schema import Values

_ROUNDS = 8
_MOST_TABLED_BITS = 13
# As arrays, which NumPy need not convert at each of the many calls on a few numbers.
_GAMMA, _LAST_SHIFT = np.array(0x9E3779B97F4A7C15, np.uint64), np.array(31, np.uint64)
_MIXES = [
    (np.array(shift, np.uint64), np.array(factor, np.uint64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
]


def key(*parts: object) -> int:
    """A 64-bit key for a seed and a purpose."""
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def scramble(numbers: Values, keys: "int | Values") -> Values:
    """For each number n, the nth output of SplitMix64 when it is seeded with the key."""
    x: Values = numbers.astype(np.uint64, copy=False) * _GAMMA
    x = x + np.asarray(keys, np.uint64)
    for shift, factor in _MIXES:
        x ^= x >> shift
        x *= factor
    x ^= x >> _LAST_SHIFT
    return x


def rehash(hashes: Values) -> Values:
    """Maps uint64 to uint64, one to one and as good as at random."""
    return scramble(np.ones(1), hashes)


def uniform(numbers: Values, keys: "int | Values") -> Values:
    """A float in [0, 1) for each number."""
    return (scramble(numbers, keys) >> np.uint64(11)) * 2.0**-53


def shuffled(numbers: Values, seed: int) -> Values:
    """Distinct numbers in a random order, as indices into them."""
    return np.argsort(scramble(numbers, seed))


def permute(ranks: Values, sizes: Values, keys: Values) -> Values:
    """Where a random permutation of `range(size)` takes each rank.

    A Feistel network permutes the next power of four; a result past the end goes round again.
    """
    half = np.maximum(2, (np.frexp(sizes)[1] + 1) // 2).astype(np.uint64)
    is_one = len(ranks) and (keys == keys[0]).all() and (sizes == sizes[0]).all()
    if is_one and half[0] <= _MOST_TABLED_BITS:
        return _permute_by_table(ranks, int(sizes[0]), int(half[0]), int(keys[0]))
    result = ranks.astype(np.uint64)
    pending: Values = np.arange(len(ranks))
    while len(pending):
        bits, key = half[pending], keys[pending]
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = result[pending] >> bits, result[pending] & mask
        for turn in range(_ROUNDS):
            left, right = right, left ^ (scramble(right, key + np.uint64(turn)) & mask)
        result[pending] = left << bits | right
        pending = pending[result[pending] >= sizes[pending].astype(np.uint64)]
    return result.astype(np.int64)


def _permute_by_table(ranks: Values, size: int, bits: int, key: int) -> Values:
    """The same for one permutation, in a sixth of the calls. Each task asks for a few ranks."""
    result, pending = ranks.astype(np.int64), np.arange(len(ranks))
    while len(pending):
        left, right = np.divmod(result[pending], 1 << bits)
        for table in _round_tables(bits, key):
            left, right = right, left ^ table[right]
        result[pending] = found = left << bits | right
        pending = pending[found >= size]
    return result


@functools.lru_cache(maxsize=4)
def _round_tables(bits: int, key: int) -> list[Values]:
    halves, keys = np.arange(1 << bits), np.arange(_ROUNDS, dtype=np.uint64) + np.uint64(key)
    return [(scramble(halves, of_turn) % (1 << bits)).astype(np.int64) for of_turn in keys]
