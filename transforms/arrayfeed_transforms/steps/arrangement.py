"""transpose and reshape. They only move values, so ids and text keep their type."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, StrictInt, field_validator

from arrayfeed.schema import FITTED, MAX_AXES, FeatureType, Shape, format_shape
from arrayfeed_transforms.arrays.libraries import Operand, length_of
from arrayfeed_transforms.arrays.operands import lengths_of, move_axes, reshape
from arrayfeed_transforms.steps.base import (
    Constants,
    Refusal,
    Step,
    StepError,
    find_axis,
    moved_type,
)
from arrayfeed_transforms.steps.roles import Role, Roles


class Transpose(Step):
    """Puts the sample's axes in a new order, as `np.transpose` does."""

    name, units, only_moves = "transpose", "same", True
    examples = ("transpose: [1, 2, 0]",)
    shorthand = "axes"
    is_pointwise = False

    axes: Annotated[tuple[StrictInt, ...], Field(min_length=1)]

    def _order(self, shape: Shape) -> list[int]:
        order = [find_axis(axis, shape) for axis in self.axes]
        if sorted(order) != list(range(-len(shape), 0)):
            raise StepError(
                f"has {list(self.axes)}, but must name each of the {len(shape)} axes of "
                f"{format_shape(shape)} once"
            )
        return order

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return [axis for place, axis in enumerate(self._order(shape), -len(shape)) if axis != place]

    def output_type(self, given: FeatureType) -> FeatureType:
        return moved_type(given, tuple(given.shape[axis] for axis in self._order(given.shape)))

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return move_axes(values, self._order(given.shape), range(-len(given.shape), 0))

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        return tuple(roles[axis] for axis in self._order(given.shape))

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return move_axes(values, range(-len(given.shape), 0), self._order(given.shape))


class Reshape(Step):
    """Gives the sample a new shape, as `np.reshape` does. One -1 stands for the rest.

    A shape that varies needs the -1, and can be restored if only one axis varies.
    """

    name, units, only_moves = "reshape", "same", True
    examples = ("reshape: [3, 32, 32]",)
    shorthand = "shape"
    is_pointwise = False

    shape: tuple[Annotated[int, Field(strict=True, ge=-1, le=2**30)], ...]

    @field_validator("shape")
    @classmethod
    def _has_one_rest(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        if shape.count(-1) > 1 or 0 in shape:
            raise ValueError(f"takes lengths from 1, and -1 once at most, not {list(shape)}")
        if len(shape) > MAX_AXES:
            raise ValueError(f"has {len(shape)} axes, and may have {MAX_AXES}")
        return shape

    @property
    def _stated(self) -> int:
        return abs(math.prod(self.shape))

    def _with_rest(self, rest: Any) -> list[Any]:
        return [rest if n == -1 else n for n in self.shape]

    def _shape_after(self, shape: Shape) -> Shape:
        size = math.prod(n for n in shape if n is not None)
        if None in shape or FITTED in shape:
            if -1 not in self.shape:
                shown = tuple(None if n == FITTED else n for n in shape)
                raise StepError(
                    "needs a -1 in its shape, since the number of values is not known beforehand: "
                    f"the samples are {format_shape(shown)}. "
                    "Or put `pad_or_crop` before it, or give `one_hot` its length"
                )
            if None not in shape and size % self._stated:
                raise StepError("would divide the classes of `one_hot`. Give that step its length")
            return tuple(self._with_rest(None if None in shape else FITTED))
        if math.prod(result := self._with_rest(size // self._stated)) != size:
            multiple = "a multiple of " if -1 in self.shape else ""
            raise StepError(
                f"gets {size:,} values, in samples of the shape {format_shape(shape)}, and "
                f"{list(self.shape)} takes {multiple}{self._stated:,}"
            )
        return tuple(result)

    def output_type(self, given: FeatureType) -> FeatureType:
        return moved_type(given, self._shape_after(given.shape))

    def stretch(self, given: FeatureType) -> float:
        return abs(given.size) / self._stated if given.varies else 1

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return range(-len(shape), 0)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        rows, count = length_of(values, 0), math.prod(lengths_of(values, 1))
        rest = count // self._stated
        if self._may_misfit(given):
            values = reshape(values, [rows, count])[:, : rest * self._stated]
        return reshape(values, [rows, *self._with_rest(rest)])

    def _may_misfit(self, given: FeatureType) -> bool:
        return given.varies and given.size % self._stated != 0

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        if not self._may_misfit(given):
            return None
        count = math.prod(lengths_of(values, 1))
        return Refusal(count % self._stated != 0, count)

    def explain(self, value: str, constants: Constants) -> str:
        return (
            f"`reshape: {list(self.shape)}` takes a multiple of {self._stated:,} values, but gets "
            f"{value}. Put `pad_or_crop` before it, or leave such samples out."
        )

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        """Adding or dropping axes of length 1, as for a channel, keeps the others what they are."""
        before, after = ([n for n in kind.shape if n != 1] for kind in (given, result))
        kept = (role for role, n in zip(roles, given.shape, strict=True) if n != 1)
        return tuple(next(kept) if n != 1 and before == after else Role() for n in result.shape)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        unknown = [n for n in given.shape if n is None or n == FITTED]
        if unknown[1:]:
            raise StepError("forgets the lengths of several axes that vary, so it has no inverse")
        rest = math.prod(lengths_of(values, 1)) // max(1, abs(given.size))
        lengths = [rest if n is None or n == FITTED else n for n in given.shape]
        return reshape(values, [length_of(values, 0), *lengths])
