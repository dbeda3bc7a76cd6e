"""complex: from complex numbers to real ones."""

import math
from typing import Literal, Self

from pydantic import PrivateAttr

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.arrays.libraries import Operand, as_complex, as_pairs, namespace
from arrayfeed_transforms.arrays.operands import where
from arrayfeed_transforms.steps.base import Constants, Step, StepError
from arrayfeed_transforms.steps.roles import Roles

_BRANCH_CUT = -math.pi + 1e-5
"""A real signal's spectrum has real values, whose phase would be pi or -pi as each library's
rounding falls. So a spectrum's phases start a little above -pi."""


class Complex(Step):
    """Turns complex values into real ones.

    `real_imag` and `mag_phase` put a pair on a new last axis, with the phase in radians, and can be
    undone. `magnitude` is the absolute value, and `power` its square.
    """

    name, units = "complex", "same"
    examples = ("complex: real_imag",)
    shorthand = "form"

    form: Literal["real_imag", "mag_phase", "magnitude", "power"]
    _of_spectrum: bool = PrivateAttr(default=False)

    def placed(self, roles: Roles) -> Self:
        step = self.model_copy()
        step._of_spectrum = any(role.kind == "frequencies" for role in roles)
        return step

    @property
    def gives_pair(self) -> bool:
        return self.form in ("real_imag", "mag_phase")

    def output_type(self, given: FeatureType) -> FeatureType:
        if not given.is_complex:
            raise StepError(f"needs complex numbers, but gets {given.dtype}. Remove the step")
        return FeatureType("float32", (*given.shape, 2) if self.gives_pair else given.shape)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        xp = namespace(values)
        if self.form == "real_imag":
            return as_pairs(values)
        if self.form == "magnitude":
            return xp.abs(values)  # Unlike the squares, it cannot overflow.
        real, imaginary = xp.real(values), xp.imag(values)
        if self.form == "power":
            return real * real + imaginary * imaginary
        phase = xp.atan2(imaginary, real)
        if self._of_spectrum:
            phase = where(phase < _BRANCH_CUT, phase + 2 * math.pi, phase)
        return xp.stack([xp.abs(values), phase], axis=-1)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        if self.form == "real_imag":
            return as_complex(values[..., 0], values[..., 1])
        if self.form == "mag_phase":
            magnitude, phase, xp = values[..., 0], values[..., 1], namespace(values)
            return as_complex(magnitude * xp.cos(phase), magnitude * xp.sin(phase))
        raise StepError("discards the phase, so it has no inverse")
