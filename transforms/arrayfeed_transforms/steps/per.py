"""`per`: which values of a feature share their constants."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from arrayfeed.schema import FeatureType, Values, format_shape
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.steps.base import StepError
from arrayfeed_transforms.steps.operands import Operand, as_constant, is_array
from arrayfeed_transforms.tensor_batch import TensorBatch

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


def grouped(batch: TensorBatch, per: Per) -> Tensor:
    """The values in float64 as `[outer, groups, inner]`. Not for `per: sample`."""
    values = batch.real()
    if per == "global":
        return tf.reshape(values, [-1, 1, 1])
    if not batch.varies:
        shape = tf.shape(values, tf.int64)
        start = per % len(batch.shape) + 1 if isinstance(per, int) else 1
        stop = start + 1 if isinstance(per, int) else len(batch.shape) + 1
        parts = shape[:start], shape[start:stop], shape[stop:]
        return tf.reshape(values, [tf.reduce_prod(part) for part in parts])
    assert isinstance(per, int)
    if _is_last(batch, per):
        return batch.with_values(values).vectors()[:, :, None]
    groups = tf.cast(_places_along(batch, per), tf.int32)
    return tf.stack(tf.dynamic_partition(values, groups, batch.shape[per]))[None]


def shaped(flat: Operand, batch: TensorBatch, per: Per) -> Operand:
    """One number for each group, in the shape that `constant_shape` gives."""
    if isinstance(per, int):
        return flat
    shape = batch.shape if per == "element" else ()
    return flat.reshape(shape) if is_array(flat) else tf.reshape(flat, tf.constant(shape, tf.int64))


def spread(constant: Operand, batch: TensorBatch, per: Per) -> Tensor:
    """A constant of each group, so that it broadcasts against the values."""
    constant = as_constant(constant)
    if per in ("global", "element"):
        return constant
    if batch.varies and isinstance(per, int) and _is_last(batch, per):
        return tf.tile(constant, tf.shape(batch.vectors(), tf.int64)[:1])
    if batch.varies:
        places = _places_along(batch, per) if isinstance(per, int) else batch.owners()
        return tf.gather(constant, places)
    after = len(batch.shape) - (per % len(batch.shape) + 1 if isinstance(per, int) else 0)
    return tf.reshape(constant, [-1] + [1] * after)


def spread_array(constant: Values, values: Values, per: Per) -> Values:
    """`spread`, for a constant that is an array."""
    if not isinstance(per, int):
        return constant
    rank = len(values.shape) - 1
    return constant.reshape([-1] + [1] * (rank - 1 - per % rank))


def reduce_samples(values: Tensor, batch: TensorBatch, how: Literal["sum", "min", "max"]) -> Tensor:
    """One number for each sample, from values that are laid out like the batch's."""
    if batch.varies:
        reduce = getattr(tf.math, f"unsorted_segment_{how}")
        return reduce(values, batch.owners(), batch.rows)
    return getattr(tf, f"reduce_{how}")(values, axis=list(range(1, 1 + len(batch.shape))))


def _is_last(batch: TensorBatch, axis: int) -> bool:
    return axis in (-1, len(batch.shape) - 1)


def _places_along(batch: TensorBatch, axis: int) -> Tensor:
    """For each value of a varying shape, its place along a fixed axis."""
    owners = batch.owners()
    strides = tf.math.cumprod(batch.sizes, axis=1, exclusive=True, reverse=True)[:, axis]
    return batch.places(owners) // tf.gather(strides, owners) % batch.shape[axis]
