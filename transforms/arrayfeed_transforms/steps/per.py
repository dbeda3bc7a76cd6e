"""`per`: which values of a feature share their constants. Those that do are a *group*."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from arrayfeed.schema import FeatureType, Shape, format_shape
from arrayfeed_transforms.arrays.libraries import Operand, length_of
from arrayfeed_transforms.arrays.operands import lengths_of, move_axes, reshape
from arrayfeed_transforms.steps.base import StepError, find_axis

MAX_GROUPS = 2**20
"""Constants of one kind in one step. A 512×512×4 sample fits under `per: element`."""

Per: TypeAlias = Literal["global", "element", "sample"] | int
"""An integer is an axis of the sample."""

_WORDS = ["global", "element", "sample"]


def _parse(written: Any) -> Any:
    if isinstance(written, str) and written in _WORDS:
        return written
    if isinstance(written, dict) and list(written) == ["axis"] and type(written["axis"]) is int:
        return written["axis"]
    raise ValueError("must be global, element, sample or {axis: N}")


_AXIS_SCHEMA = {
    "type": "object",
    "properties": {"axis": {"type": "integer"}},
    "required": ["axis"],
    "additionalProperties": False,
}
PerOption: TypeAlias = Annotated[
    Per,
    PlainValidator(_parse),
    PlainSerializer(lambda per: {"axis": per} if isinstance(per, int) else per),
    WithJsonSchema({"anyOf": [{"enum": _WORDS}, _AXIS_SCHEMA]}),
]


def constant_shape(per: Per, given: FeatureType, limit: int = MAX_GROUPS) -> tuple[int, ...]:
    """The shape of each fitted constant. Raises StepError if the samples cannot be so grouped."""
    shape, shown = given.shape, format_shape(given.shape)
    if per == "global":
        return ()
    if isinstance(per, int):
        if not -len(shape) <= per < len(shape):
            raise StepError(f"has `axis: {per}`, but the samples have the shape {shown}")
        shape = (shape[per],)
    lengths = tuple(n for n in shape if n is not None)
    if lengths != shape:
        raise StepError(
            f"needs the same places in every sample, but their shape varies: {shown}. "
            "Put `pad_or_crop` before it, or choose another `per`"
        )
    if abs(math.prod(lengths)) > limit:
        raise StepError(
            f"would fit {abs(math.prod(lengths)):,} constants of each kind, and the limit is "
            f"{limit:,}. Use `per: global` or `per: {{axis: N}}`"
        )
    return lengths


def group_axes(per: Per, shape: Shape) -> range:
    """The axes along which the groups lie, counted from the end."""
    if isinstance(per, int):
        return range(axis := find_axis(per, shape), axis + 1)
    return range(-len(shape) if per == "element" else 0, 0)


def grouped(values: Operand, per: Per, shape: Shape) -> Operand:
    """A batch as `[outer, groups, inner]`."""
    if not (axes := group_axes(per, shape)):
        return reshape(values, [-1, 1, 1])
    lengths = lengths_of(values, axes.start)
    groups, inner = math.prod(lengths[: len(axes)]), math.prod(lengths[len(axes) :])
    return reshape(values, [math.prod(lengths_of(values, stop=axes.start)), groups, inner])


def grouped_by_sample(values: Operand, per: Per, shape: Shape) -> Operand:
    """A batch as `[sample, group, value]`, where the groups lie along one axis at most."""
    axes = group_axes(per, shape)
    values = move_axes(values, axes, [-len(shape)] * len(axes))
    rows, *lengths = lengths_of(values)
    return reshape(values, [rows, *(lengths[: len(axes)] or [1]), math.prod(lengths[len(axes) :])])


def shaped(flat: Operand, per: Per, shape: Shape) -> Operand:
    """One number for each group, in the shape that `constant_shape` gives."""
    return reshape(flat, [shape[axis] for axis in group_axes(per, shape)])


def spread(constant: Operand, per: Per, shape: Shape, *, by_sample: bool) -> Operand:
    """So that it broadcasts against a batch. One `by_sample` is `[sample, group]`."""
    axes = group_axes(per, shape)
    if by_sample:
        lengths = (length_of(constant) if axis in axes else 1 for axis in range(-len(shape), 0))
        return reshape(constant, [length_of(constant, 0), *lengths])
    return reshape(constant, [-1] + [1] * -axes.stop) if isinstance(per, int) else constant
