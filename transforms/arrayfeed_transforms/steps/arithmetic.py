"""scale, divide, offset and clip."""

from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.arrays.libraries import Operand, constant
from arrayfeed_transforms.arrays.operands import maximum, minimum
from arrayfeed_transforms.steps.base import Constants, Number, Step


def _not_zero(number: float) -> float:
    if number == 0:
        raise ValueError("must not be 0")
    return number


NonZero: TypeAlias = Annotated[
    Number, AfterValidator(_not_zero), Field(json_schema_extra={"not": {"const": 0}})
]


class Arithmetic(Step):
    """Changes each value by itself, by numbers that the config gives."""


class Scale(Arithmetic):
    """Multiplies by a number."""

    name = "scale"
    examples = ("scale: 0.5",)
    shorthand = "factor"
    takes_complex = True

    factor: NonZero

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values * constant(self.factor, values)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values / constant(self.factor, values)


class Divide(Arithmetic):
    """Divides by a number."""

    name = "divide"
    examples = ("divide: 255",)
    shorthand = "divisor"
    takes_complex = True

    divisor: NonZero

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values / constant(self.divisor, values)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values * constant(self.divisor, values)


class Offset(Arithmetic):
    """Adds a number."""

    name = "offset"
    examples = ("offset: -273.15",)
    shorthand = "amount"
    takes_complex = True

    amount: Number

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values + constant(self.amount, values)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return values - constant(self.amount, values)


class Clip(Arithmetic):
    """Limits values to a range. NaN stays NaN."""

    name, units = "clip", "same"
    examples = ("clip: {min: 0, max: 1}",)

    min: Number | None = None
    """The least result. Default: no bound."""
    max: Number | None = None
    """The greatest result. Default: no bound."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"has `min` {self.min:g} above `max` {self.max:g}")
        return self

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        values = values if self.min is None else maximum(values, self.min)
        return values if self.max is None else minimum(values, self.max)
