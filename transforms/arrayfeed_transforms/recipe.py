"""What is to be done to each feature, and whether it can be done."""

import math
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

from arrayfeed.encoding import Encoding, input_encoding
from arrayfeed.errors import UsageError
from arrayfeed.schema import MAX_SAMPLE_BYTES, NUMERIC_DTYPES, TEXT, FeatureType, Shape
from arrayfeed_transforms.function import UserFunction
from arrayfeed_transforms.steps.arrangement import Reshape, Transpose
from arrayfeed_transforms.steps.base import FittedStep, Step, StepError
from arrayfeed_transforms.steps.pad import PadOrCrop
from arrayfeed_transforms.steps.registry import StepSpec, suggest
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.steps.scaling import Scaler

StepId: TypeAlias = tuple[str, int]
"""A feature's name, and a 0-based position among its steps."""


@dataclass(frozen=True)
class FeatureRecipe:
    raw: FeatureType
    steps: tuple[StepSpec, ...] = ()
    dtype: str | None = None


@dataclass(frozen=True)
class Link:
    """A step as a part of a feature's chain."""

    id: StepId
    step: Step
    given: FeatureType
    result: FeatureType
    like: StepId | None
    """Under `like`, the step whose constants this one uses."""
    roles: Roles
    """Of the result's axes."""

    @property
    def per_sample(self) -> bool:
        """Whether each sample has constants of its own, so that the dataset keeps none."""
        return isinstance(self.step, Scaler) and self.step.per_sample

    @property
    def keeps_constants(self) -> bool:
        return isinstance(self.step, FittedStep) and self.step.keeps_constants

    @property
    def skips_padding(self) -> bool:
        return isinstance(self.step, FittedStep) and self.step.skips_padding

    @property
    def is_formula(self) -> bool:
        """Whether it makes each real number into another, by the config's numbers alone."""
        step = self.step
        is_other = step.only_moves or step.units == "none" or isinstance(step, FittedStep)
        return step.is_pointwise and not (is_other or self.given.is_complex)

    @property
    def may_pad(self) -> bool:
        return isinstance(self.step, PadOrCrop) and self.step.may_pad(self.given.shape)

    @property
    def needs_whole_samples(self) -> bool:
        """Whether it looks along an axis that varies, or along one before that."""
        shape = self.given.shape
        return any(None in shape[axis:] for axis in self.step.axes_in(shape))


@dataclass(frozen=True)
class Recipe:
    features: dict[str, FeatureRecipe]
    function: UserFunction | None = None
    stores_raw: bool = False

    @property
    def has_graph(self) -> bool:
        return bool(self.graph_features)

    @property
    def graph_features(self) -> tuple[str, ...]:
        """The features that the graph computes with. It only passes the others on."""
        return tuple(name for name, f in self.features.items() if f.steps or self.function)

    @property
    def is_fitted(self) -> bool:
        """Whether a training split is needed. Only TensorFlow could tell that for a function."""
        return bool(self.fit_features)

    @property
    def fit_features(self) -> tuple[str, ...]:
        """The features whose raw training values fitting reads."""
        return self.left_to_read(())

    def left_to_read(self, known: Container[StepId]) -> tuple[str, ...]:
        """The same, once these steps are fitted."""
        if self.function:
            return tuple(self.features)
        unknown = (step_id for step_id in self.fitted_steps if step_id not in known)
        needed = {source for step_id in unknown for source in self.sources(*step_id)}
        return tuple(name for name in self.features if name in needed)

    @property
    def fitted_steps(self) -> list[StepId]:
        """The steps that learn from the training values."""
        return [
            (name, position)
            for name, feature in self.features.items()
            for position, step in enumerate(feature.steps)
            if isinstance(step, FittedStep) and step.needs_fit(feature.steps[:position])
        ]

    def input_encoding(self, name: str) -> Encoding:
        return input_encoding(self.features[name].raw, stores_raw=self.stores_raw)

    def check(self) -> None:
        """Raises UsageError for whatever cannot work, without importing TensorFlow."""
        for name, feature in self.features.items():
            result = self.result(name)
            if not self.function:  # Otherwise the type is known when the function is traced.
                check_dtype(name, result, feature.dtype, computed=bool(feature.steps))
        if self.function:
            self.function.check()

    def chain(self, name: str) -> list[Link]:
        return [self.link((name, n)) for n in range(len(self.features[name].steps))]

    def result(self, name: str) -> FeatureType:
        """A feature's type after its steps."""
        chain = self.chain(name)
        return chain[-1].result if chain else self.features[name].raw

    def placewise(self, name: str, window_axes: Collection[int]) -> list[Link]:
        """A feature's first steps, as long as they treat each place of a window alike and alone."""
        rank, links = len(self.features[name].raw.shape), list[Link]()
        roles = tuple(Role(is_window=axis in window_axes) for axis in range(rank))
        for link in self.chain(name):
            step = link.step
            tells_apart = any(roles[axis].is_window for axis in step.axes_in(link.given.shape))
            is_alike = step.is_pointwise and not (step.only_moves or link.per_sample or tells_apart)
            if not (is_alike or isinstance(step, Transpose)):
                break
            links.append(link)
            roles = step.carry_roles(roles, link.given, link.result)
        return links

    def segment_before(self, step_id: StepId) -> list[Link]:
        """The last steps before this place, which a few samples at a time can go through.

        Where shapes vary they share one loop, so no whole batch of float64 spectra is written and
        read back.
        """
        links = self.chain(step_id[0])[: step_id[1]]
        starts = (link.id[1] for link in reversed(links) if self._starts_segment(link))
        return links[next(starts) :]

    def _starts_segment(self, link: Link) -> bool:
        """A step's constants need all of its input. Samples of one shape need no loop."""
        name, position = link.id
        if not position or link.per_sample or link.id in self._fitted_steps:
            return True
        return self.link((name, position - 1)).given.varies and not link.given.varies

    def _stays_in_loop(self, link: Link) -> bool:
        later = self.chain(link.id[0])[link.id[1] + 1 :]
        if not later or self._starts_segment(later[0]):
            return False
        end = next((other for other in later if self._starts_segment(other)), None)
        segment = self.segment_before(end.id if end else (link.id[0], later[-1].id[1] + 1))
        return any(member.needs_whole_samples for member in segment)

    def free_shape(self, name: str, check: Callable[[list[Link]], None] | None = None) -> Shape:
        """The raw shape, with None for each axis on which the fitted steps take any length.

        Those are the axes that could have varied. `check` may rule one out, by a UsageError.
        """
        shape = self.features[name].raw.shape
        for axis in range(len(shape)):
            freer = (*shape[:axis], None, *shape[axis + 1 :])
            with suppress(UsageError):
                chain = self.with_shapes({name: freer}).chain(name)
                if check:
                    check(chain)
                # With another length, the same numbers in `reshape` mean something else.
                reshapes = (link for link in chain if isinstance(link.step, Reshape))
                if all(link.given == self.link(link.id).given for link in reshapes):
                    shape = freer
        return shape

    def with_shapes(self, shapes: Mapping[str, Shape]) -> "Recipe":
        """For raw samples of other shapes than the steps were fitted on."""
        changed = {
            name: replace(feature, raw=replace(feature.raw, shape=shape), steps=self._padded(name))
            for name, shape in shapes.items()
            if shape != (feature := self.features[name]).raw.shape
        }
        return replace(self, features=self.features | changed) if changed else self

    def _padded(self, name: str) -> tuple[Step, ...]:
        """A scaler that met no padding in the training samples skips it in smaller ones."""
        steps, was_padded = [], False
        for link, step in zip(self.chain(name), self.features[name].steps, strict=True):
            was_padded |= link.may_pad
            is_open = isinstance(step, Scaler) and step.padding is None and not was_padded
            steps.append(step.model_copy(update={"padding": "skip"}) if is_open else step)
        return tuple(steps)

    def stretch(self, name: str) -> float:
        """How many times longer a feature's steps make the axes that vary."""
        return math.prod(link.step.stretch(link.given) for link in self.chain(name))

    def peak_growth(self, name: str, raw_values: float) -> float:
        """How many times its raw values a feature has at the most, after any of its steps.

        `raw_values` is their number in a typical sample.
        """
        raw, chain = self.features[name].raw, self.chain(name)
        varying = raw_values / max(1, raw.size)
        counts = [max(1, raw_values) * (1 + raw.is_complex)]
        for link in chain:
            varying = varying * link.step.stretch(link.given) if link.result.varies else 1
            if not self._stays_in_loop(link):  # Else no whole batch has that form.
                counts.append(varying * abs(link.result.size) * (1 + link.result.is_complex))
        return max(counts) / counts[0]

    def link(self, step_id: StepId, waiting: tuple[StepId, ...] = ()) -> Link:
        if step_id not in self._links:
            name, position = step_id
            step = self.features[name].steps[position]
            with blame(step_id, step):
                if step_id in waiting:
                    raise StepError("waits for its own constants. Remove one `like` of the circle")
                self._links[step_id] = self._resolve(step_id, step, (*waiting, step_id))
        return self._links[step_id]

    @cached_property
    def _fitted_steps(self) -> frozenset[StepId]:
        return frozenset(self.fitted_steps)

    @cached_property
    def _links(self) -> dict[StepId, Link]:
        return {}

    def _resolve(self, step_id: StepId, step: Step, waiting: tuple[StepId, ...]) -> Link:
        name, position = step_id
        given = self.features[name].raw
        roles, source = (Role(),) * len(given.shape), None
        if position:
            earlier = self.link((name, position - 1), waiting)
            given, roles = earlier.result, earlier.roles
        step = step.placed(roles)
        if isinstance(step, Scaler) and step.like is not None:
            source = self.link(self._find_like(step_id, step, step.like), waiting)
            step = step.made_like(given, cast(Scaler, source.step), source.given)
        result = step.output_type(given)
        if abs(result.size) * 4 > MAX_SAMPLE_BYTES and abs(result.size) > abs(given.size):
            raise StepError(f"would make samples of {result}, and the limit for one is 1 GiB")
        roles = step.carry_roles(roles, given, result)
        return Link(step_id, step, given, result, source.id if source else None, roles)

    def _find_like(self, step_id: StepId, step: Step, like: str) -> StepId:
        if like not in self.features:
            hint = suggest(like, self.features, "features").rstrip(".")
            raise StepError(f"is `like` {like!r}, which is not a feature. {hint}")
        ours, theirs = (
            [n for n, other in enumerate(self.features[name].steps) if other.name == step.name]
            for name in (step_id[0], like)
        )
        if len(theirs) == 1:
            return like, theirs[0]
        if len(theirs) == len(ours):
            return like, theirs[ours.index(step_id[1])]
        raise StepError(
            f"is `like` {like!r}, which has {len(theirs) or 'no'} `{step.name}` steps. "
            f"It needs one, or as many as {step_id[0]!r} has"
        )

    def sources(self, name: str, position: int | None = None) -> set[str]:
        """The raw features that a step's input is computed from, or by default the result."""
        sources = {name}
        for link in self.chain(name)[:position]:
            while link.like and link.per_sample:
                sources |= self.sources(*link.like)
                link = self.link(link.like)
        return sources


@contextmanager
def blame(step_id: StepId, step: Step) -> Iterator[None]:
    """Turns a StepError into a UsageError that names the feature and the step."""
    try:
        yield
    except StepError as error:
        raise UsageError(sentence(step_id, step, str(error))) from None


def sentence(step_id: StepId, step: Step, predicate: str) -> str:
    end = "" if predicate.endswith("?") else "."
    return f"Feature {step_id[0]!r}, step {step_id[1] + 1}: `{step.name}` {predicate}{end}"


def check_dtype(name: str, given: FeatureType, dtype: str | None, *, computed: bool) -> None:
    """Whether a feature can be stored as `dtype`. It is `computed` if it comes from the graph."""
    if dtype is None:
        return
    if dtype not in (*NUMERIC_DTYPES, TEXT):
        problem = f"that is not a type. {suggest(dtype, NUMERIC_DTYPES, 'types')}"
    elif given.is_text != (dtype == TEXT):
        problem = f"it holds {given.dtype}. Remove `dtype`; `vocabulary` turns text into ids."
    elif given.is_complex and not dtype.startswith("complex"):
        problem = "that would drop its imaginary part. Add a `complex` step, or keep it complex."
    elif computed and dtype in ("float64", "complex128"):
        problem = (
            "a tf.Transform graph gives at most float32. "
            "Remove `dtype`, or remove the steps to keep the source's exact values."
        )
    else:
        return
    raise UsageError(f"Feature {name!r} cannot be stored with `dtype: {dtype}`: {problem}")
