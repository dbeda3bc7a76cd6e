"""log, log1p, signed_log1p and db."""

import math
from typing import Annotated

from pydantic import Field, field_validator

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.arrays.libraries import Operand, constant, namespace
from arrayfeed_transforms.arrays.operands import expm1, log1p, maximum, where
from arrayfeed_transforms.steps.arithmetic import NonZero
from arrayfeed_transforms.steps.base import Constants, Positive, Step


class _Logarithm(Step):
    """A multiple of the natural logarithm. Values below the floor come back as the floor."""

    floor: Positive | None = None
    """Smaller values are raised to this, and the inverse gives it for them."""

    @property
    def multiple(self) -> float:
        raise NotImplementedError

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        values = values if self.floor is None else maximum(values, self.floor)
        return namespace(values).log(values) * self.multiple

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return namespace(values).exp(values / self.multiple)


class Log(_Logarithm):
    """The logarithm."""

    name = "log"
    examples = ("log: {base: 10, floor: 1e-12}",)

    base: Annotated[Positive, Field(json_schema_extra={"not": {"const": 1}})] = math.e
    """Default: e."""

    @field_validator("base")
    @classmethod
    def _not_one(cls, base: float) -> float:
        if base == 1:
            raise ValueError("must not be 1")
        return base

    @property
    def multiple(self) -> float:
        return 1 / math.log(self.base)


class Decibels(_Logarithm):
    """Decibels: `factor * log10(x)`."""

    name = "db"
    examples = ("db: {factor: 20, floor: 1}  # 20 for amplitudes and 10 for powers",)

    factor: NonZero
    """20 for amplitudes, and 10 for powers."""

    @property
    def multiple(self) -> float:
        return self.factor / math.log(10)


class Log1p(Step):
    """`log(1 + x)`."""

    name = "log1p"
    examples = ("log1p",)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return log1p(values)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return expm1(values)


class SignedLog1p(Step):
    """`sign(x) * log(1 + abs(x))`."""

    name = "signed_log1p"
    examples = ("signed_log1p",)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        signs = _signs(values)
        return signs * log1p(signs * values)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        signs = _signs(values)
        return signs * expm1(signs * values)


def _signs(values: Operand) -> Operand:
    """With `sign` and `abs`, the gradient at 0 would be 0."""
    return where(values < 0, constant(-1, values), 1)
