"""Steps that work across the values of a sample, and so need each sample as a dense tensor."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import Field, StrictInt

from arrayfeed.schema import FeatureType, Shape, format_shape
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps.base import Constants, Refusal, Step, StepError, require_numbers
from arrayfeed_transforms.steps.operands import Operand, is_array
from arrayfeed_transforms.tensor_batch import FITTED, TensorBatch, decode_batch, encode_batch

Length: TypeAlias = Annotated[int, Field(strict=True, ge=1, le=2**30)]
_RUN_VALUES = 2**17
"""About the most in one run of samples, so that what the steps make of it stays in the cache."""


def map_samples(
    batch: TensorBatch, function: Callable[[Tensor], Tensor], dtype: Tensor, wanted: Tensor = True
) -> tuple[Tensor, Tensor]:
    """Applies a function on dense batches to a batch whose shape varies, without any padding.

    It loops within the graph over runs of samples that have one shape. Gives the values in one
    vector, and the shapes in another, of those samples that are `wanted`.
    """
    assert batch.sizes is not None
    sizes, rows = batch.sizes, batch.rows
    starts = tf.concat([[0], tf.cumsum(batch.counts())], 0)
    keys = tf.concat([sizes, starts[:-1, None] // _RUN_VALUES], 1)
    is_first = tf.concat([[True], tf.reduce_any(keys[1:] != keys[:-1], axis=1)], 0)[:rows]
    firsts = tf.where(is_first)[:, 0]
    runs = tf.stack([firsts, tf.concat([firsts, [rows]], 0)[1:]], axis=1)
    runs = tf.boolean_mask(runs, tf.gather(is_first & wanted, firsts))
    count = tf.shape(runs)[0]

    def one_run(number: Tensor, values: Any, shapes: Any) -> tuple[Tensor, Any, Any]:
        first, stop = tf.unstack(runs[number], 2)
        lengths = [sizes[first, a] if n in (None, FITTED) else n for a, n in enumerate(batch.shape)]
        result = function(
            tf.reshape(batch.values[starts[first] : starts[stop]], [stop - first, *lengths])
        )
        result_sizes = tf.tile(tf.shape(result, tf.int64)[1:], [stop - first])
        return (
            number + 1,
            values.write(number, tf.reshape(result, [-1])),
            shapes.write(number, result_sizes),
        )

    # The last element is empty. Without one, joining fails where there is no run at all.
    gathered = [
        tf.TensorArray(kind, count + 1, infer_shape=False, element_shape=[None]).write(
            count, tf.zeros([0], kind)
        )
        for kind in (dtype, tf.int64)
    ]
    _, values, shapes = tf.while_loop(lambda n, *_: n < count, one_run, [0, *gathered])
    return values.concat(), shapes.concat()


def _widened(batch: TensorBatch) -> TensorBatch:
    return decode_batch(batch, "complex128" if batch.is_complex else "float64")


def _as_sizes(lengths: Sequence[Any], batch: TensorBatch) -> Tensor:
    return tf.stack([tf.zeros([batch.rows], tf.int64) + n for n in lengths], axis=1)


def find_axis(axis: int, shape: Shape) -> int:
    """The axis, counted from the end, as it is in a batch and in a sample alike."""
    if not -len(shape) <= axis < len(shape):
        raise StepError(
            f"has the axis {axis}, but the samples have {len(shape)}, with the shape "
            f"{format_shape(shape)}. Axes count from 0, without the batch"
        )
    return axis % len(shape) - len(shape)


class DenseStep(Step):
    """Its axes count from the end, so it takes any number of batch axes before a sample's own."""

    is_pointwise, takes_complex = False, True

    def axes_in(self, shape: Shape) -> Sequence[int]:
        """The axes that it works along, counted from the end."""
        raise NotImplementedError

    def lengths_after(self, lengths: list[Any], is_complex: bool) -> list[Any]:
        """A length is a number, None if it varies, or a tensor with one for each sample."""
        return lengths

    def gives_complex(self, takes_complex: bool) -> bool:
        return takes_complex

    def compute(self, values: Tensor, shape: Shape) -> Tensor:
        """On dense float64 or complex128 samples of this shape."""
        raise NotImplementedError

    def undo(self, values: Operand, given: FeatureType) -> Operand:
        raise NotImplementedError

    def obstacle(self, given: FeatureType) -> str | None:
        """Why it has no inverse."""
        return "discards information, so it has no inverse"

    @property
    def shortest(self) -> int:
        """The least length that it can take."""
        return 0

    def too_short(self, length: object) -> str:
        return f"needs a length of at least {self.shortest:,} along its axis, but gets {length}"

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given, allow_complex=self.takes_complex)
        for length in (given.shape[axis] for axis in self.axes_in(given.shape)):
            if length == FITTED:
                raise StepError("needs an axis of known length. Give `one_hot` its length")
            if length is not None and length < self.shortest:
                raise StepError(
                    f"{self.too_short(f'{length:,}')}. Check `axis`, or put `pad_or_crop` before it"
                )
        dtype = "complex64" if self.gives_complex(given.is_complex) else "float32"
        return FeatureType(dtype, tuple(self.lengths_after(list(given.shape), given.is_complex)))

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        dtype = tf.complex128 if self.gives_complex(batch.is_complex) else tf.float64
        return encode_batch(self._apply(_widened(batch), dtype))

    def loops(self, shape: Shape) -> bool:
        """Whether it takes samples one by one. Axes that vary before its own are as more batch."""
        return None in shape and not all(n is not None and n > 0 for n in self._inner(shape))

    def forward_with(self, batch: TensorBatch, steps: Sequence[Step], shape: Shape) -> TensorBatch:
        """Where it `loops`, all `steps` around it in that loop, after which samples have `shape`.

        That spares writing a whole batch of float64 waveforms or spectra, and reading it back.
        """
        plain = _widened(batch) if batch.is_complex else batch
        sizes = self._sizes_after(plain)

        def all_steps(run: Tensor) -> Tensor:
            encoded = encode_batch(TensorBatch(run, plain.shape))
            for step in steps:
                encoded = step.forward(encoded, {})
            return encoded.values

        values, _ = map_samples(plain, all_steps, tf.float64, tf.reduce_all(sizes > 0, axis=1))
        lengths = [sizes[:, axis] if n is None else n for axis, n in enumerate(shape)]
        return TensorBatch(values, shape, _as_sizes(lengths, batch))

    def _apply(self, batch: TensorBatch, dtype: Tensor) -> TensorBatch:
        shape = tuple(self.lengths_after(list(batch.shape), batch.values.dtype.is_complex))
        compute = partial(self.compute, shape=batch.shape)
        if not batch.varies:
            known = [None, *(None if n == FITTED else n for n in shape)]
            return TensorBatch(tf.ensure_shape(compute(batch.values), known), shape)
        sizes = self._sizes_after(batch)
        if self.loops(batch.shape):
            values, _ = map_samples(batch, compute, dtype, tf.reduce_all(sizes > 0, axis=1))
        else:
            values = compute(tf.reshape(batch.values, [-1, *self._inner(batch.shape)]))
        return TensorBatch(tf.reshape(values, [-1]), shape, sizes)

    def _inner(self, shape: Shape) -> Shape:
        return shape[min(self.axes_in(shape), default=-1) :]

    def _sizes_after(self, batch: TensorBatch) -> Tensor:
        is_complex, lengths = batch.values.dtype.is_complex, list(batch.shape)
        new_lengths = self.lengths_after(tf.unstack(batch.sizes, len(lengths), axis=1), is_complex)
        sizes = _as_sizes(new_lengths, batch)
        if (short := self._short(batch)) is not None:  # It is refused, and empty until then.
            varying = [n is None for n in self.lengths_after(lengths, is_complex)]
            sizes *= 1 - tf.cast(short[:, None] & varying, tf.int64)
        return sizes

    def _least_lengths(self, batch: TensorBatch) -> Tensor | None:
        """Each sample's, along the axes that vary and that have a least length."""
        shape = batch.shape[:-1] if batch.is_complex else batch.shape
        axes = [axis + len(shape) for axis in self.axes_in(shape) if shape[axis] is None]
        if not (axes and self.shortest):
            return None
        return tf.reduce_min(tf.gather(batch.sizes, axes, axis=1), axis=1)

    def _short(self, batch: TensorBatch) -> Tensor | None:
        lengths = self._least_lengths(batch)
        return None if lengths is None else lengths < self.shortest

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal | None:
        lengths = self._least_lengths(batch)
        return (
            None if lengths is None else Refusal(lengths < self.shortest, lengths, by_sample=True)
        )

    def explain(self, value: str, constants: Constants) -> str:
        remedy = "Put `pad_or_crop` before it, or leave such samples out"
        return f"`{self.name}` {self.too_short(value)}. {remedy}."

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        if obstacle := self.obstacle(given):
            raise StepError(obstacle)
        if is_array(values) and not values.size and (not len(values) or self.shortest):
            shape = (len(values), *(max(0, n or 0) for n in given.shape))
            return np.zeros(shape, np.complex128 if given.is_complex else values.real.dtype)
        return self.undo(values, given)


class AxisStep(DenseStep):
    """Along one axis: the last, unless the config or `defaults.py` has named another."""

    axis: StrictInt | None = None

    def along(self, shape: Shape) -> int:
        return find_axis(-1 if self.axis is None else self.axis, shape)

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return [self.along(shape)]

    def length_after(self, length: Any) -> Any:
        """For a number or a tensor."""
        return length

    def lengths_after(self, lengths: list[Any], is_complex: bool) -> list[Any]:
        axis, changed = self.along(tuple(lengths)), list(lengths)
        changed[axis] = None if lengths[axis] is None else self.length_after(lengths[axis])
        return changed
