"""The preprocessing_fn that tf.Transform fits and exports: the steps, then the user's function."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from arrayfeed.encoding import encoding_of
from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT, FeatureType
from arrayfeed_transforms.chains import Analyzed, Chains
from arrayfeed_transforms.fit import signature
from arrayfeed_transforms.fit.analyzers import analyze
from arrayfeed_transforms.fit.tft_internals import analyzers_are_pending, carry_range
from arrayfeed_transforms.function import UserFunction
from arrayfeed_transforms.layout import LAYOUT_NODE, GraphLayout, Output, Port, StepNodes
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Link, Recipe, check_dtype
from arrayfeed_transforms.steps.base import Constants, Refusal
from arrayfeed_transforms.steps.operands import Operand, as_constant, is_array
from arrayfeed_transforms.tensor_batch import (
    FITTED,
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


class _Trace(Chains):
    """One tracing."""

    def __init__(self, recipe: Recipe, known: Analyzed, inputs: dict[str, Tensor]) -> None:
        self._inputs = inputs
        raw = {name: _marked(self._entered(recipe, name)) for name in recipe.graph_features}
        super().__init__(recipe, raw, known=known)
        self._kept: list[Tensor] = []
        self._steps: list[StepNodes] = []

    def outputs(self) -> dict[str, Tensor]:
        while waiting := self.waiting():
            self._known |= analyze(waiting)
        results = {}
        if self._recipe.function or not analyzers_are_pending():
            results = {name: self._result(name) for name in self._raw}
        if self._recipe.function:
            results = _apply_function(self._recipe, self._recipe.function, results)
        if analyzers_are_pending():  # Until the last has run, nothing else of a tracing is used.
            return {"unfitted": tf.zeros([1])}
        results = {name: self._finished(result) for name, result in results.items()}
        layout = GraphLayout(
            features={name: self._recipe.features[name] for name in self._raw},
            inputs={name: _port(batch) for name, batch in self._raw.items()},
            outputs={name: self._describe(result) for name, result in results.items()},
            steps=tuple(sorted(self._steps, key=lambda nodes: nodes.place)),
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
                results[name] = Result(self._entered(self._recipe, name), feature.raw, name)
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

    def _entered(self, recipe: Recipe, name: str) -> TensorBatch:
        kind = recipe.features[name].raw
        return signature.enter(name, kind, recipe.input_encoding(name), self._inputs)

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
        batch = self.result(name)
        shape = batch.shape[:-1] if batch.is_complex else batch.shape
        return Result(batch, FeatureType(self._recipe.result(name).dtype, shape), name)

    def _is_raw(self, result: Result) -> bool:
        return result.feature is not None and not self._recipe.features[result.feature].steps

    def _finished(self, result: Result) -> Result:
        if self._is_raw(result):
            return result
        return replace(result, batch=_marked(narrow(result.batch)))

    def _describe(self, result: Result) -> Output:
        port = None if self._is_raw(result) else _port(result.batch)
        return Output(type=result.type, feature=result.feature, port=port)

    def _run(
        self, link: Link, batch: TensorBatch, constants: Constants | None
    ) -> tuple[TensorBatch, Constants]:
        step_id = link.id
        # A scope of its own gives an analyzer the same name in every tracing, as is required.
        with tf.name_scope(f"feature{list(self._raw).index(step_id[0])}_step{step_id[1]}"):
            result, constants = super()._run(link, batch, constants)
            refusal = link.step.refuse(batch, result)
            kept = {} if link.step.per_sample else constants
            nodes = StepNodes(
                place=step_id,
                constants={key: self._keep(tensor) for key, tensor in kept.items()},
                refusal=None if refusal is None else self._keep_first(refusal, batch, result),
            )
        self._steps.append(nodes)
        return result, constants

    def _keep_first(
        self, refusal: Refusal, batch: TensorBatch, result: TensorBatch
    ) -> tuple[str, str]:
        """An assertion would fail on the zeros that TFTransformOutput feeds for absent features."""
        owner = min(batch, result, key=lambda side: len(side.shape))  # The mask is shaped like it.
        first = tf.where(refusal.mask)[:1]
        row = first[:, 0]
        if owner.varies and not refusal.by_sample:
            row = tf.searchsorted(tf.cumsum(owner.counts()), row, "right", tf.int64)
        return self._keep(row), self._keep(tf.gather_nd(refusal.values, first))

    def _keep(self, values: Operand) -> str:
        values = as_constant(values)
        self._kept.append((tf.constant if is_array(values) else tf.identity)(values, name="kept"))
        return str(self._kept[-1].name)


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
