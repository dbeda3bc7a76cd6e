"""A MATLAB string array, which is saved as one row of 64-bit words.

They are a version, the rank, the size, each string's length, and then all the UTF-16 text.
mat-io decodes such a row only whole.
"""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np

from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import Box, BoxedArray, box_shape, cut, run_starts
from arrayfeed.sources.dtypes import TEXT_BYTES
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.mapped import missing_texts
from arrayfeed.sources.matlab.tree import Dims

_MISSING = 2**64 - 1
_UNITS_IN_WORD = 4
_STRINGS_IN_BLOCK = 4096


def _between(words: Array, start: int, stop: int) -> Values:
    if words.dtype != "uint64" or len(words.shape) != 2 or not start <= stop <= words.shape[1]:
        raise Damage("a string array is cut short")
    return np.ravel(np.concatenate([np.empty((0, 1), np.uint64), *words.slabs(1, start, stop)]))


def string_dims(words: Array) -> Dims:
    version, rank = _between(words, 0, 2).tolist()
    if version != 1 or not 2 <= rank <= 32:
        raise Damage(f"a string array has the version {version} and the rank {rank}")
    dims = tuple(_between(words, 2, 2 + rank).tolist())
    if 2 + rank + math.prod(dims) > words.shape[1]:
        raise Damage(f"a string array claims the size {dims}")
    return dims


class StringArray(BoxedArray):
    _varying_text = True

    def __init__(self, origin: ArrayOrigin, words: Array, dims: Dims) -> None:
        super().__init__(origin, TEXT, dims[::-1], TEXT_BYTES, flipped=len(dims))
        self._words, self._count, self._first_length = words, math.prod(dims), 2 + len(dims)

    def warnings(self, axis: int | None) -> Iterable[str]:
        with self.origin:
            return missing_texts(self.origin, self._survey[1], "string")

    def grain(self, axis: int) -> int:
        return max(1, self.shape[axis])  # Each worker would have to add up all the lengths.

    def _lengths(self, run: range) -> Values:
        return _between(self._words, self._first_length + run.start, self._first_length + run.stop)

    @functools.cached_property
    def _survey(self) -> tuple[list[int], int]:
        """Where the text of each block of strings starts, and how many strings are missing."""
        starts, missing = [(self._first_length + self._count) * _UNITS_IN_WORD], 0
        for lengths in map(self._lengths, cut(range(self._count), _STRINGS_IN_BLOCK)):
            starts.append(starts[-1] + sum(lengths[lengths != _MISSING].tolist()))
            missing += int(np.count_nonzero(lengths == _MISSING))
        if starts[-1] > self._words.shape[1] * _UNITS_IN_WORD:
            raise Damage("a string array is cut short")
        return starts, missing

    def _read_box(self, box: Box) -> Values:
        starts = run_starts(box, self._stored_shape)
        count = math.prod(box_shape(box)) // len(starts)
        texts = [text for start in starts for text in self._texts(start, start + count)]
        return np.array(texts, object).reshape(box_shape(box))

    def _texts(self, start: int, stop: int) -> list[str]:
        block, skipped = divmod(start, _STRINGS_IN_BLOCK)
        first, lengths = self._survey[0][block], self._lengths(range(start - skipped, stop))
        sizes = np.where(lengths == _MISSING, 0, lengths).astype(np.int64)
        ends = first + np.cumsum(np.r_[0, sizes])[skipped:]
        low, high = int(ends[0]) // _UNITS_IN_WORD, -(-int(ends[-1]) // _UNITS_IN_WORD)
        content = _between(self._words, low, high).astype("<u8").tobytes()
        at = (2 * (ends - low * _UNITS_IN_WORD)).tolist()
        return [content[a:b].decode("utf-16-le") for a, b in itertools.pairwise(at)]
