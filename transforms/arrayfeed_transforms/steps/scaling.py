"""standardize and minmax: subtract a fitted center, and divide by a fitted spread."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import StrictStr

from arrayfeed.schema import FeatureType, format_shape
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps import per as groups
from arrayfeed_transforms.steps.base import Analyze, Constants, Step, StepError
from arrayfeed_transforms.steps.operands import Operand, is_array
from arrayfeed_transforms.steps.per import Per, PerOption
from arrayfeed_transforms.summaries import Extremes, Moments
from arrayfeed_transforms.tensor_batch import FITTED, TensorBatch

_ROUNDING = 2.0**-50
"""A spread below this share of the center is rounding, as between the vector and scalar forms of
one logarithm. Dividing by it would turn constant input into noise."""


class Scaler(Step):
    """Where the spread is 0, values are only centered."""

    per: PerOption | None = None
    like: StrictStr | None = None
    padding: Literal["skip", "count"] | None = None

    @property
    def skips_padding(self) -> bool:
        return self.padding == "skip"

    @property
    def grouping(self) -> Per:
        return "global" if self.per is None else self.per

    @property
    def like_feature(self) -> str | None:
        return self.like

    @property
    def per_sample(self) -> bool:
        return self.per == "sample"

    def made_like(self, given: FeatureType, source: Self, source_given: FeatureType) -> Self:
        per = source.grouping
        if self.per not in (None, per):
            raise StepError(
                f"has another `per` than {self.like!r}, which it is `like`. Remove `per`"
            )
        if per != "sample":
            ours, theirs = (groups.constant_shape(per, kind) for kind in (given, source_given))
            if ours != theirs or FITTED in ours:
                raise StepError(
                    f"needs constants of the shape {_show(ours)}, but those of {self.like!r} have "
                    f"the shape {_show(theirs)}. Give both features one known shape, or remove "
                    "`like`"
                )
        return self.model_copy(update={"per": per})

    def fit_options(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"padding"})

    def center_and_spread(self, constants: Constants) -> tuple[Any, Any]:
        raise NotImplementedError

    def output_type(self, given: FeatureType) -> FeatureType:
        result = super().output_type(given)
        if 0 in given.shape:
            raise StepError(f"needs values, but the samples are empty: {given}. Remove the step")
        if self.like is None or self.per != "sample":
            groups.constant_shape(self.grouping, given)
        return result

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.like is None and self.per != "sample"

    def review(self, constants: Constants) -> Iterator[str]:
        if not constants or self.like is not None:
            return
        with np.errstate(all="ignore"):
            center, spread = self.center_and_spread(constants)
        if not (np.isfinite(center).all() and np.isfinite(spread).all()):
            raise StepError("overflows float64 on these values. Put `scale` or `log` before it")
        if not _is_real(center, spread).any():
            yield "found no spread in the split `train`, so it only centers the values"

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        with np.errstate(all="ignore"):
            center, spread = self.center_and_spread(constants)
            where = np.where if is_array(spread) else tf.where
            factor = 1 / where(_is_real(center, spread), spread, np.float64(1))
        # A spread that overflowed would silently give zeros, whereas the writer reports a NaN.
        factor = where(abs(spread) < np.inf, factor, np.float64(np.nan))
        centered = batch.real() - groups.spread(center, batch, self.grouping)
        return batch.with_values(centered * groups.spread(factor, batch, self.grouping))

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        if self.per == "sample":
            raise StepError("with `per: sample` keeps no constants, so it has no inverse")
        center, spread = self.center_and_spread(constants)
        spread = np.where(_is_real(center, spread), spread, 1.0)
        scaled = values * groups.spread_array(spread, values, self.grouping)
        return scaled + groups.spread_array(center, values, self.grouping)


class Standardize(Scaler):
    """(x - mean) / std, with the mean and standard deviation of the training values."""

    name = "standardize"
    example = "standardize, standardize: {per: {axis: -1}} or standardize: {like: FEATURE}"

    def center_and_spread(self, constants: Constants) -> tuple[Any, Any]:
        return constants["mean"], constants["std"]

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        if self.per == "sample":
            return _moments_of_samples(batch)
        moments = analyze(Moments, groups.grouped(batch, self.grouping))
        mean, std = (groups.shaped(moments[row], batch, self.grouping) for row in (1, 2))
        return {"mean": mean, "std": std}


class MinMax(Scaler):
    """(x - min) / (max - min), with the extremes of the training values. Does not clip."""

    name = "minmax"
    example = "minmax, minmax: {per: {axis: -1}} or minmax: {like: FEATURE}"

    def center_and_spread(self, constants: Constants) -> tuple[Any, Any]:
        return constants["min"], constants["max"] - constants["min"]

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        if self.per == "sample":
            values = batch.real()
            low = groups.reduce_samples(_finite_or(values, np.inf), batch, "min")
            high = groups.reduce_samples(_finite_or(values, -np.inf), batch, "max")
        else:
            extremes = analyze(Extremes, groups.grouped(batch, self.grouping))
            low, high = (groups.shaped(extremes[row], batch, self.grouping) for row in (0, 1))
        found, zero, where = low <= high, np.float64(0), np.where if is_array(low) else tf.where
        return {"min": where(found, low, zero), "max": where(found, high, zero)}


def _show(shape: tuple[int, ...]) -> str:
    return format_shape(tuple(None if n == FITTED else n for n in shape))


def _is_real(center: Any, spread: Any) -> Any:
    return spread > abs(center) * _ROUNDING


def _finite_or(values: Tensor, other: float) -> Tensor:
    return tf.where(tf.math.is_finite(values), values, tf.constant(other, tf.float64))


def _moments_of_samples(batch: TensorBatch) -> Constants:
    values = batch.real()
    finite = tf.math.is_finite(values)
    count = tf.maximum(groups.reduce_samples(tf.cast(finite, tf.float64), batch, "sum"), 1)

    def average(terms: Tensor) -> Tensor:
        terms = tf.where(finite, terms, tf.zeros([], tf.float64))
        return groups.reduce_samples(terms, batch, "sum") / count

    # The second pass corrects the first one's rounding, so a constant sample has no spread.
    rough = average(values)
    deviations = values - groups.spread(rough, batch, "sample")
    shift = average(deviations)
    std = tf.sqrt(tf.maximum(average(tf.square(deviations)) - tf.square(shift), 0))
    return {"mean": rough + shift, "std": std}
