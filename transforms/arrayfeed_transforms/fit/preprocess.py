"""The preprocessing_fn that tf.Transform fits and exports: the steps, then the user's function."""

from dataclasses import replace

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.encoding import make_batch, narrow, varying_keys
from arrayfeed_transforms.fit.analyzers import analyze
from arrayfeed_transforms.fit.results import Result, apply_function
from arrayfeed_transforms.layout import LAYOUT_NODE, GraphLayout, Output, Port, StepNodes
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Recipe, StepId
from arrayfeed_transforms.steps.base import Constants, Refusal
from arrayfeed_transforms.tensor_batch import TensorBatch


def preprocess(recipe: Recipe, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return _Trace(recipe, inputs).outputs()


class _Trace:
    """One tracing. Steps are built on demand, since `like` may point to a later feature."""

    def __init__(self, recipe: Recipe, inputs: dict[str, Tensor]) -> None:
        self._recipe = recipe
        self._kept: list[Tensor] = []
        self._steps: list[StepNodes] = []
        self._built: dict[StepId, tuple[TensorBatch, Constants]] = {}
        self._raw = {name: self._enter(name, inputs) for name in recipe.graph_features}

    def outputs(self) -> dict[str, Tensor]:
        results = {name: self._result(name) for name in self._raw}
        if self._recipe.function:
            results = apply_function(self._recipe, self._recipe.function, results)
        batches = {name: _marked(narrow(result.batch)) for name, result in results.items()}
        layout = GraphLayout(
            features={name: self._recipe.features[name] for name in self._raw},
            inputs={name: _port(batch) for name, batch in self._raw.items()},
            outputs={name: self._describe(results[name], batches[name]) for name in results},
            steps=tuple(sorted(self._steps, key=lambda nodes: nodes.place)),
        )
        self._kept.append(tf.constant(layout.model_dump_json(), name=LAYOUT_NODE))
        # tf.Transform drops every node that no output depends on.
        with tf.control_dependencies(self._kept):
            return {
                key: tensor
                for name, batch in batches.items()
                for key, tensor in _leave(name, batch).items()
            }

    def _enter(self, name: str, inputs: dict[str, Tensor]) -> TensorBatch:
        kind = self._recipe.features[name].raw
        if not kind.varies:
            return _marked(make_batch(inputs[name], None, kind))
        values, sizes = (inputs[key] for key in varying_keys(name))
        # For a feature that it was not given, TFTransformOutput feeds shapes of zeros but values.
        given = tf.cast(tf.reduce_any(sizes > 0), tf.int64) * tf.size(values.flat_values, tf.int64)
        return _marked(make_batch(values.flat_values[:given], sizes, kind))

    def _result(self, name: str) -> Result:
        batch = self._input((name, len(self._recipe.features[name].steps)))
        shape = batch.shape[:-1] if batch.is_complex else batch.shape
        return Result(batch, FeatureType(self._recipe.result(name).dtype, shape), name)

    def _describe(self, result: Result, batch: TensorBatch) -> Output:
        is_raw = result.feature is not None and not self._recipe.features[result.feature].steps
        port = None if is_raw else _port(batch)
        return Output(type=result.type, feature=result.feature, port=port)

    def _input(self, place: StepId) -> TensorBatch:
        name, position = place
        return self._build((name, position - 1))[0] if position else self._raw[name]

    def _build(self, place: StepId) -> tuple[TensorBatch, Constants]:
        if place in self._built:
            return self._built[place]
        link, batch = self._recipe.link(place), self._input(place)
        borrowed = self._build(link.lender)[1] if link.lender else None
        # A scope of its own gives an analyzer the same name in every tracing, as is required.
        with tf.name_scope(f"feature{list(self._raw).index(place[0])}_step{place[1]}"):
            constants = link.step.fit(batch, analyze) if borrowed is None else borrowed
            result = link.step.forward(batch, constants)
            refusal = link.step.refuse(batch, result)
            kept = {} if link.step.per_sample else constants
            nodes = StepNodes(
                place=place,
                constants={key: self._keep(tensor) for key, tensor in kept.items()},
                refusal=None if refusal is None else self._keep_first(refusal, batch, result),
            )
        self._steps.append(nodes)
        self._built[place] = result, constants
        return result, constants

    def _keep_first(
        self, refusal: Refusal, batch: TensorBatch, result: TensorBatch
    ) -> tuple[str, str]:
        """Not an assertion: TFTransformOutput feeds zeros for the features it was not given."""
        owner = min(batch, result, key=lambda side: len(side.shape))  # The mask is shaped like it.
        first = tf.where(refusal.mask)[:1]
        row = first[:, 0]
        if owner.varies:
            row = tf.searchsorted(tf.cumsum(owner.counts()), row, "right", tf.int64)
        return self._keep(row), self._keep(tf.gather_nd(refusal.values, first))

    def _keep(self, tensor: Tensor) -> str:
        self._kept.append(tf.identity(tensor, name="kept"))
        return str(self._kept[-1].name)


def _marked(batch: TensorBatch) -> TensorBatch:
    """With nodes of its own, at which a reader can feed or fetch it."""
    sizes = tf.identity(batch.sizes, name="arrayfeed_sizes") if batch.varies else None
    return replace(batch, values=tf.identity(batch.values, name="arrayfeed_values"), sizes=sizes)


def _port(batch: TensorBatch) -> Port:
    return Port(values=batch.values.name, sizes=None if batch.sizes is None else batch.sizes.name)


def _leave(name: str, batch: TensorBatch) -> dict[str, Tensor]:
    if not batch.varies:
        return {name: tf.identity(batch.values)}
    values = tf.RaggedTensor.from_row_lengths(batch.values, batch.counts(), validate=False)
    sizes = tf.ensure_shape(batch.sizes, [None, len(batch.shape)])
    return dict(zip(varying_keys(name), (values, sizes), strict=True))
