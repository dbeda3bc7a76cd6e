"""pad_or_crop."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from arrayfeed.schema import FeatureType, Shape, Values, format_shape
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps.base import Constants, Step, StepError
from arrayfeed_transforms.tensor_batch import TensorBatch


class PadOrCrop(Step):
    """Give every sample one shape, with zeros or a cut at the end. null keeps an axis."""

    name, units = "pad_or_crop", "same"
    example = "pad_or_crop: [128, null]"
    shorthand = "shape"

    shape: Annotated[
        tuple[Annotated[int, Field(strict=True, ge=1)] | None, ...], Field(min_length=1)
    ]

    def output_type(self, given: FeatureType) -> FeatureType:
        if len(self.shape) != len(given.shape):
            raise StepError(
                f"has {len(self.shape)} axes, but the samples have the shape "
                f"{format_shape(given.shape)}. Give a length or null for each axis"
            )
        # No arithmetic is done, so ids and text keep their type. The graph gives no other float.
        dtype = "float32" if given.dtype.startswith("float") else given.dtype
        return FeatureType("complex64" if given.is_complex else dtype, self._apply_to(given.shape))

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
            values = self._fit(_to_dense(wide, shape) if batch.varies else wide.values)
            values.set_shape([None, *(n if n is None or n >= 0 else None for n in shape)])
            result = replace(batch, values=values, shape=shape, sizes=None)
        return replace(result, values=tf.cast(result.values, dtype))

    def _fit(self, values: Tensor) -> Tensor:
        values = values[(slice(None), *(slice(n) for n in self.shape))]
        paddings = [[0, 0] for _ in range(values.shape.rank)]
        for axis, length in enumerate(self.shape, 1):
            if length is not None:
                paddings[axis][1] = length - tf.shape(values)[axis]
        return tf.pad(values, paddings, constant_values=tf.zeros([], values.dtype))

    def _gather(self, batch: TensorBatch, shape: Shape) -> TensorBatch:
        """For a shape that still varies: finds the source of each value, and pads no batch."""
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
            inside &= place < old
            source, stride = source + place * stride, stride * old
        padded = tf.concat([batch.values, tf.zeros([1], batch.values.dtype)], axis=0)
        zero = tf.size(batch.values, tf.int64)
        return replace(result, values=tf.gather(padded, tf.where(inside, source, zero)))

    def carry_missing(self, missing: Values) -> Values:
        kept = missing[(slice(None), *(slice(n) for n in self.shape))]
        paddings = [(0, (n or m) - m) for n, m in zip(self.shape, kept.shape[1:], strict=True)]
        return np.pad(kept, [(0, 0), *paddings])


def _to_dense(batch: TensorBatch, shape: Shape) -> Tensor:
    """Pads or crops the ragged axes. TensorFlow refuses to do so for the axes after them."""
    ragged = batch.to_ragged()
    inner = len(shape) - ragged.ragged_rank
    return ragged.to_tensor(shape=[None, *shape[: ragged.ragged_rank], *[None] * inner])
