"""fill_missing."""

from collections.abc import Iterator, Sequence
from typing import Literal

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.lazy import np, tf
from arrayfeed_transforms.steps.base import (
    Analyze,
    Constants,
    Number,
    Step,
    StepError,
    require_numbers,
)
from arrayfeed_transforms.summaries import Moments
from arrayfeed_transforms.tensor_batch import TensorBatch


class FillMissing(Step):
    """Replace NaN and infinities with a number, or with the mean of the finite training values."""

    name, units = "fill_missing", "same"
    example = "fill_missing: 0, or fill_missing: mean"
    shorthand = "value"
    takes_complex = True

    value: Number | Literal["mean"]

    @property
    def skips_padding(self) -> bool:
        return self.value == "mean"

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given, allow_complex=self.value != "mean")
        return super().output_type(given)

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.value == "mean"

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        if self.value != "mean":
            return {}
        moments = analyze(Moments, tf.reshape(batch.real(), [-1, 1, 1]))
        return {"mean": moments[1, 0], "count": tf.cast(moments[0, 0], tf.int64)}

    def review(self, constants: Constants) -> Iterator[str]:
        if constants and not (constants["count"] and np.isfinite(constants["mean"])):
            raise StepError("found no finite mean in the split `train`. Fill with a number")
        yield from ()

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        if batch.is_complex:
            values = tf.cast(batch.vectors(), tf.float64)
            finite = tf.reduce_all(tf.math.is_finite(values), axis=-1, keepdims=True)
            fill = tf.constant([self.value, 0], tf.float64)
        else:
            values = batch.real()
            finite = tf.math.is_finite(values)
            fill = constants["mean"] if constants else tf.constant(self.value, tf.float64)
        return batch.with_values(tf.where(finite, values, fill))

    def carry_missing(self, missing: Values) -> Values:
        return np.zeros_like(missing)
