"""pad_or_crop."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from arrayfeed.schema import FeatureType, Shape, format_shape
from arrayfeed_transforms.arrays.libraries import Operand, length_of
from arrayfeed_transforms.arrays.operands import at_least, cut, pad
from arrayfeed_transforms.steps.base import Constants, Step, StepError, moved_type


class PadOrCrop(Step):
    """Gives every sample one shape, by adding zeros or cutting. Text gets empty texts."""

    name, units, only_moves = "pad_or_crop", "same", True
    examples = ("pad_or_crop: [128, null]", "pad_or_crop: {shape: [320, 320], align: center}")
    shorthand = "shape"

    shape: Annotated[
        tuple[Annotated[int, Field(strict=True, ge=1)] | None, ...], Field(min_length=1)
    ]
    """The new length of each axis. `null` keeps one as it is."""
    align: Literal["start", "center"] = "start"
    """`start` pads or cuts at the end. `center` does so at both ends, with an odd place last."""

    def may_pad(self, shape: Shape) -> bool:
        pairs = zip(shape, self.shape, strict=True)
        return any(new and (old is None or old < new) for old, new in pairs)

    def _margins(self, old: Any, new: Any) -> tuple[Any, Any]:
        """What is cut from the start and what is added there. An odd place goes to the end."""
        if self.align == "start":
            return 0, 0
        return at_least(old - new, 0) // 2, at_least(new - old, 0) // 2

    def output_type(self, given: FeatureType) -> FeatureType:
        if len(self.shape) != len(given.shape):
            raise StepError(
                f"has {len(self.shape)} axes, but the samples have the shape "
                f"{format_shape(given.shape)}. Give a length or null for each axis"
            )
        pairs = zip(given.shape, self.shape, strict=True)
        return moved_type(given, tuple(new or old for old, new in pairs))

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return [axis for axis, length in enumerate(self.shape, -len(self.shape)) if length]

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        for axis, length in enumerate(self.shape, -len(self.shape)):
            if length:
                start, before = self._margins(length_of(values, axis), length)
                values = cut(values, axis, start, start + length)
                values = pad(values, axis, before, length - before - length_of(values, axis))
        return values
