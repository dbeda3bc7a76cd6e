"""From raw features to transformed ones, in any array library: the fitted steps, and `dtype`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from arrayfeed.errors import SampleError, UsageError
from arrayfeed.schema import FITTED, Batch, FeatureType, Samples, Shape
from arrayfeed_transforms.apply import arguments
from arrayfeed_transforms.apply.arguments import Argument
from arrayfeed_transforms.arrays.libraries import (
    Precision,
    astype,
    dtype_of,
    is_tracked,
    library,
    with_precision,
)
from arrayfeed_transforms.cast import cast_samples, cast_tensor
from arrayfeed_transforms.chains import Batched, Chains, refusal_in_a_graph
from arrayfeed_transforms.layout import Output
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Recipe, StepId
from arrayfeed_transforms.stacks import Stacks
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.steps.registry import suggest

DTYPE_REMEDY = "Choose a wider `dtype`, or bring the values into its range with steps."
_PIECE_VALUES = 2**17
"""NumPy takes about so many through all steps at once, which keeps them in the cache."""


class Program:
    """It runs the code that the exported graph was traced from. Threads may share it.

    `raw` has the features that it takes, and `dtypes` the type of the outputs that are cast.
    """

    def __init__(
        self,
        *,
        recipe: Recipe,
        constants: Mapping[StepId, Constants],
        raw: dict[str, FeatureType],
        outputs: dict[str, Output],
        dtypes: dict[str, str],
    ) -> None:
        self._recipe, self._constants, self._outputs = recipe, constants, outputs
        self.raw, self.dtypes = raw, dtypes

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def constants(self) -> Mapping[StepId, Constants]:
        return self._constants

    @property
    def outputs(self) -> dict[str, Output]:
        return self._outputs

    @cached_property
    def types(self) -> dict[str, FeatureType]:
        """Every feature after the steps, preprocessing_fn and `dtype`."""
        return {
            name: FeatureType(self.dtypes.get(name, output.type.dtype), output.type.shape)
            for name, output in self.outputs.items()
        }

    def is_computed(self, name: str) -> bool:
        """Whether an output is more than a raw feature with its `dtype`."""
        feature = self.outputs[name].feature
        return feature is None or bool(self.recipe.features[feature].steps)

    def from_function(self, names: Iterable[str]) -> list[str]:
        """Those that preprocessing_fn computes, which only a Graph can run."""
        return [name for name in names if self.outputs[name].feature is None]

    def sources(self, names: Iterable[str]) -> list[str]:
        """The raw features that these outputs are computed from."""
        needed: set[str] = set()
        for name in names:
            if name not in self.outputs:
                hint = suggest(name, self.outputs, "features")
                raise UsageError(f"There is no transformed feature {name!r}. {hint}")
            needed |= self._behind(self.outputs[name])
        return [name for name in self.raw if name in needed]

    def _behind(self, output: Output) -> set[str]:
        return self.recipe.sources(str(output.feature))

    def reachable(self, given: Collection[str]) -> list[str]:
        """The outputs that need no other raw features than these."""
        return [name for name in self.outputs if set(self.sources([name])) <= set(given)]

    def results_of(self, given: Collection[str]) -> list[str]:
        """What follows from these features. One that needs another does not vanish unremarked."""
        names = self.reachable(given)
        unused = set(given) - set(self.sources(names))
        for name in self.types if unused else ():
            sources = self.sources([name])
            if stranded := sorted(unused.intersection(sources)):
                absent = " and ".join(repr(source) for source in sources if source not in given)
                raise UsageError(
                    f"Transforming {stranded[0]!r} also needs {absent}. Pass them together."
                )
        if not names:
            raise UsageError(f"preprocessing_fn makes nothing of {', '.join(map(repr, given))}.")
        return names

    def argument(self, feature: str, names: Sequence[str]) -> Argument:
        """What a raw batch must be like, for computing these outputs."""
        kind = self.raw[feature]
        if feature in self.sources(self.from_function(names)):
            return Argument(feature, kind, kind.shape)
        if feature not in self._free_shapes:
            self._free_shapes[feature] = self.recipe.free_shape(feature)
        return Argument(feature, kind, self._free_shapes[feature])

    @cached_property
    def _free_shapes(self) -> dict[str, Shape]:
        return {}

    def type_for(self, name: str, shapes: Mapping[str, Shape]) -> FeatureType:
        """An output's type, if the raw samples have these shapes."""
        kind, feature = self.types[name], self.outputs[name].feature
        if feature is None:
            return kind
        lengths = zip(
            self.recipe.with_shapes(shapes).result(feature).shape, kind.shape, strict=True
        )
        return replace(kind, shape=tuple(fitted if n == FITTED else n for n, fitted in lengths))

    def _input_dtype(self, feature: str, found: str, names: Sequence[str]) -> str:
        """What a batch of the dtype `found` is cast to, for computing these outputs.

        That is the raw type, but floats stay floats where only arithmetic follows: augmentation
        makes fractions of a uint8 image.
        """
        dtype = self.raw[feature].dtype
        if "float" in found and ("int" in dtype or dtype == "bool"):
            dependents = [name for name in names if feature in self.sources([name])]
            if all(map(self._is_arithmetic, dependents)):
                return "float64"
        return dtype

    def _is_arithmetic(self, name: str) -> bool:
        output = self.outputs[name]
        return (
            output.feature is not None
            and "float" in (output.type if self.is_computed(name) else self.types[name]).dtype
            and all(link.step.units != "none" for link in self.recipe.chain(output.feature))
        )

    def transform(self, features: Any) -> dict[str, Any]:
        """All that follows from a user's batches, each in the library that it came in."""
        given = arguments.by_feature(features, self.raw, "transform")
        arguments.check_rows(given)
        names = self.results_of(given)
        tensors = [name for name, value in given.items() if arguments.stays_tensor(value)]
        if any(library(given[name]) == "tensorflow" for name in tensors):
            return arguments.as_written(lambda: self.apply_to_tensors(given, names))
        in_kind = [name for name in names if self.outputs[name].feature in tensors]
        others = [name for name in names if name not in in_kind]
        results = self.apply_to_tensors(given, in_kind) | self._transform_arrays(given, others)
        return {name: results[name] for name in names}

    def _transform_arrays(self, given: Mapping[str, Any], names: Sequence[str]) -> Batch:
        raw = {}
        for name in self.sources(names):
            if is_tracked(given[name]):
                raise UsageError(
                    f"Feature {name!r} is traced or has a gradient, which NumPy and a "
                    "preprocessing_fn cannot carry. Pass its plain values."
                )
            raw[name] = self._raw_samples(name, given[name], names)
        computed = self.from_function(names)
        results = self.apply_steps(raw, [name for name in names if name not in computed])
        return {
            name: samples if isinstance(samples, list) else np.require(samples, requirements="W")
            for name, samples in (results | self.apply(raw, computed)).items()
        }

    def _raw_samples(self, feature: str, value: Any, names: Sequence[str]) -> Samples:
        samples = self.argument(feature, names).samples(value)
        parts = samples if isinstance(samples, list) else [samples]
        found = str(np.result_type(*{part.dtype for part in parts})) if parts else ""
        dtype = self._input_dtype(feature, found, names)
        return cast_samples(feature, samples, dtype, "Pass raw values.")

    def apply(self, raw: Batch, names: Sequence[str] | None = None) -> Batch:
        """These features, or all that follow from the given ones, from samples of the raw types.

        Raises SampleError for an unknown label, an id outside `one_hot`, or a lossy `dtype`.
        """
        return self.apply_steps(raw, self.reachable(raw) if names is None else names)

    def apply_steps(self, raw: Batch, names: Sequence[str]) -> Batch:
        """In NumPy, and so also on samples of other lengths than the graph takes."""
        results = {}
        for name in names:
            samples = raw[str(self.outputs[name].feature)]
            if self.is_computed(name):
                samples = self._in_pieces(name, {n: raw[n] for n in self.sources([name])})
            results[name] = cast_samples(name, samples, self.types[name].dtype, DTYPE_REMEDY)
        return results

    def _in_pieces(self, name: str, raw: Batch) -> Samples:
        feature, dtype = str(self.outputs[name].feature), self.outputs[name].type.dtype
        shapes = {n: part.shape[1:] for n, part in raw.items() if not isinstance(part, list)}
        recipe, kind, samples = (
            self.recipe.with_shapes(shapes),
            self.type_for(name, shapes),
            raw[feature],
        )
        count = len(samples)
        result: Any = [None] * count
        if not kind.varies:
            result = np.empty(
                (count, *(n or 0 for n in kind.shape)), replace(kind, dtype=dtype).numpy_dtype
            )
        size = sum(sample.size for sample in samples) if isinstance(samples, list) else samples.size
        rows = max(1, _PIECE_VALUES * count // max(1, size))
        for start in range(0, count, rows):
            piece = {n: Stacks.of(part[start : start + rows]) for n, part in raw.items()}
            try:
                with np.errstate(all="ignore"):
                    batch = Chains(recipe, piece, fitted=self.constants).result(feature)
                    batch = batch.each(partial(astype, dtype=dtype))
            except SampleError as error:
                raise SampleError(error.feature, start + error.row, error.problem) from None
            result[start : start + rows] = batch.listed() if kind.varies else batch.stacked()
        return result  # type: ignore[no-any-return]

    def apply_to_tensors(
        self, inputs: Mapping[str, Any], names: Sequence[str], precision: Precision = "float64"
    ) -> dict[str, Any]:
        """`apply` on a user's tensors, with gradients, also while a function is being traced."""
        given = {name: inputs[name] for name in self.sources(names)}
        in_tensorflow = any(library(value) == "tensorflow" for value in given.values())
        arguments.check_rows(given)
        raw, shapes = {}, {}
        for name, value in given.items():
            if in_tensorflow and library(value) != "tensorflow":
                value = tf.convert_to_tensor(value)
            elif library(value) == "numpy" and not arguments.stays_tensor(value):
                value = self._raw_samples(name, value, names)
            batch, shapes[name] = self.argument(name, names).batch(value)
            raw[name] = batch.each(partial(self._cast_input, name, names, precision))
        results = {}
        for name, batch in self.apply_batches(raw, names, shapes, precision).items():
            kind, feature = self.type_for(name, shapes), self.outputs[name].feature
            if feature is None:  # Steps keep a dense batch dense. A function makes no such promise.
                results[name] = batch.to_ragged() if kind.varies else batch.values
            else:
                results[name] = arguments.in_form_of(given[feature], batch, kind)
        return results

    def _cast_input(
        self, feature: str, names: Sequence[str], precision: Precision, values: Any
    ) -> Any:
        dtype = self._input_dtype(feature, dtype_of(values), names)
        return cast_tensor(feature, values, with_precision(dtype, precision))

    def apply_batches(
        self,
        raw: Mapping[str, Batched],
        names: Sequence[str],
        shapes: Mapping[str, Shape] | None = None,
        precision: Precision = "float64",
    ) -> dict[str, Batched]:
        """`apply` on batches of tensors. `shapes` are their samples', if not the raw ones."""
        recipe = self.recipe.with_shapes(shapes or {})
        chains = Chains(recipe, raw, fitted=self.constants, precision=precision)
        results = self._run_function(raw, self.from_function(names))
        for name in names:
            output = self.outputs[name]
            batch = results[name] if output.feature is None else chains.result(output.feature)
            if self.is_computed(name):
                batch = batch.each(partial(astype, dtype=output.type.dtype))
            dtype = with_precision(self.types[name].dtype, precision)
            results[name] = batch.each(partial(cast_tensor, name, dtype=dtype))
        refused = {step_id: value for step_id, (_, value) in chains.refused.items()}
        return unless_refused({name: results[name] for name in names}, refused)

    def _run_function(self, raw: Mapping[str, Batched], names: Sequence[str]) -> dict[str, Batched]:
        return {}


def unless_refused(
    batches: dict[str, Batched], refused: Mapping[StepId, Tensor]
) -> dict[str, Batched]:
    """TensorFlow fails to compute them if a step has any refused value."""
    if not refused:
        return batches
    checks = [
        tf.debugging.Assert(tf.size(values) == 0, [f"{refusal_in_a_graph(step_id)}:", values])
        for step_id, values in refused.items()
    ]
    with tf.control_dependencies(checks):
        return {name: batch.each(tf.identity) for name, batch in batches.items()}
