"""Mergeable summaries of training values, from which the steps' constants come.

tf.Transform's own analyzers reduce in the input's type (the variance of float32 values near
1e-25 underflows), let NaN into min and max, and depend on the order of the batches.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Protocol, Self

from arrayfeed.schema import Values
from arrayfeed_transforms.exact_sums import ExactSums
from arrayfeed_transforms.lazy import np

MAX_LABELS = 1_000_000
MAX_EXACT_GROUPS = 512
"""Up to this many means are merged in integers, at about 5 µs for each mean and batch."""

_CHUNK_VALUES = 2**17  # So that the deviations stay in the processor's cache.
_ROW = 256
"""BLAS sums twice as quickly as NumPy, and for rows this short alike on any number of threads."""


class Summary(Protocol):
    def merge(self, other: Self) -> Self: ...

    def result(self) -> "Values | Summarizer":
        """An array of the values' type or, if it takes another pass, what summarizes that."""


class Summarizer(Protocol):
    @property
    def result_shape(self) -> tuple[int | None, ...]: ...

    def of(self, values: Values) -> Summary: ...


@dataclass(frozen=True)
class _Sums:
    """For each group, the sums of the first and second powers of its deviations from a center."""

    count: Values
    center: Values
    first: Values
    second: Values

    @classmethod
    def of(cls, chunk: Values) -> Self:
        """`chunk` is `[groups, outer, inner]`."""
        count = np.full(len(chunk), chunk.shape[1] * chunk.shape[2], np.float64)
        total, missing = _totals(chunk), None
        if not np.isfinite(total).all():
            missing = ~np.isfinite(chunk)
            chunk = np.where(missing, 0.0, chunk)
            count, total = count - missing.sum(axis=(1, 2)), _totals(chunk)
        center = total / np.maximum(count, 1)
        deviations = chunk - center[:, None, None]
        if missing is not None:
            np.copyto(deviations, 0.0, where=missing)
        return cls(count, center, _totals(deviations), _totals(deviations, deviations))

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        center = self.center + (other.center - self.center) * (other.count / np.maximum(count, 1))
        first, second = np.zeros_like(center), np.zeros_like(center)
        for part in (self, other):
            shift = part.center - center
            moved = part.first + part.count * shift
            first += moved
            second += part.second + shift * (part.first + moved)
        return type(self)(count, center, first, second)

    def result(self) -> Values:
        count = np.maximum(self.count, 1)
        shift = self.first / count
        variance = np.maximum(self.second / count - shift**2, 0)
        return np.stack([self.count, self.center + shift, np.sqrt(variance)])


@dataclass(frozen=True)
class Moments:
    """The count, mean and standard deviation of each group's finite values."""

    result_shape: ClassVar[tuple[int | None, ...]] = (3, None)
    sums: Any
    """A _Sums, or for a few groups a list with each one's ExactSums, or None if it overflowed."""

    @classmethod
    def of(cls, values: Values, prepare: Callable[[Values], Values] = lambda chunk: chunk) -> Self:
        """`values` is `[outer, groups, inner]`, and float64 once each chunk is prepared."""
        with np.errstate(all="ignore"):
            sums = reduce(_Sums.merge, map(_Sums.of, map(prepare, _chunks(values))))
        if values.shape[1] > MAX_EXACT_GROUPS:
            return cls(sums)
        rows = np.c_[sums.count, sums.center, sums.first, sums.second].tolist()
        return cls(
            [ExactSums.about(*row) if all(map(math.isfinite, row)) else None for row in rows]
        )

    def merge(self, other: Self) -> Self:
        if isinstance(self.sums, list):
            return type(self)(
                [a and b and a + b for a, b in zip(self.sums, other.sums, strict=True)]
            )
        with np.errstate(all="ignore"):
            return type(self)(self.sums.merge(other.sums))

    def result(self) -> Values:
        if isinstance(self.sums, list):
            rows = [(s.count, s.mean, s.std) if s else (1, np.inf, np.inf) for s in self.sums]
            return np.ascontiguousarray(np.reshape(rows, (-1, 3)).T, np.float64)
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(self.sums.result())


@dataclass(frozen=True)
class Extremes:
    """The least and greatest of each group's finite values; 0 if it has none."""

    result_shape: ClassVar[tuple[int | None, ...]] = (2, None)
    low: Values
    high: Values

    @classmethod
    def of(cls, values: Values) -> Self:
        """`values` is float64 `[outer, groups, inner]`."""
        return reduce(cls.merge, map(cls._of_chunk, _chunks(values)))

    @classmethod
    def _of_chunk(cls, chunk: Values) -> Self:
        low, high = chunk.min((1, 2), initial=np.inf), chunk.max((1, 2), initial=-np.inf)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            finite = np.isfinite(chunk)
            low = np.where(finite, chunk, np.inf).min((1, 2), initial=np.inf)
            high = np.where(finite, chunk, -np.inf).max((1, 2), initial=-np.inf)
        return cls(low, high)

    def merge(self, other: Self) -> Self:
        return type(self)(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def result(self) -> Values:
        # Adding 0 makes -0.0 into 0.0: which of them won would depend on the order.
        extremes: Values = np.where(self.low <= self.high, np.stack([self.low, self.high]), 0)
        return extremes + 0.0


@dataclass(frozen=True)
class Labels:
    """The distinct values in sorted order, without NaN and infinities. Stops past MAX_LABELS."""

    result_shape: ClassVar[tuple[int | None, ...]] = (None,)
    labels: Values

    @classmethod
    def of(cls, values: Values) -> Self:
        if values.dtype == object:  # np.unique would sort every repeat, in Python.
            values = np.array(list(set(values.flat)), object)
        elif values.dtype.kind == "f":
            values = values[np.isfinite(values)] + 0.0
        elif values.dtype == bool:
            values = values.astype(np.uint8)
        return cls(np.unique(values)[: MAX_LABELS + 1])

    def merge(self, other: Self) -> Self:
        return self.of(np.concatenate([self.labels, other.labels]))

    def result(self) -> Values:
        return self.labels


def _totals(first: Values, second: "Values | None" = None) -> Values:
    """Of each group of a chunk, or of its products with another."""
    groups, size = len(first), first[0].size
    if size % _ROW or not (first.flags.c_contiguous and size):
        factors = ("gij->g", first) if second is None else ("gij,gij->g", first, second)
        return np.asarray(np.einsum(*factors))
    others = np.ones(_ROW) if second is None else second.reshape(groups, -1, _ROW)
    return np.asarray(np.vecdot(first.reshape(groups, -1, _ROW), others).sum(axis=1))


def _chunks(values: Values) -> Iterator[Values]:
    """Parts of `[outer, groups, inner]` as `[groups, outer, inner]`; at least one."""
    outer, groups, inner = values.shape
    rows = max(32, _CHUNK_VALUES // max(groups * inner, 1))
    for start in range(0, max(outer, 1), rows):
        chunk = values[start : start + rows].transpose(1, 0, 2)
        # NumPy is several times slower when its innermost loop is as short as three channels.
        yield np.ascontiguousarray(chunk) if groups * inner < 16 else chunk
