"""Exact counts, extremes, mean and spread, in a form that merges without rounding."""

import math
from dataclasses import dataclass, field

import numpy as np

from arrayfeed.schema import Values
from arrayfeed_transforms.exact_sums import ExactSums

# A piece stays in the processor's cache through its passes. It is summed in rows, because BLAS
# starts threads for a long vector, and NumPy releases the GIL only for more than 500 rows. A row
# is so short that float32 holds the sum of its squared bytes exactly.
_PIECE = 2**19
_ROW = 256

_SAFE_EXPONENT = 400
"""Values further from 1 than this power of two are scaled, lest their squares leave float64."""

_LEAST_SPREAD = 1e-3
"""A variance below this share of the mean square has lost digits, and is summed again, centred."""


@dataclass(frozen=True, slots=True)
class ValueStats:
    """All but `nan_count` and `inf_count` is about the finite values."""

    sums: ExactSums = field(default_factory=ExactSums)
    nan_count: int = 0
    inf_count: int = 0
    zero_count: int = 0
    low: float = math.inf
    high: float = -math.inf

    def merge(self, other: "ValueStats") -> "ValueStats":
        return ValueStats(
            self.sums + other.sums,
            self.nan_count + other.nan_count,
            self.inf_count + other.inf_count,
            self.zero_count + other.zero_count,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @property
    def count(self) -> int:
        return self.sums.count

    @property
    def size(self) -> int:
        """All values, finite or not."""
        return self.count + self.nan_count + self.inf_count


def new_scratch() -> Values:
    """Working memory for `measure`. Reusing it spares a page fault for every 512 values."""
    return np.empty(_PIECE)


def measure(values: Values, scratch: Values) -> ValueStats:
    """The moments of a flat array."""
    moments = ValueStats()
    with np.errstate(all="ignore"):
        for start in range(0, values.size, _PIECE):
            moments = moments.merge(_measure_piece(real(values[start : start + _PIECE]), scratch))
    return moments


def real(values: Values) -> Values:
    """The numbers that statistics are about, in a type that NumPy is quick with."""
    if values.dtype.kind == "c":
        magnitudes: Values = np.abs(values.astype(np.complex128, copy=False))
        return magnitudes
    if values.dtype == np.float16:
        return values.astype(np.float32)
    return values.astype(np.uint8) if values.dtype == np.bool_ else values


def _measure_piece(piece: Values, scratch: Values) -> ValueStats:
    count = piece.size
    if not count:
        return ValueStats()
    # Adding 0 turns -0.0 into 0.0; otherwise the order of merging would choose between them.
    low, high = piece.min().item() + 0, piece.max().item() + 0
    if not (math.isfinite(low) and math.isfinite(high)):
        finite, nans = piece[np.isfinite(piece)], int(np.count_nonzero(np.isnan(piece)))
        others = ValueStats(nan_count=nans, inf_count=count - finite.size - nans)
        return others.merge(_measure_piece(finite, scratch))
    zeros = int(np.count_nonzero(piece == 0)) if low <= 0 <= high else 0
    sums = (
        ExactSums.about(count, float(low), 0, 0)
        if low == high
        else _sums(piece, max(-low, high), scratch)
    )
    return ValueStats(sums, 0, 0, zeros, low, high)


def _sums(piece: Values, largest: float, scratch: Values) -> ExactSums:
    """In one pass where that loses no digits, which is twice as quick as the fit's two passes."""
    count = piece.size
    are_bytes = piece.itemsize == 1
    padded = (scratch.view(np.float32) if are_bytes else scratch)[: -(-count // _ROW) * _ROW]
    values, rows = padded[:count], padded.reshape(-1, _ROW)
    values[:], padded[count:] = piece, 0
    exponent = math.frexp(largest)[1]
    if abs(exponent) > _SAFE_EXPONENT:
        np.ldexp(values, -exponent, out=values)
    else:
        exponent = 0
    total, squares = _sum_rows(rows)
    if are_bytes or total**2 <= (1 - _LEAST_SPREAD) * count * squares:
        return ExactSums.about(count, 0, total, squares, exponent)
    values -= total / count
    return ExactSums.about(count, total / count, *_sum_rows(rows), exponent)


def _sum_rows(rows: Values) -> tuple[float, float]:
    totals, squares = np.vecdot(rows, np.ones(_ROW, rows.dtype)), np.vecdot(rows, rows)
    return float(totals.sum(dtype=np.float64)), float(squares.sum(dtype=np.float64))
