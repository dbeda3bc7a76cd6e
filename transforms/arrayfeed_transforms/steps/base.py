"""What a step is: its options, its forward form in the graph, and its inverse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from arrayfeed.schema import FeatureType, Shape, Values
from arrayfeed_transforms.lazy import Tensor
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.summaries import Summary
from arrayfeed_transforms.tensor_batch import TensorBatch

Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0)]

Constants: TypeAlias = dict[str, Any]
"""A step's constants by name: arrays, or tensors while the graph is built."""

Analyze: TypeAlias = Callable[[type[Summary], Tensor], Tensor]
"""Gives the result of summarizing a tensor over the whole training split.

It is an array once it is known. Work on that adds nothing to the graph, where each node costs
milliseconds to trace, save and load.
"""


class StepError(Exception):
    """A step cannot do what was asked. The message follows the step's name in a sentence."""


@dataclass(frozen=True)
class Refusal:
    """Input that a step has no answer for. The graph marks it, and whoever runs it raises."""

    mask: Tensor
    values: Tensor
    """What to show for each place of `mask`."""
    by_sample: bool = False
    """The mask has one place for each sample, and not for each value."""


class Step(BaseModel):
    """The fields are the options. The defaults suit a step that maps real numbers one by one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: ClassVar[str]
    example: ClassVar[str]
    shorthand: ClassVar[str | None] = None
    """The field that `name: value` sets. Any others need the form `name: {options}`."""
    takes_complex: ClassVar[bool] = False
    units: ClassVar[Literal["same", "converted", "none"]] = "converted"
    """Whether its results are in its input's units, in others, or in none, as ids are."""
    is_pointwise: ClassVar[bool] = True
    """Its inverse takes each value by itself, so padding a batch does no harm."""
    only_moves: ClassVar[bool] = False
    """It does no arithmetic, so ids stay ids."""

    @property
    def skips_padding(self) -> bool:
        """Whether `fit` is to leave out the values that `pad_or_crop` or a window's `pad` adds."""
        return False

    @property
    def like_feature(self) -> str | None:
        """The feature whose step of the same name gives this one its constants."""
        return None

    @property
    def per_sample(self) -> bool:
        """Whether each sample has constants of its own, so that the graph keeps none."""
        return False

    def made_like(self, given: FeatureType, source: Self, source_given: FeatureType) -> Self:
        """This step, set up to use the constants of `source`. Raises StepError on a misfit."""
        return self

    def placed(self, roles: Roles) -> Self:
        """This step, with the defaults that follow from the steps before it."""
        return self

    def fit_options(self) -> dict[str, Any]:
        """The options that are reported along with the constants."""
        return {}

    def center_and_spread(self, constants: Constants) -> tuple[Any, Any] | None:
        """Those of the training values, if the step scales by them. Takes tensors or arrays."""
        return None

    def output_type(self, given: FeatureType) -> FeatureType:
        """The type that is stored if this step is the last. Raises StepError for a wrong input."""
        require_numbers(given, allow_complex=self.takes_complex)
        return FeatureType("complex64" if given.is_complex else "float32", given.shape)

    def stretch(self, given: FeatureType) -> float:
        """How many times longer it makes the axes that vary, all together."""
        return 1

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        """By default, a last axis may come or go."""
        return (*roles, Role())[: len(result.shape)]

    def remarks(self, given: FeatureType) -> Iterator[str]:
        """Warnings about its options."""
        yield from ()

    def needs_fit(self, earlier: Sequence["Step"]) -> bool:
        return False

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        return {}

    def review(self, constants: Constants) -> Iterator[str]:
        """Warnings about the fitted constants. Raises StepError if they are unusable."""
        yield from ()

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        raise NotImplementedError

    def can_join_loop(self, given: FeatureType) -> bool:
        """Whether it can run within the loop of the step before it, as `DenseStep.forward_with`.

        For that it must give floats, have no constants or refusals, and leave alone the axes that
        vary.
        """
        return False

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal | None:
        return None

    def explain(self, value: str, constants: Constants) -> str:
        """Why a value was refused, and what to do."""
        raise NotImplementedError

    def carry_missing(self, missing: Values) -> Values:
        """Where the output may be NaN or infinite, given where the stacked input is.

        An axis of the result may have the length 1, if all its places are alike.
        """
        return missing

    def inverse(self, values: Any, constants: Constants, given: FeatureType) -> Any:
        """Stacked samples as they were before this step, whose input had the type `given`.

        They are an array or a tensor, and `operands` has the operations that take either.
        """
        raise StepError("discards information, so it has no inverse")


def moved_type(given: FeatureType, shape: Shape) -> FeatureType:
    """Without arithmetic, ids and text keep their type. The graph gives no float but float32."""
    dtype = "float32" if given.dtype.startswith("float") else given.dtype
    return FeatureType("complex64" if given.is_complex else dtype, shape)


def require_numbers(given: FeatureType, *, allow_complex: bool = False) -> None:
    if given.is_text:
        raise StepError("needs numbers, but gets text. `vocabulary` turns text into ids")
    if given.is_complex and not allow_complex:
        raise StepError(
            f"needs real numbers, but gets {given.dtype}. "
            "Put `complex: real_imag`, `mag_phase`, `magnitude` or `power` before it"
        )
