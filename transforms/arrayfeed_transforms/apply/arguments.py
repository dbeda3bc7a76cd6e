"""What users pass to `transform`, `inverse` and a model, checked and brought into one form."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import (
    FeatureType,
    Samples,
    Shape,
    Values,
    canonical,
    format_shape,
    shape_fits,
)
from arrayfeed_transforms.apply.tf_internals import tape_is_recording
from arrayfeed_transforms.arrays.libraries import (
    astype,
    dtype_of,
    known_shape,
    library,
    namespace,
    to_numpy,
)
from arrayfeed_transforms.chains import Batched
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.stacks import Stacks
from arrayfeed_transforms.steps.registry import suggest
from arrayfeed_transforms.tensor_batch import TensorBatch

_Result = TypeVar("_Result")


def by_feature(features: Any, known: Mapping[str, FeatureType], call: str) -> dict[str, Any]:
    """The argument of a call, without the `_index` that a loader may have added."""
    if not isinstance(features, Mapping) or not features.keys() - {"_index"}:
        raise UsageError(
            f"`{call}` takes a dict of batches by feature name, such as "
            f"{{{next(iter(known))!r}: batch}}, but got {type(features).__name__}"
            f"{' without a feature' if isinstance(features, Mapping) else ''}."
        )
    batches = {name: value for name, value in features.items() if name != "_index"}
    for name in batches:
        if str(name).endswith("/shape"):
            raise UsageError(
                f"`{call}` got {name!r}, so the batch is padded, and the steps would take those "
                'zeros for values. Read it with varying="ragged".'
            )
        if name not in known:
            raise UsageError(
                f"`{call}` has no feature {name!r}. {suggest(name, known, 'features')}"
            )
    return batches


def check_rows(batches: Mapping[str, Any]) -> None:
    """As far as they are known while a function is traced."""
    rows = {}
    for name, value in batches.items():
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if shape and type(count := next(iter(shape), None)) is int:
            rows[name] = count
    if len(set(rows.values())) > 1:
        lengths = ", ".join(f"{name!r} has {count}" for name, count in rows.items())
        raise UsageError(f"The steps take as many samples of each feature, but {lengths}.")


def a_sample(batch: Any) -> Any:
    """What shows a batch's library and type: the first of a list, or else the batch itself."""
    return batch[0] if isinstance(batch, list | tuple) and batch else batch


def stays_tensor(value: Any) -> bool:
    """Whether its results are tensors of its library. TensorFlow's are where they have to be: in a
    function that is being traced, and where a tape may be asked for their gradient."""
    if library(a_sample(value)) in ("torch", "jax"):
        return True
    return library(value) == "tensorflow" and (not tf.executing_eagerly() or tape_is_recording())


def as_written(call: Callable[[], _Result]) -> _Result:
    """Keeps TensorFlow's AutoGraph out, which would spend seconds and change nothing."""
    if "tensorflow" in sys.modules and not tf.executing_eagerly():
        call = tf.autograph.experimental.do_not_convert(call)
    return call()


def is_ragged(value: Any) -> bool:
    return library(value) == "tensorflow" and isinstance(value, tf.RaggedTensor)


@dataclass(frozen=True)
class Argument:
    """What a batch of one feature must be like."""

    name: str
    kind: FeatureType
    free: Shape
    """Its shape, with None for each axis on which the steps can take another length too."""

    def samples(self, value: Any) -> Samples:
        """In NumPy, with text or numbers as `kind` has; not yet cast."""
        if not self.kind.varies:
            values = self._array(value)
            if values.shape == (0,):
                return values.reshape(0, *(n or 0 for n in self.kind.shape))
            self._check_shape(values.shape, self.free)
            return values
        try:
            rows = list(value)
        except TypeError:
            raise UsageError(
                f"Feature {self.name!r} takes a list of samples, not {value!r:.80}."
            ) from None
        samples = list(map(self._array, rows))
        for sample in samples:
            self._check_shape((len(samples), *sample.shape), self.kind.shape)
        return samples

    def batch(self, value: Any) -> tuple[Batched, Shape]:
        """Tensors in their own library, and the shape to run their steps for; not yet cast."""
        if library(value) == "tensorflow":
            return self._tensor_batch(value if is_ragged(value) else tf.convert_to_tensor(value))
        if not isinstance(value, list | tuple):
            return Stacks([_in_numpy_types(value)]), self.check(dtype_of(value), known_shape(value))
        if len(set(map(library, value))) > 1:
            raise UsageError(f"Feature {self.name!r} has tensors beside other samples in its list.")
        if not self.kind.varies and len({sample.shape for sample in value}) == 1:
            return self.batch(namespace(value[0]).stack(list(value)))
        for sample in value:
            self._check_dtype(dtype_of(sample))
            self._check_shape((len(value), *sample.shape), self.kind.shape)
        return Stacks.of(list(map(_in_numpy_types, value))), self.kind.shape

    def _tensor_batch(self, value: Tensor) -> tuple[TensorBatch, Shape]:
        found = (None, *self.kind.shape) if value.shape.rank is None else tuple(value.shape)
        if not is_ragged(value):
            shape = self.check(dtype_of(value), found)
            return TensorBatch(
                tf.ensure_shape(_in_numpy_types(value), [None, *shape]), shape
            ), shape
        self._check_dtype(dtype_of(value))
        self._check_shape(found, shape := self.kind.shape)
        if not self.kind.varies:
            return TensorBatch(tf.ensure_shape(value.to_tensor(), [None, *shape]), shape), shape
        batch = TensorBatch.from_ragged(value)
        return TensorBatch(_in_numpy_types(batch.values), shape, batch.sizes), shape

    def check(self, dtype: str, found: Shape) -> Shape:
        """Gives the shape to run the steps for, on a dense batch of the shape `found`."""
        self._check_dtype(dtype)
        self._check_shape(found, self.free)
        lengths = zip(self.kind.shape, self.free, found[1:], strict=True)
        return tuple(n if free is not None or n is None else other for n, free, other in lengths)

    def _array(self, value: Any) -> Values:
        if isinstance(value, np.ma.MaskedArray) and value.mask.any() and not self.kind.is_text:
            value = np.where(value.mask, np.nan, value.data)
        try:
            values = to_numpy(value)
        except ValueError as error:
            raise UsageError(
                f"Feature {self.name!r} takes samples of the shape "
                f"{format_shape(self.kind.shape)}, but got lists of unequal lengths."
            ) from error
        if not values.size:
            return np.empty(values.shape, self.kind.numpy_dtype)
        if self.kind.is_text:
            try:
                items = [v.decode() if isinstance(v, bytes) else v for v in values.ravel().tolist()]
            except UnicodeDecodeError:
                raise self._wrong_dtype("bytes that are not UTF-8") from None
            if all(isinstance(item, str) for item in items):
                return np.array(items, object).reshape(values.shape)
        elif values.dtype.kind in ("biufc" if self.kind.is_complex else "biuf"):
            return canonical(values)
        elif values.dtype.name == "bfloat16":
            return values.astype(np.float32)
        raise self._wrong_dtype("text" if values.dtype.kind in "SU" else values.dtype.name)

    def _check_dtype(self, dtype: str) -> None:
        found = FeatureType(dtype, ())
        if found.is_text != self.kind.is_text or (found.is_complex and not self.kind.is_complex):
            raise self._wrong_dtype(dtype)

    def _wrong_dtype(self, found: str) -> UsageError:
        wanted = "text" if self.kind.is_text else self.kind.dtype
        return UsageError(f"Feature {self.name!r} takes {wanted}, but got {found}.")

    def _check_shape(self, found: Shape, allowed: Shape) -> None:
        if shape_fits(found, (None, *allowed)):
            return
        hint, shape = "", self.kind.shape
        if shape_fits(found, shape):
            hint = " That is one sample: add a batch axis, as in x[None] or [x]."
        elif found[-1:] == (1,) and shape_fits(found[:-1], (None, *shape)):
            hint = " Drop the last axis, as in x[..., 0]."
        elif len(found) == len(shape) + 1 and allowed != shape:
            hint = f" Its steps allow {_with_batch(allowed)}."
        raise UsageError(
            f"Feature {self.name!r} takes the shape {_with_batch(shape)}, but got "
            f"{format_shape(found)}.{hint}"
        )


def in_form_of(given: Any, batch: Batched, kind: FeatureType) -> Any:
    """A result of this type: ragged or a list if what was `given` is, and otherwise dense."""
    if kind.varies and isinstance(given, list | tuple):
        return batch.listed()
    return batch.to_ragged() if kind.varies and is_ragged(given) else batch.stacked()


def _in_numpy_types(values: Any) -> Any:
    if dtype_of(values) == "bool" and library(values) == "tensorflow":
        return namespace(values).canonical(values)
    return astype(values, "float32") if dtype_of(values) == "bfloat16" else values


def _with_batch(shape: Shape) -> str:
    return format_shape((None, *shape)).replace("?", "batch", 1)
