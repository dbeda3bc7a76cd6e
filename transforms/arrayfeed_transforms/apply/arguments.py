"""What users pass to `transform`, `inverse` and the layer, checked and brought into one form."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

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
from arrayfeed_transforms.cast import cast_tensor
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.steps.registry import suggest
from arrayfeed_transforms.tensor_batch import TensorBatch


def check_names(features: Any, known: Mapping[str, FeatureType], call: str) -> None:
    if not isinstance(features, Mapping) or not features:
        raise UsageError(
            f"`{call}` takes a dict of batches by feature name, such as "
            f"{{{next(iter(known))!r}: batch}}, but got {type(features).__name__}"
            f"{' that is empty' if isinstance(features, Mapping) else ''}."
        )
    for name in features:
        if name not in known:
            raise UsageError(
                f"`{call}` has no feature {name!r}. {suggest(name, known, 'features')}"
            )


def is_traced(values: Iterable[Any]) -> bool:
    """Whether these are tensors of a function that is being traced, as in `Dataset.map`."""
    if "tensorflow" not in sys.modules or tf.executing_eagerly():
        return False
    return any(map(tf.is_tensor, values))


def is_differentiated(values: Iterable[Any]) -> bool:
    """Whether these are tensors whose gradient a tape may be asked for."""
    return "tensorflow" in sys.modules and tape_is_recording() and any(map(tf.is_tensor, values))


def to_samples(name: str, value: Any, kind: FeatureType) -> Samples:
    """A batch with the shape of `kind`, and text or numbers as `kind` has; not yet cast."""
    if not kind.varies:
        values = _to_array(name, value, kind)
        if values.shape == (0,):
            return values.reshape(0, *(n or 0 for n in kind.shape))
        _check_shape(name, values.shape, kind)
        return values
    try:
        rows = list(value)
    except TypeError:
        raise UsageError(f"Feature {name!r} takes a list of samples, not {value!r:.80}.") from None
    samples = [_to_array(name, row, kind) for row in rows]
    for sample in samples:
        _check_shape(name, (len(samples), *sample.shape), kind)
    return samples


def _to_array(name: str, value: Any, kind: FeatureType) -> Values:
    if hasattr(value, "detach"):  # A PyTorch tensor, which may be on a GPU or carry gradients.
        value = value.detach().cpu()
    try:
        values = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    except ValueError as error:
        raise UsageError(
            f"Feature {name!r} takes samples of the shape {format_shape(kind.shape)}, "
            "but got lists of unequal lengths."
        ) from error
    if not values.size:
        return np.empty(values.shape, kind.numpy_dtype)
    if kind.is_text:
        try:
            items = [v.decode() if isinstance(v, bytes) else v for v in values.ravel().tolist()]
        except UnicodeDecodeError:
            raise _wrong_dtype(name, "bytes that are not UTF-8", kind) from None
        if all(isinstance(item, str) for item in items):
            return np.array(items, object).reshape(values.shape)
    elif values.dtype.name == "bfloat16":
        return values.astype(np.float32)
    elif values.dtype.kind in ("biufc" if kind.is_complex else "biuf"):
        return canonical(values)
    raise _wrong_dtype(name, "text" if values.dtype.kind in "SU" else values.dtype.name, kind)


def dtype_of(samples: Samples) -> str:
    """Of a list, the widest. An empty one has none."""
    if isinstance(samples, list):
        return str(np.result_type(*{sample.dtype for sample in samples})) if samples else ""
    return str(samples.dtype)


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, tf.RaggedTensor) else tf.convert_to_tensor(value)


def to_batch(name: str, value: Tensor, kind: FeatureType) -> TensorBatch:
    """A dense or ragged batch as a TensorBatch of the type `kind`."""
    is_ragged = isinstance(value, tf.RaggedTensor)
    shape = (None, *kind.shape) if value.shape.rank is None else tuple(value.shape)
    check_tensor(name, value.dtype.name, shape, kind)
    if not kind.varies:
        values = tf.ensure_shape(value.to_tensor() if is_ragged else value, [None, *kind.shape])
        return TensorBatch(cast_tensor(name, values, kind.dtype), kind.shape)
    if is_ragged:
        batch = TensorBatch.from_ragged(value)
        values, sizes = batch.values, batch.sizes
    else:
        lengths = tf.shape(tf.ensure_shape(value, [None, *kind.shape]), tf.int64)
        values, sizes = tf.reshape(value, [-1]), tf.tile(lengths[None, 1:], [lengths[0], 1])
    return TensorBatch(cast_tensor(name, values, kind.dtype), kind.shape, sizes)


def check_tensor(name: str, dtype: str, shape: Shape, kind: FeatureType) -> None:
    found = FeatureType(dtype, shape)
    if found.is_text != kind.is_text or (found.is_complex and not kind.is_complex):
        raise _wrong_dtype(name, dtype, kind)
    _check_shape(name, shape, kind)


def _check_shape(name: str, shape: Shape, kind: FeatureType) -> None:
    if shape_fits(shape, (None, *kind.shape)):
        return
    wanted = format_shape((None, *kind.shape)).replace("?", "batch", 1)
    hint = ""
    if shape_fits(shape, kind.shape):
        hint = " That is one sample: add a batch axis, as in x[None] or [x]."
    elif shape[-1:] == (1,) and shape_fits(shape[:-1], (None, *kind.shape)):
        hint = " Drop the last axis, as in x[..., 0]."
    raise UsageError(
        f"Feature {name!r} takes the shape {wanted}, but got {format_shape(shape)}.{hint}"
    )


def _wrong_dtype(name: str, found: str, kind: FeatureType) -> UsageError:
    wanted = "text" if kind.is_text else kind.dtype
    return UsageError(f"Feature {name!r} takes {wanted}, but got {found}.")
