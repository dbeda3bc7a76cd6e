"""Features' steps, run on batches of any library: to fit them, in the graph, and without it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, TypeAlias

from arrayfeed.errors import SampleError
from arrayfeed.schema import FITTED, Values
from arrayfeed_transforms.arrays.libraries import (
    Operand,
    Precision,
    checked,
    constant,
    length_of,
    library,
    namespace,
    widened,
)
from arrayfeed_transforms.arrays.operands import move_axes, reshape, where
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.recipe import Link, Recipe, StepId
from arrayfeed_transforms.steps.base import Constants, FittedStep, Refusal, Step
from arrayfeed_transforms.steps.filters import Filter
from arrayfeed_transforms.steps.labels import Classifier, show_label
from arrayfeed_transforms.steps.parts import Complex
from arrayfeed_transforms.steps.scaling import Scaler
from arrayfeed_transforms.summaries import Moments, Summarizer

Batched: TypeAlias = Any
"""A TensorBatch, or Stacks. The steps reach its samples through `map`, `collect` and `each`."""

Analyzed: TypeAlias = Mapping[StepId, Any]
"""For some steps, the result of summarizing their training values, or the next Summarizer."""

Waiting: TypeAlias = dict[StepId, tuple[Summarizer, Operand]]
"""For some steps, the summary that they need, and of which values."""


class _UnfittedError(Exception):
    """A step asked for a summary that is not known. The `args` are its id, kind and values."""


class Chains:
    """Steps are run on demand, since `like` may point to a later feature.

    They have `fitted` constants, or work them out from what is `known`. Only with the former is it
    an error if a step refuses a sample: until then, no one could say which file it came from.
    """

    def __init__(
        self,
        recipe: Recipe,
        raw: Mapping[str, Batched],
        *,
        fitted: Mapping[StepId, Constants] | None = None,
        known: Analyzed | None = None,
        precision: Precision = "float64",
    ) -> None:
        self._recipe, self._fitted, self._precision = recipe, fitted, precision
        self.known = dict(known or {})
        self._inputs = {(name, 0): batch for name, batch in raw.items()}
        self._constants: dict[StepId, Constants] = {}
        self.refused: dict[StepId, tuple[Tensor, Tensor]] = {}
        """In TensorFlow, two vectors of length 0 or 1: a step's first refused row and value."""

    def result(self, name: str) -> Batched:
        return self.input((name, len(self._recipe.features[name].steps)))

    def input(self, step_id: StepId) -> Batched:
        if step_id not in self._inputs:
            links = self._recipe.segment_before(step_id)
            self._inputs[step_id] = self._run(links, self.input(links[0].id))
        return self._inputs[step_id]

    def constants(self, step_id: StepId) -> Constants:
        if step_id not in self._constants:
            self._constants[step_id] = self._find_constants(self._recipe.link(step_id))
        return self._constants[step_id]

    def waiting(self) -> Waiting:
        """The steps that lack their fit, and wait for no other: what the next pass is to find."""
        found: Waiting = {}
        for step_id in self._recipe.fitted_steps:
            try:
                self.constants(step_id)
            except _UnfittedError as error:
                found.setdefault(error.args[0], error.args[1:])
        return found

    def _find_constants(self, link: Link) -> Constants:
        step = link.step
        if self._fitted and (fitted := self._fitted.get(link.id)):
            return fitted
        if link.like:
            return self.constants(link.like)
        if isinstance(step, Scaler) and link.per_sample:
            measured, _ = self._true_input(link).map(
                lambda values, _: [step.of_samples(self._operand(step, values), link.given)],
                (FITTED, len(step.keys)),
                apart=True,
            )
            both = measured.stacked()
            return {key: both[..., place] for place, key in enumerate(step.keys)}
        if isinstance(step, FittedStep) and step.keeps_constants:
            return step.fit(_LinkTraining(self, link), link.given)
        return {}

    def _operand(self, step: Step, values: Operand) -> Operand:
        keeps_type = step.only_moves or step.units == "none"
        return values if keeps_type else widened(values, self._precision)

    def _run(self, links: Sequence[Link], batch: Batched) -> Batched:
        """All these steps on one stack of samples, and then on the next."""
        all_constants = [self.constants(link.id) for link in links]
        refusing: dict[StepId, None] = {}

        def steps(values: Operand, rows: Operand | None) -> list[Operand]:
            firsts: list[Tensor] = []
            for link, constants in zip(links, all_constants, strict=True):
                values, step = self._operand(link.step, values), link.step
                if link.per_sample and rows is not None:
                    constants = {key: _of_rows(found, rows) for key, found in constants.items()}
                refusal = step.refuse(values, constants, link.given)
                if refusal and library(values) == "tensorflow":
                    firsts += _first_refused(refusal, values, rows)
                    refusing[link.id] = None
                elif refusal and self._fitted is not None:
                    _check(refusal, values, partial(_refused, link, constants, rows))
                values = step.forward(values, constants, link.given)
            return [values, *firsts]

        apart = any(link.needs_whole_samples for link in links)
        result, firsts = batch.map(steps, links[-1].result.shape, apart=apart)
        for step_id, rows, shown in zip(refusing, firsts[::2], firsts[1::2], strict=True):
            first = tf.argsort(rows)[:1]
            self.refused[step_id] = tf.gather(rows, first), tf.gather(shown, first)
        return result

    def _true_input(self, link: Link) -> Batched:
        """A step's input, with NaN for each value made from padding alone, if it skips those.

        To find them, the steps run on a tracer that is NaN for every true value. Padding adds
        zeros to it, and any result that a true value enters is NaN again.
        """
        batch, traced = self.input(link.id), list[Link]()
        for earlier in self._recipe.chain(link.id[0])[: link.id[1]] if link.skips_padding else ():
            step = earlier.step
            if step.units == "none":  # Ids are not measurements, and may have other axes.
                traced = []
            elif earlier.may_pad or (traced and not _keeps_places(step)):
                traced.append(earlier)
        if not traced:
            return batch
        wide = partial(widened, precision=self._precision)
        tracer = self.input(traced[0].id).each(lambda values: wide(values) * np.nan)
        for earlier in traced:
            tracer, _ = tracer.map(
                lambda values, _, link=earlier: [link.step.forward(values, {}, link.given)],
                earlier.result.shape,
                apart=earlier.needs_whole_samples,
            )
        return batch.each(
            lambda values, marks: where(namespace(marks).isnan(marks), wide(values), np.nan), tracer
        )


@dataclass(frozen=True)
class _LinkTraining:
    chains: Chains
    link: Link

    @property
    def classes(self) -> Any | None:
        name, position = self.link.id
        changes = [e for e in self.chains._recipe.chain(name)[:position] if not e.step.only_moves]
        if not (changes and isinstance(step := changes[-1].step, Classifier)):
            return None
        return step.classes(self.chains.constants(changes[-1].id))

    def summary(self, summarizer: Summarizer, of: Callable[[Operand], Operand]) -> Operand:
        chains, link = self.chains, self.link
        found = chains.known.get(link.id, summarizer)
        if is_final(found):
            return found

        is_deferred = found is Moments and not link.skips_padding
        if is_deferred:
            earlier = reversed(chains._recipe.chain(link.id[0])[: link.id[1]])
            found = MomentsAfter(tuple(takewhile(lambda one: one.is_formula, earlier))[::-1])
            batch = chains.input((link.id[0], link.id[1] - len(found.links)))
        else:
            batch = chains._true_input(link)

        def arranged(values: Operand, _: Operand | None) -> list[Operand]:
            grouped = of(values if is_deferred else chains._operand(link.step, values))
            if link.given.varies:  # Stacks can be joined only if all that varies is in axis 0.
                grouped = reshape(move_axes(grouped, [-2], [-1]), [-1, length_of(grouped, 1), 1])
            return [grouped]

        (values,) = batch.collect(arranged, apart=link.needs_whole_samples)
        raise _UnfittedError(link.id, found, values)


@dataclass(frozen=True)
class MomentsAfter:
    """Summarizes the input of some formulas, as if it had been widened and gone through them.

    A piece at a time, that stays in the cache. A graph would write each step's result for the whole
    batch. The two may differ in float64's last digit, which matters to extremes and not to a mean.
    """

    result_shape: ClassVar[tuple[int | None, ...]] = Moments.result_shape
    links: tuple[Link, ...]

    def of(self, values: Values) -> Moments:
        return Moments.of(values, self._computed)

    def _computed(self, values: Operand) -> Operand:
        values = widened(values)
        for link in self.links:
            values = link.step.forward(values, {}, link.given)
        return values


def is_final(analyzed: object) -> bool:
    """Whether an entry of `Analyzed` is a result, and no Summarizer."""
    return not hasattr(analyzed, "of")


def _keeps_places(step: Step) -> bool:
    """Whether each of its results stands for the input value in the same place."""
    moves = step.only_moves or isinstance(step, Complex)
    return isinstance(step, Filter) or (step.is_pointwise and not moves)


def _of_rows(by_sample: Operand, rows: Operand) -> Operand:
    return namespace(by_sample).take(by_sample, constant(rows, by_sample, "int64"), axis=0)


def _check(refusal: Refusal, values: Operand, fault: Callable[[int | None, object], Any]) -> None:
    if hasattr(refusal.mask, "shape"):
        checked(values, refusal.mask, refusal.shown, fault)
    elif refusal.mask and length_of(values, 0):
        raise fault(0, refusal.shown)


def _refused(
    link: Link, constants: Constants, rows: Operand | None, row: int | None, value: object
) -> Exception:
    if row is None:
        return ValueError(refusal_in_a_graph(link.id))
    sample = row if rows is None else int(rows[row])
    return SampleError(link.id[0], sample, link.step.explain(show_label(value), constants))


def refusal_in_a_graph(step_id: StepId) -> str:
    return f"Feature {step_id[0]!r}, step {step_id[1] + 1} cannot take this label, value or length"


def _first_refused(refusal: Refusal, values: Tensor, rows: Tensor | None) -> list[Tensor]:
    mask, shown = tf.convert_to_tensor(refusal.mask), refusal.shown
    if not mask.shape.rank:
        batch = tf.shape(values)[:1]
        mask, shown = tf.fill(batch, mask), tf.fill(batch, tf.cast(shown, tf.int64))
    first = tf.where(mask)[:1]
    row = first[:, 0] if rows is None else tf.gather(rows, first[:, 0])
    return [row, tf.gather_nd(shown, first)]
