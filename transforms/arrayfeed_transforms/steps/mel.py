"""mel: from evenly spaced frequencies to bands on the mel scale."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, model_validator

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.arrays.libraries import Operand, constant, namespace
from arrayfeed_transforms.arrays.operands import along, lengths_of, reshape
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps.base import Constants, Length, Number, Positive, StepError
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.steps.signal import AxisStep

MAX_WEIGHTS = 2**24
_BLOCK_BINS, _MAX_BLOCKS = 8, 32


class Mel(AxisStep):
    """Triangular filters on the HTK mel scale, with peaks of 1, over one-sided frequencies.

    They are those of `tf.signal.linear_to_mel_weight_matrix`.
    """

    name, takes_complex = "mel", False
    examples = ("mel: {bins: 64, rate: 16000, low: 20, high: 7600}",)

    axis: StrictInt | None = None
    """Default: the frequencies of the `stft` or `rfft` before it.

    Without one, it is the one long axis that is not the window's.
    """
    bins: Length
    """How many filters. A warning counts those that cover no frequency."""
    rate: Positive
    """The sampling rate, in the unit of `low` and `high`, such as Hz."""
    low: Annotated[Number, Field(ge=0)] = 0
    """Where the first filter starts."""
    high: Positive | None = None
    """Where the last filter ends. Default: half the rate."""
    size: Length | None = None
    """The length that was transformed. Default: that of the `stft` or `rfft` before it.

    Without one, the frequencies are taken to end at half the rate, which is wrong for an odd
    length.
    """

    @model_validator(mode="after")
    def _is_a_band(self) -> Self:
        if self._high > self.rate / 2:
            raise ValueError(f"has `high` {self._high:g}, above half the rate, {self.rate / 2:g}")
        if self.low >= self._high:
            raise ValueError(f"has `low` {self.low:g}, which is not below {self._high:g}")
        return self

    @property
    def _high(self) -> float:
        return self.high or self.rate / 2

    def placed(self, roles: Roles) -> Self:
        """After `stft` or `rfft`, their axis and their length are the defaults."""
        known = [axis for axis, role in enumerate(roles) if role.transformed]
        step = self
        if self.axis is None and known:
            step = self.model_copy(update={"axis": known[-1]})
        along = roles[step.along((None,) * len(roles))]
        if known and not along.transformed:
            raise StepError(f"has `axis: {self.axis}`, but the frequencies are on axis {known[-1]}")
        return step.model_copy(update={"size": self.size or along.transformed})

    def output_type(self, given: FeatureType) -> FeatureType:
        result, count = super().output_type(given), given.shape[self.along(given.shape)]
        if count is None:
            raise StepError(
                "needs the same frequencies in every sample, but their number varies. Use `stft`, "
                "or put `pad_or_crop` before `rfft`"
            )
        if self.size and count > self.size // 2 + 1:
            raise StepError(
                f"gets {count:,} frequencies, and a transform of {self.size:,} values has "
                f"{self.size // 2 + 1:,}"
            )
        if count * self.bins > MAX_WEIGHTS:
            raise StepError(
                f"would have {count * self.bins:,} weights, and the limit is {MAX_WEIGHTS:,}"
            )
        return result

    @property
    def shortest(self) -> int:
        return 2

    def length_after(self, length: int) -> int:
        return self.bins

    def _weights(self, count: Any) -> Values:
        """`[frequency, bin]`. Each triangle peaks at 1, and is straight on the mel scale."""
        mels = np.log1p(np.arange(count) * self.rate / (self.size or 2 * (count - 1)) / 700)
        edges = np.linspace(np.log1p(self.low / 700), np.log1p(self._high / 700), self.bins + 2)
        distances = abs(mels[:, np.newaxis] - edges[1:-1]) / (edges[1] - edges[0])
        return np.asarray(np.where(distances < 1 - 1e-12, 1 - distances, 0))

    def remarks(self, given: FeatureType) -> Iterator[str]:
        weights = self._weights(given.shape[self.along(given.shape)])
        if empty := int((~weights.any(axis=0)).sum()):
            yield (
                f"has {empty:,} of {self.bins:,} bins that cover no frequency, and so are always "
                "0. Use fewer bins, a higher `low`, or longer frames"
            )

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        weights = self._weights(given.shape[axis := self.along(given.shape)])
        return along(axis, lambda lines: _banded_product(lines, weights), values)

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        changed = list(roles)
        changed[self.along(given.shape)] = Role("frequencies")
        return tuple(changed)


def _banded_product(lines: Operand, weights: Values) -> Operand:
    """`lines @ weights`. A few bins cover few frequencies, which spares most of the products."""
    count, bins = weights.shape
    rows, products = reshape(lines, [-1, count]), []
    for block in np.array_split(weights, min(_MAX_BLOCKS, -(-bins // _BLOCK_BINS)), axis=1):
        used = np.asarray(block.any(axis=1))
        band = slice(int(used.argmax()), count - int(used[::-1].argmax()))
        products.append(rows[:, band] @ constant(block[band], lines))
    return reshape(namespace(lines).concat(products, axis=1), [*lengths_of(lines, stop=-1), bins])
