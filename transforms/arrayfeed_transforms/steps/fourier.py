"""fft, ifft and rfft."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from arrayfeed.schema import FeatureType, Shape
from arrayfeed_transforms.arrays.libraries import Operand, length_of, namespace
from arrayfeed_transforms.arrays.operands import along, fourier, roll, times_power, to_complex
from arrayfeed_transforms.steps.base import Constants, StepError, find_axis
from arrayfeed_transforms.steps.roles import Role, Roles
from arrayfeed_transforms.steps.signal import AxisStep, SignalStep

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
Axes: TypeAlias = Annotated[
    Annotated[tuple[StrictInt, ...], Field(min_length=1)],
    BeforeValidator(
        lambda axes: [axes] if type(axes) is int else axes, json_schema_input_type=int | list[int]
    ),
]
_POWERS = {"backward": 0, "ortho": 0.5, "forward": 1}
"""Of the length, by which the forward transform is divided and the inverse one multiplied."""


def _normalized(values: Operand, length: Any, norm: Norm, is_inverse: bool) -> Operand:
    if norm == "backward":
        return values
    return times_power(values, length, _POWERS[norm] * (1 if is_inverse else -1))


class Fft(SignalStep):
    """The Fourier transform, as `np.fft.fftn`."""

    name = "fft"
    examples = ("fft", "fft: {axes: [0, 1], shift: true, norm: ortho}")
    is_inverse: ClassVar[bool] = False

    axes: Axes | None = None
    """Default: the window's axes, or else the one axis that is longer than 1."""
    shift: StrictBool = False
    """The centred transform: `ifftshift` before, and `fftshift` after."""
    norm: Norm = "backward"
    """As in NumPy: `backward` scales only the inverse."""

    @property
    def shortest(self) -> int:
        return 1

    def axes_in(self, shape: Shape) -> Sequence[int]:
        axes = [find_axis(axis, shape) for axis in self.axes or range(max(1, len(shape)))]
        if len(set(axes)) < len(axes):
            raise StepError(f"names an axis twice in {list(self.axes or ())}")
        return axes

    def gives_complex(self, given: FeatureType) -> bool:
        return True

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return self._transform(values, given.shape, self.is_inverse)

    def _transform(self, values: Operand, shape: Shape, is_inverse: bool) -> Operand:
        def one_axis(lines: Operand) -> Operand:
            length = length_of(lines)
            lines = roll(lines, -(length // 2)) if self.shift else lines
            lines = fourier("ifft" if is_inverse else "fft", lines)
            lines = _normalized(lines, length, self.norm, is_inverse)
            return roll(lines, length // 2) if self.shift else lines

        values = to_complex(values)
        for axis in self.axes_in(shape):
            values = along(axis, one_axis, values)
        return values

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        changed = list(roles)
        for axis in self.axes_in(given.shape):
            kind: Literal["frequencies"] | None = None if self.is_inverse else "frequencies"
            changed[axis] = Role(kind, is_window=roles[axis].is_window)
        return tuple(changed)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        values = self._transform(values, given.shape, not self.is_inverse)
        return values if given.is_complex else namespace(values).real(values)


class Ifft(Fft):
    """The inverse Fourier transform, as `np.fft.ifftn`."""

    name, is_inverse = "ifft", True
    examples = ("ifft", "ifft: {axes: [-2, -1], shift: true, norm: ortho}")


class Rfft(AxisStep):
    """The frequencies of a real signal, from 0 to half the rate, as `np.fft.rfft`.

    It can be undone if the length is fixed.
    """

    name = "rfft"
    examples = ("rfft", "rfft: {axis: 0, norm: forward}")

    norm: Norm = "backward"
    """As in NumPy: `backward` scales only the inverse."""

    @property
    def shortest(self) -> int:
        return 1

    def output_type(self, given: FeatureType) -> FeatureType:
        if given.is_complex:
            raise StepError(f"needs real numbers, but gets {given.dtype}. `fft` takes those")
        return super().output_type(given)

    def length_after(self, length: int) -> int:
        return length // 2 + 1

    def stretch(self, given: FeatureType) -> float:
        return 0.5 if given.shape[self.along(given.shape)] is None else 1

    def gives_complex(self, given: FeatureType) -> bool:
        return True

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        def transform(lines: Operand) -> Operand:
            return _normalized(fourier("rfft", lines), length_of(lines), self.norm, False)

        return along(self.along(given.shape), transform, values)

    def carry_roles(self, roles: Roles, given: FeatureType, result: FeatureType) -> Roles:
        axis, changed = self.along(given.shape), list(roles)
        changed[axis] = Role("frequencies", given.shape[axis], roles[axis].is_window)
        return tuple(changed)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        length = given.shape[axis := self.along(given.shape)]
        if length is None:
            raise StepError(
                "gives as many frequencies for an odd length as for the even one before it, so it "
                "has no inverse where the length varies. Put `pad_or_crop` before it, or use `fft`"
            )
        signal = along(axis, lambda lines: fourier("irfft", lines, length), values)
        return _normalized(signal, length, self.norm, True)
