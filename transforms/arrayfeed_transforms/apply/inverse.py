"""Undoes features' steps in float64: on arrays with NumPy alone, and on tensors with gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType, Samples, Values
from arrayfeed_transforms.apply import arguments
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Link, Recipe, StepId, blame
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.steps.dense import map_samples
from arrayfeed_transforms.steps.operands import Operand, is_array, widened
from arrayfeed_transforms.tensor_batch import TensorBatch


@dataclass(frozen=True)
class Inverse:
    recipe: Recipe
    constants: Mapping[StepId, Constants]
    types: Mapping[str, FeatureType]
    """The transformed features."""
    features: Mapping[str, str | None]
    """For each, the raw feature whose steps give it, or None if preprocessing_fn computes it."""

    @classmethod
    def of(cls, program: Program) -> Self:
        features = {name: output.feature for name, output in program.outputs.items()}
        constants = program.saved.constants if program.folder else {}
        return cls(program.recipe, constants, program.types, features)

    @classmethod
    def from_report(
        cls,
        recipe: Recipe,
        fitted: Mapping[str, Sequence[Mapping[str, Any]]],
        types: Mapping[str, FeatureType],
    ) -> Self:
        """From `Graph.fitted`, as a dataset's statistics keep it. It needs no TensorFlow."""
        constants: dict[StepId, Constants] = {}
        for name in types:
            entries = list(fitted.get(name, ()))
            for link in recipe.chain(name):
                is_listed = entries and entries[0]["step"] == link.step.name
                entry = entries.pop(0) if is_listed and not link.step.per_sample else {}
                constants[link.id] = {key: _constant(link, key, entry[key]) for key in entry}
        return cls(recipe, constants, types, {name: name for name in types})

    def __call__(self, batches: Mapping[str, Any]) -> dict[str, Any]:
        """Gives arrays, or tensors where a function is traced or a gradient recorded."""
        arguments.check_names(batches, self.types, "inverse")
        if arguments.is_traced(batches.values()) or arguments.is_differentiated(batches.values()):
            as_written = tf.autograph.experimental.do_not_convert
            return dict(as_written(lambda: {n: self.of_tensor(n, v) for n, v in batches.items()})())
        return {name: self._of_samples(name, value) for name, value in batches.items()}

    def of_tensor(self, name: str, value: Any) -> Tensor:
        value, chain = arguments.as_tensor(value), self._chain(name)
        if value.shape.rank is None:
            value = tf.ensure_shape(value, [None, *self.types[name].shape])
        self.check(name, value.dtype.name, tuple(value.shape))
        if not isinstance(value, tf.RaggedTensor):
            return self.undo(chain, value)
        if not all(link.step.is_pointwise for link in chain):
            return self._of_each_sample(name, TensorBatch.from_ragged(value))
        lengths = value.nested_row_lengths()
        return tf.RaggedTensor.from_tensor(self.undo(chain, value.to_tensor()), lengths)

    def _of_each_sample(self, name: str, batch: TensorBatch) -> Tensor:
        kind, chain = self.result_type(name), self._chain(name)
        batch = replace(batch, shape=self.types[name].shape)
        values, sizes = map_samples(
            batch, lambda run: self.undo(chain, run), tf.as_dtype(kind.dtype)
        )
        sizes = tf.reshape(sizes, [-1, len(kind.shape)])
        return TensorBatch(values, (None, *kind.shape[1:]), sizes).to_ragged()

    def check(self, name: str, dtype: str, shape: tuple[int | None, ...]) -> None:
        arguments.check_tensor(name, dtype, shape, self._given_type(name, shape))

    def result_type(self, name: str, shape: tuple[int | None, ...] = ()) -> FeatureType:
        """For a batch of this shape. Raises UsageError if the feature has no inverse."""
        kind, chain = self._given_type(name, shape), self._chain(name)
        nothing = np.zeros((0, *(n or 0 for n in kind.shape)), kind.numpy_dtype)
        raw = self.recipe.features[str(self.features[name])].raw
        dtype = FeatureType.of(self.undo(chain, nothing)).dtype
        return FeatureType(dtype, raw.shape if kind == self.types[name] else kind.shape)

    def undo(self, chain: Sequence[Link], values: Operand) -> Operand:
        for link in reversed(chain):
            if link.result.dtype.startswith(("float", "complex")):
                values = widened(values, link.result.is_complex)
            with blame(link.id, link.step), np.errstate(over="ignore"):
                values = link.step.inverse(values, self.constants[link.id], link.given)
            values = np.asarray(values) if is_array(values) else values
        return values

    def _of_samples(self, name: str, value: Any) -> Samples:
        kind, chain = self._given_type(name, getattr(value, "shape", ())), self._chain(name)
        samples = arguments.to_samples(name, value, kind)
        if isinstance(samples, list):
            return [self.undo(chain, sample[None])[0, ...] for sample in samples]
        values: Values = self.undo(chain, samples)
        return values

    def _given_type(self, name: str, shape: Sequence[int | None]) -> FeatureType:
        """A model gives a scalar as `[batch, 1]`. It keeps that shape, lest a loss broadcast it."""
        kind = self.types[name]
        is_column = not kind.shape and len(shape) == 2 and shape[1] == 1
        return FeatureType(kind.dtype, (1,)) if is_column else kind

    def _chain(self, name: str) -> list[Link]:
        if (feature := self.features[name]) is None:
            raise UsageError(
                f"Feature {name!r} is computed by preprocessing_fn, which has no inverse."
            )
        return self.recipe.chain(feature)


def _constant(link: Link, key: str, value: Any) -> Values:
    """JSON has no types. Labels have that of the step's input, in which floats are float64."""
    is_exact = link.id[1] == 0 or not link.given.dtype.startswith("float")
    return np.array(value, link.given.numpy_dtype if key == "values" and is_exact else None)
