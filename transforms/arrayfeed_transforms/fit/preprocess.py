"""The preprocessing_fn that tf.Transform fits and exports: the steps, then the user's function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from arrayfeed.encoding import encoding_of
from arrayfeed.errors import UsageError
from arrayfeed.schema import FITTED, TEXT, FeatureType
from arrayfeed_transforms.arrays import tensorflow_api
from arrayfeed_transforms.chains import Analyzed, Chains
from arrayfeed_transforms.fit import signature
from arrayfeed_transforms.fit.analyzers import analyze
from arrayfeed_transforms.fit.tft_internals import analyzers_are_pending, carry_range
from arrayfeed_transforms.function import UserFunction
from arrayfeed_transforms.layout import LAYOUT_NODE, GraphLayout, Output, Port, StepNodes
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Link, Recipe, check_dtype
from arrayfeed_transforms.tensor_batch import (
    TensorBatch,
    decode_batch,
    encode_batch,
    narrow,
    wire_type,
)

_RESERVED_NAMES = ("", "_index", "_split")
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


@dataclass(frozen=True)
class Result:
    batch: TensorBatch
    type: FeatureType
    feature: str | None
    """The feature whose steps give this; None if preprocessing_fn computes it."""
    returned: Tensor | None = None
    """What preprocessing_fn gave, whose range tf.Transform may know."""


def preprocess(recipe: Recipe, known: Analyzed, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return _Trace(recipe, known, inputs).outputs()


class _Trace:
    """One tracing."""

    def __init__(self, recipe: Recipe, known: Analyzed, inputs: dict[str, Tensor]) -> None:
        self._recipe, self._inputs = recipe, inputs
        self._raw = {name: _marked(self._entered(name)) for name in recipe.graph_features}
        plain = {n: decode_batch(b, recipe.features[n].raw.dtype) for n, b in self._raw.items()}
        self._chains = Chains(recipe, plain, known=known)
        self._kept: list[Tensor] = []

    def outputs(self) -> dict[str, Tensor]:
        results = {}
        # An analyzer's input must have the same name in every tracing. The steps make other nodes
        # once their constants are known, so they get a scope apart from all analyzers.
        while waiting := _in_steps_scope(self._chains.waiting):
            self._chains.known |= analyze(waiting)
        if self._recipe.function or not analyzers_are_pending():
            results = _in_steps_scope(lambda: {name: self._result(name) for name in self._raw})
        if self._recipe.function:
            results = _apply_function(self._recipe, self._recipe.function, results)
        if analyzers_are_pending():  # Until the last has run, nothing else of a tracing is used.
            return {"unfitted": tf.zeros([1])}
        results = {name: self._finished(result) for name, result in results.items()}
        layout = GraphLayout(
            features={name: self._recipe.features[name] for name in self._raw},
            inputs={name: _port(batch) for name, batch in self._raw.items()},
            outputs={name: self._describe(result) for name, result in results.items()},
            steps=tuple(self._nodes(link) for n in self._raw for link in self._recipe.chain(n)),
        )
        self._kept.append(tf.constant(layout.model_dump_json(), name=LAYOUT_NODE))
        return self._parsed_outputs(results)

    def _parsed_outputs(self, results: dict[str, Result]) -> dict[str, Tensor]:
        """These results and the features without steps, as their records would be parsed."""
        outputs: dict[str, Tensor] = {}
        for name, feature in self._recipe.features.items():
            if self._is_unchanged(name):
                outputs |= signature.passed_on(name, feature.raw, self._inputs)
                continue
            if name not in self._raw:
                results[name] = Result(self._entered(name), feature.raw, name)
            encoding = self._recipe.input_encoding(name)
            entered = self._raw.get(name) or results[name].batch
            self._kept += signature.checks(name, feature.raw, encoding, self._inputs, entered)
        # tf.Transform drops every node that no output depends on.
        with tf.control_dependencies([tf.group(self._kept)]):
            for name, result in results.items():
                outputs |= self._stored(name, result)
        return outputs

    def _is_unchanged(self, name: str) -> bool:
        feature = self._recipe.features[name]
        keeps_form = self._recipe.input_encoding(name) == encoding_of(feature.raw)
        return name not in self._raw and feature.dtype in (None, feature.raw.dtype) and keeps_form

    def _entered(self, name: str) -> TensorBatch:
        kind = self._recipe.features[name].raw
        return signature.enter(name, kind, self._recipe.input_encoding(name), self._inputs)

    def _stored(self, name: str, result: Result) -> dict[str, Tensor]:
        """With its `dtype`, and in the form that a record holds it in."""
        feature, given = self._recipe.features.get(name), result.type.dtype
        kind = replace(result.type, dtype=(feature and feature.dtype) or given)
        batch = result.batch
        if kind.dtype != given or batch.values.dtype != wire_type(kind).dtype:
            sources = [result.feature] if result.feature else list(self._raw)
            unchecked = signature.has_stand_in(sources, self._inputs)
            batch = signature.with_dtype(name, batch, given, kind.dtype, unchecked)
        outputs = signature.leave(name, batch, kind)
        carry_range(result.returned, outputs.get(name))
        return outputs

    def _result(self, name: str) -> Result:
        plain = self._chains.result(name)
        kind = FeatureType(self._recipe.result(name).dtype, plain.shape)
        return Result(encode_batch(plain), kind, name)

    def _is_raw(self, result: Result) -> bool:
        return result.feature is not None and not self._recipe.features[result.feature].steps

    def _finished(self, result: Result) -> Result:
        if self._is_raw(result):
            return result
        return replace(result, batch=_marked(narrow(result.batch)))

    def _describe(self, result: Result) -> Output:
        port = None if self._is_raw(result) else _port(result.batch)
        return Output(type=result.type, feature=result.feature, port=port)

    def _nodes(self, link: Link) -> StepNodes:
        """A refusal is no assertion, which would fail on TFTransformOutput's stand-ins."""
        constants = self._chains.constants(link.id) if link.keeps_constants else {}
        refused = self._chains.refused.get(link.id)
        return StepNodes(
            place=link.id,
            constants={key: self._keep(values) for key, values in constants.items()},
            refusal=refused and (self._keep(refused[0]), self._keep(refused[1])),
        )

    def _keep(self, values: Any) -> str:
        self._kept.append(tf.identity(tensorflow_api.asarray(values), name="kept"))
        return str(self._kept[-1].name)


def _in_steps_scope(build: Callable[[], Any]) -> Any:
    with tf.name_scope("steps"):
        return build()


def _marked(batch: TensorBatch) -> TensorBatch:
    """With nodes of its own, at which a reader can feed or fetch it."""
    sizes = tf.identity(batch.sizes, name="arrayfeed_sizes") if batch.varies else None
    return replace(batch, values=tf.identity(batch.values, name="arrayfeed_values"), sizes=sizes)


def _port(batch: TensorBatch) -> Port:
    return Port(values=batch.values.name, sizes=None if batch.sizes is None else batch.sizes.name)


def _call(function: UserFunction, inputs: dict[str, Tensor]) -> object:
    with tf.init_scope():  # The file's constants must outlive the trace that first needs them.
        loaded = function.load()
    features = ", ".join(inputs)
    try:
        return loaded(inputs)
    except Exception as error:
        hint = f" Its inputs are {features}." if isinstance(error, KeyError) else ""
        raise UsageError(function.failure(error) + hint) from error


def _apply_function(
    recipe: Recipe, function: UserFunction, given: dict[str, Result]
) -> dict[str, Result]:
    plain = {name: decode_batch(r.batch, r.type.dtype) for name, r in given.items()}
    tensors = {name: c.to_ragged() if c.varies else c.values for name, c in plain.items()}
    returned = _call(function, dict(tensors))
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
    kind = FeatureType(_stored_dtype(tensor.dtype), plain.shape)
    return Result(encode_batch(plain), kind, None, tensor)


def _stored_dtype(dtype: Tensor) -> str:
    if dtype == tf.string:
        return TEXT
    if dtype.is_complex:
        return "complex64"
    return "float32" if dtype.is_floating else "int64"
