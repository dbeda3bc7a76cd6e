"""Undoes features' steps, in the library that the values come in and with their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import FITTED, FeatureType, Samples, Shape
from arrayfeed_transforms.apply import arguments
from arrayfeed_transforms.apply.arguments import Argument
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.arrays.libraries import Operand, Precision, library, widened
from arrayfeed_transforms.arrays.operands import to_complex
from arrayfeed_transforms.recipe import Link, Recipe, blame
from arrayfeed_transforms.stacks import Stacks


@dataclass(frozen=True)
class Inverse:
    program: Program
    precision: Precision = "float64"

    def __call__(self, batches: Any) -> dict[str, Any]:
        given = arguments.by_feature(batches, self.program.types, "inverse")

        def undone(name: str, value: Any) -> Any:
            undo = self.of_tensor if arguments.stays_tensor(value) else self._of_samples
            return undo(name, value)

        return arguments.as_written(lambda: {name: undone(name, v) for name, v in given.items()})

    def of_tensor(self, name: str, value: Any) -> Any:
        batch, shape = self.argument(name, _rank(value)).batch(value)
        chain, kind = self._chain(name, shape), self.result_type(name, shape)
        result, _ = batch.map(
            lambda values, _: [self.undo(chain, values)],
            kind.shape,
            apart=any(link.needs_whole_samples for link in chain),
        )
        return arguments.in_form_of(value, result, kind)

    def _of_samples(self, name: str, value: Any) -> Samples:
        samples = self.argument(name, _rank(value)).samples(value)
        if not isinstance(samples, list):
            return np.asarray(self.undo(self._chain(name, samples.shape[1:]), samples))
        chain = self._chain(name, self.program.types[name].shape)
        return Stacks.of(samples).each(lambda v: self.undo(chain, v)).listed() if samples else []

    def undo(self, chain: Sequence[Link], values: Operand) -> Operand:
        for link in reversed(chain):
            if link.result.dtype.startswith(("float", "complex")):
                values = widened(values, self.precision)
                values = to_complex(values) if link.result.is_complex else values
            with blame(link.id, link.step), np.errstate(over="ignore"):
                constants = self.program.constants.get(link.id, {})
                values = link.step.inverse(values, constants, link.given)
        return values

    def argument(self, name: str, rank: int | None) -> Argument:
        """For a batch of this rank. A model gives a scalar as `[batch, 1]`, and it keeps that
        shape, lest a loss broadcast it."""
        kind = self.program.types[name]
        if not kind.shape and rank == 2:
            return Argument(name, replace(kind, shape=(1,)), (1,))
        free = self._free(name).result(self._feature(name)).shape
        pairs = zip(free, kind.shape, strict=True)
        return Argument(name, kind, tuple(fitted if n == FITTED else n for n, fitted in pairs))

    def result_type(self, name: str, shape: Shape | None = None) -> FeatureType:
        """For transformed samples of this shape. Raises UsageError if there is no inverse."""
        shape = self.program.types[name].shape if shape is None else shape
        if (name, shape) not in self._result_types:
            self._result_types[name, shape] = self._probe(name, shape)
        return self._result_types[name, shape]

    @cached_property
    def _result_types(self) -> dict[tuple[str, Shape], FeatureType]:
        return {}

    def _probe(self, name: str, shape: Shape) -> FeatureType:
        chain, kind = self._chain(name, shape), self.program.types[name]
        # Two batches without samples show the type, and which lengths follow from unknown ones.
        first, second = (
            FeatureType.of(self.undo(chain, _nothing(replace(kind, shape=shape), unknown)))
            for unknown in (1, 2**10)
        )
        pairs = zip(first.shape[1:], second.shape[1:], strict=True)
        return FeatureType(first.dtype, tuple(n if n == other else None for n, other in pairs))

    def _chain(self, name: str, shape: Shape) -> list[Link]:
        """For transformed samples of this shape."""
        fitted = self.program.types[name].shape
        recipe = self.program.recipe if shape == fitted or not fitted else self._free(name)
        return recipe.chain(self._feature(name))

    def _free(self, name: str) -> Recipe:
        """The steps for raw samples of any lengths on which they can still be undone."""
        if name not in self._free_recipes:
            feature, recipe = self._feature(name), self.program.recipe
            shape = recipe.free_shape(feature, check=lambda chain: self._try(name, chain))
            self._free_recipes[name] = recipe.with_shapes({feature: shape})
        return self._free_recipes[name]

    @cached_property
    def _free_recipes(self) -> dict[str, Recipe]:
        return {}

    def _try(self, name: str, chain: Sequence[Link]) -> None:
        self.undo(chain, _nothing(self.program.types[name], 1))

    def _feature(self, name: str) -> str:
        if (feature := self.program.outputs[name].feature) is None:
            raise UsageError(
                f"Feature {name!r} is computed by preprocessing_fn, which has no inverse."
            )
        return feature


def _nothing(kind: FeatureType, unknown: int) -> Operand:
    return np.zeros((0, *(unknown if n is None else n for n in kind.shape)), kind.numpy_dtype)


def _rank(value: Any) -> int | None:
    if library(value) == "tensorflow":
        return value.shape.rank  # type: ignore[no-any-return]
    return getattr(value, "ndim", None)
