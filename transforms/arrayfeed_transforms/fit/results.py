"""Features as the user's preprocessing_fn takes and returns them."""

from collections.abc import Mapping
from dataclasses import dataclass

from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT, FeatureType
from arrayfeed_transforms.encoding import decode_batch, encode_batch
from arrayfeed_transforms.fit.tft_internals import analyzers_are_pending
from arrayfeed_transforms.function import UserFunction
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Recipe, check_dtype
from arrayfeed_transforms.tensor_batch import FITTED, TensorBatch

_RESERVED_NAMES = ("", "_index", "_split")
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


@dataclass(frozen=True)
class Result:
    batch: TensorBatch
    type: FeatureType
    feature: str | None
    """The feature whose steps give this; None if preprocessing_fn computes it."""


def apply_function(
    recipe: Recipe, function: UserFunction, given: dict[str, Result]
) -> dict[str, Result]:
    plain = {name: decode_batch(r.batch, r.type.dtype) for name, r in given.items()}
    tensors = {name: c.to_ragged() if c.varies else c.values for name, c in plain.items()}
    returned = function(dict(tensors))
    if not isinstance(returned, Mapping) or not returned:
        raise UsageError(
            f"{function} must return a dict of the features to store, not {returned!r:.80}."
        )
    if any(op.type in _PYTHON_OPS for op in tf.compat.v1.get_default_graph().get_operations()):
        raise UsageError(
            f"{function} calls Python from the graph (py_function or numpy_function), "
            "which cannot be saved. Use TensorFlow operations."
        )
    unchanged = {id(tensor): given[name] for name, tensor in tensors.items()}
    results = {}
    for name, tensor in returned.items():
        if not isinstance(name, str) or "/" in name or name in _RESERVED_NAMES:
            raise UsageError(
                f"{function} returns a feature named {name!r}. "
                "A name is text, and records reserve /, _index and _split."
            )
        result = unchanged.get(id(tensor)) or _computed(f"{function} returns {name!r}", tensor)
        if name in recipe.features:
            computed = result.feature is None or bool(recipe.features[result.feature].steps)
            check_dtype(name, result.type, recipe.features[name].dtype, computed=computed)
        results[name] = result
    return results


def _computed(subject: str, tensor: Tensor) -> Result:
    if not isinstance(tensor, tf.Tensor | tf.RaggedTensor):
        raise UsageError(
            f"{subject} as a {type(tensor).__name__}. Return a tf.Tensor or a tf.RaggedTensor."
        )
    if not tensor.shape.rank:
        raise UsageError(
            f"{subject} with the shape {tensor.shape}, but its first axis must be the batch. "
            "Broadcast a constant to the batch, and state an unknown shape with tf.ensure_shape."
        )
    ragged = isinstance(tensor, tf.RaggedTensor)
    plain = TensorBatch.from_ragged(tensor) if ragged else TensorBatch.from_dense(tensor)
    if FITTED in plain.shape and not analyzers_are_pending():
        raise UsageError(  # Every analyzer has its result by now, so the length stays unknown.
            f"{subject} with the shape {tensor.shape}, where only the batch may be unknown. "
            "State the shape with tf.ensure_shape, or return a tf.RaggedTensor."
        )
    return Result(encode_batch(plain), FeatureType(_stored_dtype(tensor.dtype), plain.shape), None)


def _stored_dtype(dtype: Tensor) -> str:
    if dtype == tf.string:
        return TEXT
    if dtype.is_complex:
        return "complex64"
    return "float32" if dtype.is_floating else "int64"
