"""fill_missing."""

from collections.abc import Iterator, Sequence
from typing import Literal

from arrayfeed.schema import FeatureType
from arrayfeed_transforms.arrays.libraries import Operand, astype, namespace
from arrayfeed_transforms.arrays.operands import reshape, where
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps.base import (
    Constants,
    FittedStep,
    Number,
    Step,
    StepError,
    Training,
    require_numbers,
)
from arrayfeed_transforms.summaries import Moments


class FillMissing(FittedStep):
    """Replaces NaN and infinities by a number, or by the `mean` of all finite training values."""

    name, units = "fill_missing", "same"
    examples = ("fill_missing: 0", "fill_missing: mean")
    shorthand = "value"
    takes_complex = True

    value: Number | Literal["mean"]

    @property
    def keeps_constants(self) -> bool:
        return self.value == "mean"

    @property
    def skips_padding(self) -> bool:
        return self.value == "mean"

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given, allow_complex=self.value != "mean")
        return super().output_type(given)

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.value == "mean"

    def fit(self, training: Training, given: FeatureType) -> Constants:
        moments = training.summary(Moments, lambda values: reshape(values, [-1, 1, 1]))
        return {"mean": moments[1, 0], "count": astype(moments[0, 0], "int64")}

    def review(self, constants: Constants) -> Iterator[str]:
        if not (constants["count"] and np.isfinite(constants["mean"])):
            raise StepError("found no finite mean in the split `train`. Fill with a number")
        yield from ()

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        return where(namespace(values).isfinite(values), values, constants.get("mean", self.value))
