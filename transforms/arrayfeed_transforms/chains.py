"""Features' steps, run on tensors: to build the graph, to analyze folds, and on augmented input."""

from collections.abc import Mapping
from functools import partial
from typing import cast

from arrayfeed.schema import Values
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.recipe import Link, Recipe, StepId
from arrayfeed_transforms.steps.base import Constants, Step
from arrayfeed_transforms.steps.dense import DenseStep
from arrayfeed_transforms.steps.filters import Filter
from arrayfeed_transforms.steps.operands import Operand
from arrayfeed_transforms.steps.pad import PadOrCrop
from arrayfeed_transforms.steps.parts import Complex
from arrayfeed_transforms.summaries import Summary
from arrayfeed_transforms.tensor_batch import TensorBatch

Analyzed = Mapping[StepId, Values]
"""For some steps, the result of summarizing their training values."""

Waiting = dict[StepId, tuple[type[Summary], Tensor]]
"""For some steps, the summary that they need, and of which values."""


class _UnfittedError(Exception):
    """A step asked for a summary that is not known. The `args` are its id, kind and values."""


class Chains:
    """Steps are built on demand, since `like` may point to a later feature.

    A step that needs a fit takes its `fitted` constants, or works them out from what is `known`.
    """

    def __init__(
        self,
        recipe: Recipe,
        raw: Mapping[str, TensorBatch],
        *,
        fitted: Mapping[StepId, Constants] | None = None,
        known: Analyzed | None = None,
    ) -> None:
        self._recipe, self._raw, self._fitted = recipe, raw, fitted or {}
        self._known: dict[StepId, Operand] = dict(known or {})
        self._built: dict[StepId, tuple[TensorBatch, Constants]] = {}

    def result(self, name: str) -> TensorBatch:
        return self.input((name, len(self._recipe.features[name].steps)))

    def input(self, step_id: StepId) -> TensorBatch:
        name, position = step_id
        return self._build((name, position - 1))[0] if position else self._raw[name]

    def waiting(self) -> Waiting:
        """The steps that lack their fit, and wait for no other: what the next pass is to find."""
        found: Waiting = {}
        for step_id in (one for one in self._recipe.fitted_steps if one not in self._known):
            try:
                self._build(step_id)
            except _UnfittedError as error:
                found.setdefault(error.args[0], error.args[1:])
        return found

    def _build(self, step_id: StepId) -> tuple[TensorBatch, Constants]:
        if step_id not in self._built:
            link, batch, constants = self._recipe.link(step_id), self.input(step_id), None
            if fitted := self._fitted.get(step_id):
                constants = {key: tf.constant(values) for key, values in fitted.items()}
            elif source := link.like:
                while further := self._recipe.link(source).like:  # Its samples may be absent.
                    source = further
                constants = self._build(source)[1]
            self._built[step_id] = self._run(link, batch, constants)
        return self._built[step_id]

    def _run(
        self, link: Link, batch: TensorBatch, constants: Constants | None
    ) -> tuple[TensorBatch, Constants]:
        if constants is None:
            fitted = self._without_padding(link.id, batch) if link.step.skips_padding else batch
            constants = link.step.fit(fitted, partial(self._summary, link.id))
        if self._recipe.is_joined(link.id):  # It has run.
            return batch, constants
        if later := self._recipe.joined(link.id):
            links = [*self._recipe.leading(link.id), link, *later]
            steps, shape = [member.step for member in links], later[-1].result.shape
            start = self.input(links[0].id)
            return cast(DenseStep, link.step).forward_with(start, steps, shape), constants
        return link.step.forward(batch, constants), constants

    def _without_padding(self, step_id: StepId, batch: TensorBatch) -> TensorBatch:
        """A step's input, with NaN for each value that was made from padding alone.

        To find those, the steps run on a tracer that is NaN for every true value. Padding adds
        zeros to it, and any result that a true value enters is NaN again.
        """
        nan, tracer = tf.constant(np.nan, tf.float64), None
        for link in self._recipe.chain(step_id[0])[: step_id[1]]:
            step = link.step
            if step.units == "none":  # Ids are not measurements, and may have other axes.
                tracer = None
            elif not tracer and isinstance(step, PadOrCrop) and step.may_pad(link.given.shape):
                given = self.input(link.id)
                tracer = given.with_values(tf.fill(tf.shape(given.values), nan))
            if tracer and not _keeps_places(step):
                tracer = step.forward(tracer, {})
        if not tracer:
            return batch
        return batch.with_values(tf.where(tf.math.is_nan(tracer.values), batch.real(), nan))

    def _summary(self, step_id: StepId, kind: type[Summary], values: Tensor) -> Operand:
        if step_id not in self._known:
            raise _UnfittedError(step_id, kind, values)
        return self._known[step_id]


def _keeps_places(step: Step) -> bool:
    """Whether each of its results stands for the input value in the same place."""
    moves = step.only_moves or isinstance(step, Complex)
    return isinstance(step, Filter) or (step.is_pointwise and not moves)
