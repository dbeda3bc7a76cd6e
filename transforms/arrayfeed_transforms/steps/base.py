"""What a step is: its options, and its arithmetic on a dense batch of any array library."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from arrayfeed.schema import FeatureType, Shape, format_shape
from arrayfeed_transforms.arrays.libraries import Operand
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.summaries import Summarizer

Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0)]
Length: TypeAlias = Annotated[int, Field(strict=True, ge=1, le=2**30)]

Constants: TypeAlias = dict[str, Any]
"""A step's constants by name. They are NumPy's, but for those of single samples and for the
tensors that stand in until the fit has run."""


class StepError(Exception):
    """A step cannot do what was asked. The message follows the step's name in a sentence."""


class Refusal(NamedTuple):
    """Input that a step has no answer for."""

    mask: Operand
    """With the batch as its first axis, or one truth value for the whole batch."""
    shown: Operand
    """What to show for each place of `mask`."""


class Step(BaseModel):
    """The fields are the options. The defaults suit a step that maps real numbers one by one.

    `values` are samples of one shape, stacked, and `given` is the type of one before the step.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: ClassVar[str]
    examples: ClassVar[tuple[str, ...]]
    """As a config writes it, for error messages and the reference."""
    shorthand: ClassVar[str | None] = None
    """The field that `name: value` sets. Any others need the form `name: {options}`."""
    takes_complex: ClassVar[bool] = False
    units: ClassVar[Literal["same", "converted", "none"]] = "converted"
    """Whether its results are in its input's units, in others, or in none, as ids are."""
    is_pointwise: ClassVar[bool] = True
    """No result is made from several values."""
    only_moves: ClassVar[bool] = False
    """It does no arithmetic, so ids stay ids."""

    def output_type(self, given: FeatureType) -> FeatureType:
        """The type that is stored if this step is the last. Raises StepError for a wrong input."""
        require_numbers(given, allow_complex=self.takes_complex)
        return FeatureType("complex64" if given.is_complex else "float32", given.shape)

    def axes_in(self, shape: Shape) -> Sequence[int]:
        """The axes whose places it tells apart, counted from the end."""
        return ()

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        """Arithmetic gets the widest floats. It must not fail on what `refuse` marks."""
        raise NotImplementedError

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        raise StepError("discards information, so it has no inverse")

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        return None

    def explain(self, value: str, constants: Constants) -> str:
        """Why a value was refused, and what to do."""
        raise NotImplementedError

    def placed(self, roles: Roles) -> Self:
        """This step, with the defaults that follow from the steps before it."""
        return self

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        """By default, a last axis may come or go."""
        return (*roles, Role())[: len(result.shape)]

    def stretch(self, given: FeatureType) -> float:
        """How many times longer it makes the axes that vary, all together."""
        return 1

    def remarks(self, given: FeatureType) -> Iterator[str]:
        """Warnings about its options."""
        yield from ()


class Training(Protocol):
    """What a step can learn of its input in the training split."""

    @property
    def classes(self) -> Any | None:
        """How many there are, if the values are the ids that an earlier step gave."""

    def summary(self, summarizer: Summarizer, of: Callable[[Operand], Operand]) -> Operand:
        """The result over all batches. `of` arranges one as `[outer, groups, inner]`.

        It is an array once it is known. Work on that adds nothing to the graph, where each node
        costs milliseconds to trace, save and load.
        """


class FittedStep(Step):
    """A step that may have constants, which are kept with the dataset."""

    @property
    def keeps_constants(self) -> bool:
        return True

    @property
    def skips_padding(self) -> bool:
        """Whether the fit is to leave out what `pad_or_crop` or a window's `pad` adds."""
        return False

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        """Whether `fit` asks for a summary."""
        raise NotImplementedError

    def fit(self, training: Training, given: FeatureType) -> Constants:
        raise NotImplementedError

    def review(self, constants: Constants) -> Iterator[str]:
        """Warnings about the fitted constants. Raises StepError if they are unusable."""
        yield from ()


def find_axis(axis: int, shape: Shape) -> int:
    """The axis, counted from the end, as it is in a batch and in a sample alike."""
    if not -len(shape) <= axis < len(shape):
        raise StepError(
            f"has the axis {axis}, but the samples have {len(shape)}, with the shape "
            f"{format_shape(shape)}. Axes count from 0, without the batch"
        )
    return axis % len(shape) - len(shape)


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
