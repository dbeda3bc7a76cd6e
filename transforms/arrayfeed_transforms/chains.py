"""Features' steps, run on tensors: to build the graph, and for input that it cannot take."""

from collections.abc import Mapping

from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Link, Recipe, StepId
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.summaries import Summary
from arrayfeed_transforms.tensor_batch import TensorBatch


class Chains:
    """Steps are built on demand, since `like` may point to a later feature.

    `fitted` has the constants, as arrays, of every step that is reached and needs a fit.
    """

    def __init__(
        self, recipe: Recipe, raw: Mapping[str, TensorBatch], fitted: Mapping[StepId, Constants]
    ) -> None:
        self._recipe, self._raw, self._fitted = recipe, raw, fitted
        self._built: dict[StepId, tuple[TensorBatch, Constants]] = {}

    def result(self, name: str) -> TensorBatch:
        return self.input((name, len(self._recipe.features[name].steps)))

    def input(self, place: StepId) -> TensorBatch:
        name, position = place
        return self._build((name, position - 1))[0] if position else self._raw[name]

    def _build(self, place: StepId) -> tuple[TensorBatch, Constants]:
        if place not in self._built:
            link, batch, constants = self._recipe.link(place), self.input(place), None
            if fitted := self._fitted.get(place):
                constants = {key: tf.constant(values) for key, values in fitted.items()}
            elif link.lender:
                constants = self._build(link.lender)[1]
            self._built[place] = self._run(link, batch, constants)
        return self._built[place]

    def _run(
        self, link: Link, batch: TensorBatch, constants: Constants | None
    ) -> tuple[TensorBatch, Constants]:
        constants = link.step.fit(batch, _unfitted) if constants is None else constants
        return link.step.forward(batch, constants), constants


def _unfitted(kind: type[Summary], values: Tensor) -> Tensor:
    raise ValueError(f"A step needs the {kind.__name__} of training values, and none was given")
