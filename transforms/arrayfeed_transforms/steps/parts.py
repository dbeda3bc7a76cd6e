"""complex: from complex numbers to real ones."""

from dataclasses import replace
from typing import Literal

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.lazy import np, tf
from arrayfeed_transforms.steps.base import Constants, Step, StepError
from arrayfeed_transforms.steps.operands import Operand, as_complex, library
from arrayfeed_transforms.tensor_batch import TensorBatch, decode_batch


class Complex(Step):
    """Complex to real. A pair goes on a new last axis; the phase is in radians."""

    name, units = "complex", "same"
    example = "complex: real_imag"
    shorthand = "form"

    form: Literal["real_imag", "mag_phase", "magnitude", "power"]

    @property
    def gives_pair(self) -> bool:
        return self.form in ("real_imag", "mag_phase")

    def output_type(self, given: FeatureType) -> FeatureType:
        if not given.is_complex:
            raise StepError(f"needs complex numbers, but gets {given.dtype}. Remove the step")
        return FeatureType("float32", (*given.shape, 2) if self.gives_pair else given.shape)

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        pairs = replace(batch.with_values(batch.real()), is_complex=False)
        if self.form == "real_imag":
            return pairs
        plain = decode_batch(batch, "complex128")
        real, imaginary = tf.math.real(plain.values), tf.math.imag(plain.values)
        if self.form == "power":
            return plain.with_values(tf.square(real) + tf.square(imaginary))
        magnitude = tf.abs(plain.values)  # Unlike the squares, cannot overflow.
        if self.form == "magnitude":
            return plain.with_values(magnitude)
        return pairs.with_values(tf.stack([magnitude, tf.atan2(imaginary, real)], axis=-1))

    def can_join_loop(self, given: FeatureType) -> bool:
        return True

    def carry_missing(self, missing: Values) -> Values:
        return np.stack([missing, missing], axis=-1) if self.gives_pair else missing

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        if self.form == "real_imag":
            return as_complex(values[..., 0], values[..., 1])
        if self.form == "mag_phase":
            magnitude, phase, xp = values[..., 0], values[..., 1], library(values)
            return as_complex(magnitude * xp.cos(phase), magnitude * xp.sin(phase))
        raise StepError("discards the phase, so it has no inverse")
