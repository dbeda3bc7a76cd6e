"""What the signal steps share: each result is made from many values along an axis."""

from collections.abc import Sequence

from pydantic import StrictInt

from arrayfeed.schema import FITTED, FeatureType, Shape
from arrayfeed_transforms.arrays.libraries import Operand, length_of
from arrayfeed_transforms.steps.base import (
    Constants,
    Refusal,
    Step,
    StepError,
    find_axis,
    require_numbers,
)


class SignalStep(Step):
    is_pointwise, takes_complex = False, True

    @property
    def shortest(self) -> int:
        """The least length that it can take."""
        return 0

    def too_short(self, length: object) -> str:
        return f"needs a length of at least {self.shortest:,} along its axis, but gets {length}"

    def shape_after(self, given: FeatureType) -> Shape:
        return given.shape

    def gives_complex(self, given: FeatureType) -> bool:
        return given.is_complex

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given, allow_complex=self.takes_complex)
        for length in (given.shape[axis] for axis in self.axes_in(given.shape)):
            if length == FITTED:
                raise StepError("needs an axis of known length. Give `one_hot` its length")
            if length is not None and length < self.shortest:
                raise StepError(
                    f"{self.too_short(f'{length:,}')}. Check `axis`, or put `pad_or_crop` before it"
                )
        dtype = "complex64" if self.gives_complex(given) else "float32"
        return FeatureType(dtype, self.shape_after(given))

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        varying = [axis for axis in self.axes_in(given.shape) if given.shape[axis] is None]
        if not (varying and self.shortest):
            return None
        least, *others = (length_of(values, axis) for axis in varying)
        for length in others:
            least = (least + length - abs(least - length)) // 2  # The lesser, of tensors too.
        return Refusal(least < self.shortest, least)

    def explain(self, value: str, constants: Constants) -> str:
        remedy = "Put `pad_or_crop` before it, or leave such samples out"
        return f"`{self.name}` {self.too_short(value)}. {remedy}."


class AxisStep(SignalStep):
    """Along one axis: the last, unless the config or `defaults.py` has named another."""

    axis: StrictInt | None = None
    """Default: the window's axis, or else the one axis that is longer than 1."""

    def along(self, shape: Shape) -> int:
        return find_axis(-1 if self.axis is None else self.axis, shape)

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return [self.along(shape)]

    def length_after(self, length: int) -> int:
        return length

    def shape_after(self, given: FeatureType) -> Shape:
        axis, lengths = self.along(given.shape), list(given.shape)
        length = lengths[axis]
        lengths[axis] = None if length is None else self.length_after(length)
        return tuple(lengths)
