"""The options that a config may leave open, since they follow from the samples.

They are written into the steps before anything is fitted, so a dataset keeps its own.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from arrayfeed.schema import FeatureType, format_shape
from arrayfeed_transforms.recipe import FeatureRecipe, blame
from arrayfeed_transforms.steps.base import Step, StepError
from arrayfeed_transforms.steps.fourier import Fft
from arrayfeed_transforms.steps.mel import Mel
from arrayfeed_transforms.steps.pad import PadOrCrop
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.steps.scaling import Scaler, Standardize
from arrayfeed_transforms.steps.signal import AxisStep


@dataclass(frozen=True)
class StepInput:
    type: FeatureType
    roles: Roles
    is_padded: bool

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, length in enumerate(self.type.shape) if length != 1]


Choose = Callable[[str, Step, StepInput], Any]
"""Gives the value of the named option, which a step leaves open."""


def _by_the_samples(option: str, step: Step, given: StepInput) -> Any:
    if option == "padding":
        return "skip"
    rank = len(given.roles)
    window = [axis for axis, role in enumerate(given.roles) if role.is_window]
    if isinstance(step, Fft) and (window or len(given.long_axes) < 2):
        return tuple(window or range(rank))
    axes = window or given.long_axes
    if isinstance(step, Mel):  # It runs over frequencies, and a window over time.
        spectra = [axis for axis, role in enumerate(given.roles) if role.kind == "frequencies"]
        axes = spectra or [axis for axis in given.long_axes if axis not in window]
    if axes[1:]:
        example = axes if option == "axes" else axes[-1]
        raise StepError(
            f"needs `{option}`, since the samples are {format_shape(given.type.shape)} and it "
            f"could run along any of the axes {', '.join(map(str, axes))}. Name it, as in "
            f"`{step.name}: {{{option}: {example}}}`"
        )
    return axes[0] if axes and axes[0] < rank - 1 else -1


def settled_steps(
    name: str,
    feature: FeatureRecipe,
    window_axes: Collection[int] = (),
    choose: Choose = _by_the_samples,
    *,
    is_padded: bool = False,
) -> tuple[Step, ...]:
    """Raises UsageError where the samples do not decide an option. A window `is_padded`."""
    roles = tuple(Role(is_window=axis in window_axes) for axis in range(len(feature.raw.shape)))
    given, steps = StepInput(feature.raw, roles, is_padded), []
    for position, step in enumerate(feature.steps):
        with blame((name, position), step):
            if option := _open_option(step, given):
                step = step.model_copy(update={option: choose(option, step, given)})
            steps.append(step)
            given = _after(step.placed(given.roles), given)
    return tuple(steps)


def _open_option(step: Step, given: StepInput) -> str | None:
    has_choice = len(given.roles) > 1
    match step:
        case Standardize() if step.mean is not None:
            return None
        case Scaler(padding=None, like=None) if given.is_padded:
            return "padding"
        case Mel() if any(role.transformed for role in given.roles):
            return None
        case AxisStep(axis=None) if has_choice:
            return "axis"
        case Fft(axes=None) if has_choice:
            return "axes"
    return None


def _after(step: Step, given: StepInput) -> StepInput:
    result = step.output_type(given.type)
    pads = isinstance(step, PadOrCrop) and step.may_pad(given.type.shape)
    roles = step.carry_roles(given.roles, given.type, result)
    return StepInput(result, roles, given.is_padded or pads)
