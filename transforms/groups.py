"""`per`: which values of a feature share their constants."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from arrayfeed.schema import FeatureType, Values, format_shape
from arrayfeed.transforms.column import Column
from arrayfeed.transforms.lazy import Tensor, tf
from arrayfeed.transforms.step import StepError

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


def constant_shape(per: Per, given: FeatureType) -> tuple[int, ...]:
    """The shape of each fitted constant. Raises StepError if the samples cannot be so grouped."""
    shape, shown = given.shape, format_shape(given.shape)
    if per == "sample" and not shape:
        raise StepError("with `per: sample` would make every scalar 0. Use `per: global`")
    if per in ("global", "sample"):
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
    if abs(math.prod(lengths)) > MAX_GROUPS:
        raise StepError(
            f"would fit {abs(math.prod(lengths)):,} constants of each kind, and the limit is "
            f"{MAX_GROUPS:,}. Use `per: global` or `per: {{axis: N}}`"
        )
    return lengths


def grouped(column: Column, per: Per) -> Tensor:
    """The values in float64 as `[outer, groups, inner]`. Not for `per: sample`."""
    values = column.real()
    if per == "global":
        return tf.reshape(values, [-1, 1, 1])
    if not column.varies:
        shape = tf.shape(values, tf.int64)
        start = per % len(column.shape) + 1 if isinstance(per, int) else 1
        stop = start + 1 if isinstance(per, int) else len(column.shape) + 1
        parts = shape[:start], shape[start:stop], shape[stop:]
        return tf.reshape(values, [tf.reduce_prod(part) for part in parts])
    assert isinstance(per, int)
    if _is_last(column, per):
        return column.with_values(values).vectors()[:, :, None]
    groups = tf.cast(_places_along(column, per), tf.int32)
    return tf.stack(tf.dynamic_partition(values, groups, column.shape[per]))[None]


def shaped(flat: Tensor, column: Column, per: Per) -> Tensor:
    """One number for each group, in the shape that `constant_shape` gives."""
    if isinstance(per, int):
        return flat
    return tf.reshape(flat, tf.constant(column.shape if per == "element" else (), tf.int64))


def spread(constant: Tensor, column: Column, per: Per) -> Tensor:
    """A constant of each group, so that it broadcasts against the values."""
    if per in ("global", "element"):
        return constant
    if column.varies:
        places = _places_along(column, per) if isinstance(per, int) else column.owners()
        return tf.gather(constant, places)
    after = len(column.shape) - (per % len(column.shape) + 1 if isinstance(per, int) else 0)
    return tf.reshape(constant, [-1] + [1] * after)


def spread_array(constant: Values, values: Values, per: Per) -> Values:
    """`spread`, for stacked samples in NumPy."""
    if not isinstance(per, int):
        return constant
    rank = values.ndim - 1
    return constant.reshape([-1] + [1] * (rank - 1 - per % rank))


def reduce_samples(values: Tensor, column: Column, how: Literal["sum", "min", "max"]) -> Tensor:
    """One number for each sample, from values that are laid out like the column's."""
    if column.varies:
        reduce = getattr(tf.math, f"unsorted_segment_{how}")
        return reduce(values, column.owners(), column.rows)
    return getattr(tf, f"reduce_{how}")(values, axis=list(range(1, 1 + len(column.shape))))


def _is_last(column: Column, axis: int) -> bool:
    return axis in (-1, len(column.shape) - 1)


def _places_along(column: Column, axis: int) -> Tensor:
    """For each value of a varying shape, its place along a fixed axis."""
    if _is_last(column, axis):
        rows, length = tf.unstack(tf.shape(column.vectors(), tf.int64))
        return tf.tile(tf.range(length), [rows])
    owners = column.owners()
    strides = tf.math.cumprod(column.sizes, axis=1, exclusive=True, reverse=True)[:, axis]
    return column.places(owners) // tf.gather(strides, owners) % column.shape[axis]
