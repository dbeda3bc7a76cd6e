"""fill_missing."""

from collections.abc import Iterator, Sequence
from typing import Literal

from arrayfeed.schema import FeatureType, Values
from arrayfeed.transforms.column import Column
from arrayfeed.transforms.lazy import np, tf
from arrayfeed.transforms.step import Analyze, Constants, Number, Step, StepError, require_numbers
from arrayfeed.transforms.summaries import Moments


class FillMissing(Step):
    """Replace NaN and infinities with a number, or with the mean of the finite training values."""

    name = "fill_missing"
    example = "fill_missing: 0, or fill_missing: mean"
    shorthand = "value"
    takes_complex = True

    value: Number | Literal["mean"]

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given, allow_complex=self.value != "mean")
        return super().output_type(given)

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.value == "mean"

    def fit(self, column: Column, analyze: Analyze) -> Constants:
        if self.value != "mean":
            return {}
        moments = analyze(Moments, tf.reshape(column.real(), [-1, 1, 1]))
        return {"mean": moments[1, 0], "count": tf.cast(moments[0, 0], tf.int64)}

    def review(self, constants: Constants) -> Iterator[str]:
        if constants and not (constants["count"] and np.isfinite(constants["mean"])):
            raise StepError("found no finite mean in the split `train`. Fill with a number")
        yield from ()

    def forward(self, column: Column, constants: Constants) -> Column:
        if column.is_complex:
            values = tf.cast(column.vectors(), tf.float64)
            finite = tf.reduce_all(tf.math.is_finite(values), axis=-1, keepdims=True)
            fill = tf.constant([self.value, 0], tf.float64)
        else:
            values = column.real()
            finite = tf.math.is_finite(values)
            fill = constants["mean"] if constants else tf.constant(self.value, tf.float64)
        return column.with_values(tf.where(finite, values, fill))

    def carry_missing(self, missing: Values) -> Values:
        return np.zeros_like(missing)
