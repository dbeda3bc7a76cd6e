"""pad_or_crop."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from arrayfeed.schema import FeatureType, Shape, Values, format_shape
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps.base import Constants, Step, StepError, moved_type
from arrayfeed_transforms.steps.operands import Operand, is_array, length_of
from arrayfeed_transforms.tensor_batch import FITTED, TensorBatch


class PadOrCrop(Step):
    """Give every sample one shape, with zeros or a cut at one or both ends. null keeps an axis."""

    name, units, only_moves = "pad_or_crop", "same", True
    example = "pad_or_crop: [128, null], or pad_or_crop: {shape: [320, 320], align: center}"
    shorthand = "shape"

    shape: Annotated[
        tuple[Annotated[int, Field(strict=True, ge=1)] | None, ...], Field(min_length=1)
    ]
    align: Literal["start", "center"] = "start"

    def may_pad(self, shape: Shape) -> bool:
        pairs = zip(shape, self.shape, strict=True)
        return any(new and (old is None or old < new) for old, new in pairs)

    def _margins(self, old: Any, new: Any) -> tuple[Any, Any]:
        """What is cut from the start and what is added there. An odd place goes to the end."""
        if self.align == "start":
            return 0, 0
        excess = old - new
        return (abs(excess) + excess) // 4, (abs(excess) - excess) // 4

    def output_type(self, given: FeatureType) -> FeatureType:
        if len(self.shape) != len(given.shape):
            raise StepError(
                f"has {len(self.shape)} axes, but the samples have the shape "
                f"{format_shape(given.shape)}. Give a length or null for each axis"
            )
        return moved_type(given, self._apply_to(given.shape))

    def _apply_to(self, shape: Shape) -> Shape:
        wanted = self.shape + (None,) * (len(shape) - len(self.shape))  # A complex pair stays.
        return tuple(old if new is None else new for old, new in zip(shape, wanted, strict=True))

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        dtype = batch.values.dtype
        # TensorFlow lacks kernels for some of the unsigned types.
        wide = replace(batch, values=tf.cast(batch.values, tf.int64)) if dtype.is_integer else batch
        shape = self._apply_to(batch.shape)
        if None in shape:
            result = self._gather(wide, shape)
        else:
            if batch.varies and self.align == "center":
                gathered = self._gather(wide, shape)
                lengths = (
                    tf.reduce_max(gathered.lengths(a)) if n == FITTED else n
                    for a, n in enumerate(shape)
                )
                values = tf.reshape(
                    gathered.values,
                    [batch.rows, *(tf.maximum(tf.cast(n, tf.int64), 0) for n in lengths)],
                )
            else:
                values = self._fit(_to_dense(wide, shape) if batch.varies else wide.values)
            values.set_shape([None, *(n if n is None or n >= 0 else None for n in shape)])
            result = replace(batch, values=values, shape=shape, sizes=None)
        return replace(result, values=tf.cast(result.values, dtype))

    def _fit(self, values: Operand) -> Operand:
        paddings = [[0, 0] for _ in values.shape]
        for axis, length in enumerate(self.shape, 1):
            if length is not None:
                cut, added = self._margins(length_of(values, axis), length)
                values = values[(*[slice(None)] * axis, slice(cut, cut + length))]
                paddings[axis] = [added, length - added - length_of(values, axis)]
        if is_array(values):
            return np.pad(values, paddings)
        return tf.pad(values, paddings, constant_values=tf.zeros([], values.dtype))

    def _gather(self, batch: TensorBatch, shape: Shape) -> TensorBatch:
        """For a shape that varies: finds the source of each value, and pads no batch."""
        lengths = [batch.lengths(axis) for axis in range(len(shape))]
        wanted = list(lengths)
        for axis, length in enumerate(self.shape):
            if length is not None:
                wanted[axis] = tf.fill([batch.rows], tf.constant(length, tf.int64))
        result = replace(batch, shape=shape, sizes=tf.stack(wanted, axis=1))
        owners = result.owners()
        rest = result.places(owners)
        source = tf.gather(tf.cumsum(batch.counts(), exclusive=True), owners)
        stride, inside = tf.ones_like(rest), tf.ones_like(rest, tf.bool)
        for old, new in zip(reversed(lengths), reversed(wanted), strict=True):
            old, new = tf.gather(old, owners), tf.gather(new, owners)
            place, rest = rest % new, rest // new
            if self.align == "center":
                cut, added = self._margins(old, new)
                place += cut - added
                inside &= place >= 0
            inside &= place < old
            source, stride = source + place * stride, stride * old
        padded = tf.concat([batch.values, tf.zeros([1], batch.values.dtype)], axis=0)
        zero = tf.size(batch.values, tf.int64)
        return replace(result, values=tf.gather(padded, tf.where(inside, source, zero)))

    def carry_missing(self, missing: Values) -> Values:
        return np.asarray(self._fit(missing))


def _to_dense(batch: TensorBatch, shape: Shape) -> Tensor:
    """Pads or crops the ragged axes. TensorFlow refuses to do so for the axes after them."""
    ragged = batch.to_ragged()
    inner = len(shape) - ragged.ragged_rank
    return ragged.to_tensor(shape=[None, *shape[: ragged.ragged_rank], *[None] * inner])
