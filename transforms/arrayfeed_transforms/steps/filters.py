"""filter and resample: windowed-sinc filters without delay.

The taps are SciPy's. They are worked out here because reading a dataset needs no SciPy.
"""

import functools
import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.arrays.libraries import (
    Operand,
    arange,
    as_complex,
    astype,
    length_of,
    namespace,
)
from arrayfeed_transforms.arrays.operands import (
    along,
    convolve,
    lengths_of,
    maximum,
    pad,
    reshape,
    where,
)
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps.base import Constants, Length, Positive
from arrayfeed_transforms.steps.signal import AxisStep

MAX_TAPS, MAX_FACTOR = 65_535, 1000
_BLOCK = 32
"""About how many values go in or out in one row of the convolution's matrices."""
_HAMMING_WIDTH = 3.3
"""A Hamming window's transition from pass to stop, in units of the rate over the taps."""


def _windowed_sinc(low: float, high: float, window: Values) -> Values:
    """As scipy.signal.firwin, for a band whose ends are shares of half the rate."""
    places = np.arange(len(window)) - len(window) // 2
    taps = (high * np.sinc(high * places) - low * np.sinc(low * places)) * window
    centre = 0 if low == 0 else 1 if high == 1 else (low + high) / 2
    return np.asarray(taps / (taps * np.cos(np.pi * centre * places)).sum())


class _Polyphase(AxisStep):
    """Output m sums each input j times the tap at `m * down - j * up` from the middle."""

    @property
    def _ratio(self) -> tuple[int, int]:
        """`up` and `down`, in lowest terms."""
        return 1, 1

    @property
    def _taps(self) -> Values:
        raise NotImplementedError

    def length_after(self, length: Any) -> Any:
        up, down = self._ratio
        return -(-length * up // down)

    def stretch(self, given: FeatureType) -> float:
        up, down = self._ratio
        return up / down if given.shape[self.along(given.shape)] is None else 1

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        xp, axis = namespace(values), self.along(given.shape)
        if not given.is_complex:
            return along(axis, self._filter, values)
        return as_complex(*(along(axis, self._filter, part(values)) for part in (xp.real, xp.imag)))

    def _filter(self, lines: Operand) -> Operand:
        """A NaN spoils only what its taps reach, and not all of the block that it lies in."""
        finite = namespace(lines).isfinite(lines)
        return where(~self._reached(~finite), self._convolve(where(finite, lines, 0)), np.nan)

    def _convolve(self, lines: Operand) -> Operand:
        """Blocks of values stand as channels, which makes this a few products of matrices."""
        kernel, length = _kernel(self), length_of(lines)
        _, inner, outer = kernel.shape
        count = length // inner + 1
        blocks = reshape(pad(lines, -1, 0, count * inner - length), [-1, count, inner])
        result = reshape(convolve(blocks, kernel), [*lengths_of(lines, stop=-1), count * outer])
        return result[..., : self.length_after(length)]

    def _reached(self, missing: Operand) -> Operand:
        (up, down), half, xp = self._ratio, len(self._taps) // 2, namespace(missing)
        length, last = length_of(missing), len(missing.shape) - 1
        middles = arange(self.length_after(length), missing) * down
        first, stop = maximum((middles - half + up - 1) // up, 0), (middles + half) // up + 1
        # The zeros at the end are for the taps that reach beyond it.
        marks = pad(astype(missing, "int32"), -1, 1, half // up + 1)
        counts = xp.cumulative_sum(marks, axis=last)
        return xp.take(counts, stop, axis=last) > xp.take(counts, first, axis=last)


@functools.lru_cache(maxsize=8)
def _kernel(step: _Polyphase) -> Values:
    """`[block, inner, outer]`: the taps that take each block of inputs to a block of outputs."""
    (up, down), taps = step._ratio, step._taps
    inner, outer = (n * max(1, _BLOCK // max(up, down)) for n in (down, up))
    half = len(taps) // 2
    reach = half // (up * inner) + 1
    inputs = np.arange(-reach * inner, (reach + 1) * inner).reshape(-1, inner, 1)
    places = 1 + half + np.arange(outer) * down - inputs * up
    return np.asarray(np.pad(taps, 1).take(places, mode="clip"))


class Filter(_Polyphase):
    """A band-pass filter, or with one bound a high-pass or a low-pass.

    It has the taps of `scipy.signal.firwin`, and applies them once as `scipy.signal.convolve(x,
    taps, "same")` does, so without delay.
    """

    name = "filter"
    examples = ("filter: {axis: 0, rate: 250, low: 1, high: 40, taps: 825}",)

    rate: Positive
    """The sampling rate, in the unit of `low` and `high`, such as Hz."""
    low: Positive | None = None
    """The lowest frequency that passes."""
    high: Positive | None = None
    """The highest frequency that passes, up to half the rate."""
    taps: Annotated[int, Field(strict=True, ge=3, le=MAX_TAPS)] | None = None
    """An odd number up to 65,535. A warning says if they are too few for `low`.

    Default: 3.3 × `rate` over the least of `low`, the band's width, `high` / 4 and what is left
    above `high`. That is 825 for 1 to 40 Hz at 250 Hz.
    """

    @model_validator(mode="after")
    def _is_a_band(self) -> Self:
        if self.low is None and self.high is None:
            raise ValueError("needs `low`, `high` or both")
        for key, cutoff in (("low", self.low), ("high", self.high)):
            if cutoff and cutoff >= self.rate / 2:
                raise ValueError(
                    f"has `{key}` {cutoff:g}, which is not below half the rate, {self.rate / 2:g}"
                )
        if self.low and self.high and self.low >= self.high:
            raise ValueError(f"has `low` {self.low:g}, which is not below `high` {self.high:g}")
        if self.taps and not self.taps % 2:
            raise ValueError(f"needs an odd number of `taps` to have no delay, not {self.taps}")
        if not self.taps and self._enough_taps > MAX_TAPS:
            raise ValueError(
                f"would need {self._enough_taps:,} taps for so narrow a band, and the limit is "
                f"{MAX_TAPS:,}. Put `resample` before it, or give `taps`"
            )
        return self

    @property
    def _enough_taps(self) -> int:
        """For a transition that is no wider than any band, passed or stopped, nor than high / 4."""
        low, high = self.low or 0, self.high or self.rate / 2
        widths = (low, high - low, self.rate / 2 - high, (self.high or 0) / 4)
        return math.ceil(_HAMMING_WIDTH * self.rate / min(filter(None, widths)) - 1e-9) | 1

    @property
    def _taps(self) -> Values:
        low, high = (
            (self.low or 0) / (self.rate / 2),
            (self.high or self.rate / 2) / (self.rate / 2),
        )
        return _windowed_sinc(low, high, np.hamming(self.taps or self._enough_taps))

    def remarks(self, given: FeatureType) -> Iterator[str]:
        if self.low and (gain := abs(self._taps.sum())) > 0.1:
            yield (
                f"has too few taps for `low` {self.low:g}: it keeps {gain:.0%} of a constant "
                f"offset. {self._enough_taps:,} would remove that"
            )


class Resample(_Polyphase):
    """Changes the sampling rate, as `scipy.signal.resample_poly` does.

    It gives `ceil(length * up / down)` places.
    """

    name = "resample"
    examples = ("resample: {axis: 0, up: 160, down: 441}",)

    up: Length = 1
    """What the rate is multiplied by: at most 1,000, in lowest terms."""
    down: Length = 1
    """What it is divided by, with the same limit."""

    @model_validator(mode="after")
    def _is_a_ratio(self) -> Self:
        if not self.model_fields_set & {"up", "down"}:
            raise ValueError("needs `up`, `down` or both")
        if max(self._ratio) > MAX_FACTOR:
            raise ValueError(
                "has the ratio {}/{} in lowest terms, and the limit for each is ".format(
                    *self._ratio
                )
                + f"{MAX_FACTOR:,}. Use two steps, or a ratio near it"
            )
        return self

    @property
    def _ratio(self) -> tuple[int, int]:
        common = math.gcd(self.up, self.down)
        return self.up // common, self.down // common

    @property
    def _taps(self) -> Values:
        if (most := max(self._ratio)) == 1:
            return np.ones(1)
        return self._ratio[0] * _windowed_sinc(0, 1 / most, np.kaiser(20 * most + 1, 5))
