"""log, log1p, signed_log1p and db."""

import math
from typing import Annotated

from pydantic import Field, field_validator

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.lazy import tf
from arrayfeed_transforms.steps.arithmetic import NonZero
from arrayfeed_transforms.steps.base import Constants, Positive, Step
from arrayfeed_transforms.steps.operands import Operand, library, widened
from arrayfeed_transforms.tensor_batch import TensorBatch


class _Logarithm(Step):
    """A multiple of the natural logarithm. Values below the floor come back as the floor."""

    floor: Positive | None = None

    @property
    def multiple(self) -> float:
        raise NotImplementedError

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        values = batch.real()
        if self.floor is not None:
            values = tf.maximum(values, tf.constant(self.floor, tf.float64))
        return batch.with_values(tf.math.log(values) * self.multiple)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return library(values).exp(values / self.multiple)


class Log(_Logarithm):
    """The logarithm of max(x, floor); natural unless `base` is given."""

    name = "log"
    example = "log: {base: 10, floor: 1e-12}"

    base: Annotated[Positive, Field(json_schema_extra={"not": {"const": 1}})] = math.e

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
    """factor * log10(max(x, floor)): 20 for amplitudes and 10 for powers."""

    name = "db"
    example = "db: {factor: 20, floor: 1}, with factor 20 for amplitudes and 10 for powers"

    factor: NonZero

    @property
    def multiple(self) -> float:
        return self.factor / math.log(10)


class Log1p(Step):
    """log(1 + x)."""

    name = "log1p"
    example = "log1p"

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        return batch.with_values(tf.math.log1p(batch.real()))

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return library(values).expm1(values)


class SignedLog1p(Step):
    """sign(x) * log(1 + |x|)."""

    name = "signed_log1p"
    example = "signed_log1p"

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        values = batch.real()
        return batch.with_values(tf.sign(values) * tf.math.log1p(tf.abs(values)))

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        # With `sign` and `abs`, the gradient at 0 would be 0.
        signs = 1 - 2 * widened(values < 0)
        return signs * library(values).expm1(signs * values)
