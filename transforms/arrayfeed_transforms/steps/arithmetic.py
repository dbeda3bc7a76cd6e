"""scale, divide, offset and clip."""

from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.lazy import tf
from arrayfeed_transforms.steps.base import Constants, Number, Step
from arrayfeed_transforms.steps.operands import Operand
from arrayfeed_transforms.tensor_batch import TensorBatch


def _not_zero(number: float) -> float:
    if number == 0:
        raise ValueError("must not be 0")
    return number


NonZero: TypeAlias = Annotated[
    Number, AfterValidator(_not_zero), Field(json_schema_extra={"not": {"const": 0}})
]


class Arithmetic(Step):
    """Changes each value by itself and refuses none, so it can run within the next step's loop."""


class Scale(Arithmetic):
    """Multiply by a number."""

    name = "scale"
    example = "scale: 0.5"
    shorthand = "factor"
    takes_complex = True

    factor: NonZero

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        return batch.with_values(batch.real() * self.factor)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values / self.factor


class Divide(Arithmetic):
    """Divide by a number."""

    name = "divide"
    example = "divide: 255"
    shorthand = "divisor"
    takes_complex = True

    divisor: NonZero

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        return batch.with_values(batch.real() / self.divisor)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values * self.divisor


class Offset(Arithmetic):
    """Add a number."""

    name = "offset"
    example = "offset: -273.15"
    shorthand = "amount"
    takes_complex = True

    amount: Number

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        if batch.is_complex:
            pairs = tf.cast(batch.vectors(), tf.float64)
            return batch.with_values(pairs + tf.constant([self.amount, 0], tf.float64))
        return batch.with_values(batch.real() + self.amount)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values - self.amount


class Clip(Arithmetic):
    """Limit values to a range. NaN stays NaN."""

    name, units = "clip", "same"
    example = "clip: {min: 0, max: 1}"

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"has `min` {self.min:g} above `max` {self.max:g}")
        return self

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        values = batch.real()
        if self.min is not None:
            values = tf.maximum(values, tf.constant(self.min, tf.float64))
        if self.max is not None:
            values = tf.minimum(values, tf.constant(self.max, tf.float64))
        return batch.with_values(values)
