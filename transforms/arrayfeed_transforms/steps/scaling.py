"""standardize, minmax and robust_scale: subtract a center, and divide by a spread."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StrictStr, model_validator

from arrayfeed.schema import FITTED, FeatureType, Shape, format_shape
from arrayfeed_transforms import quartiles
from arrayfeed_transforms.arrays.libraries import (
    Operand,
    arange,
    astype,
    constant,
    dtype_of,
    library,
    namespace,
)
from arrayfeed_transforms.arrays.operands import (
    for_each_sample,
    lengths_of,
    maximum,
    pad,
    reshape,
    take,
    where,
)
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps import per as groups
from arrayfeed_transforms.steps.base import (
    Constants,
    FittedStep,
    Number,
    Positive,
    Step,
    StepError,
    Training,
)
from arrayfeed_transforms.steps.per import Per, PerOption
from arrayfeed_transforms.summaries import Extremes, Moments, Summarizer

_ROUNDING = 2.0**-50
"""A spread below this share of the center is rounding, as between the vector and scalar forms of
one logarithm. Dividing by it would turn constant input into noise."""


class Scaler(FittedStep):
    """Where the spread is 0, values are only centered."""

    keys: ClassVar[tuple[str, str]]
    """The names of its two constants."""
    summarizer: ClassVar[Summarizer]
    """Its result ends with a row for each of those."""
    max_groups: ClassVar[int] = groups.MAX_GROUPS

    per: PerOption | None = None
    """What has constants of its own. Default: `global`, the whole feature.

    `{axis: N}` is each place along that axis, as for channels; its length must be fixed. `element`
    is each place of a sample of fixed shape. `sample` is short for `within: sample`.
    """
    within: Literal["sample"] | None = None
    """Scales each sample by its own values. Nothing is fitted then, and there is no inverse."""
    like: StrictStr | None = None
    """Another feature, whose step of this name lends its constants, `per` and `within`.

    If both features have the step several times, they pair up in order. Under `within`, the
    constants are those of the other feature in the same sample.
    """
    padding: Literal["skip", "count"] | None = None
    """`count` includes in the fit what `pad_or_crop` or a window's `pad` adds. Default: `skip`."""

    def measure(self, lines: Operand, finite: Operand) -> tuple[Operand, Operand]:
        """Its constants for each line along the last axis, of the `finite` values."""
        raise NotImplementedError

    def center_and_spread(self, constants: Constants) -> tuple[Operand, Operand]:
        return constants[self.keys[0]], constants[self.keys[1]]

    @property
    def per_sample(self) -> bool:
        """Whether each sample has constants of its own."""
        return "sample" in (self.per, self.within)

    @property
    def grouping(self) -> Per:
        return "global" if self.per is None or self.per == "sample" else self.per

    @property
    def keeps_constants(self) -> bool:
        return not self.per_sample

    @property
    def skips_padding(self) -> bool:
        return self.padding == "skip"

    def made_like(self, given: FeatureType, source: Self, source_given: FeatureType) -> Self:
        """This step, set up to use the constants of `source`. Raises StepError on a misfit."""
        if self.per is not None and self.grouping != source.grouping:
            raise StepError(
                f"has another `per` than {self.like!r}, which it is `like`. Remove `per`"
            )
        if self.per_sample and not source.per_sample:
            raise StepError(
                f"works within each sample, unlike {self.like!r}, which it is `like`. Remove "
                f"`{'within' if self.within else 'per'}`"
            )
        ours, theirs = (groups.constant_shape(source.grouping, k) for k in (given, source_given))
        if ours != theirs or FITTED in ours:
            raise StepError(
                f"needs constants of the shape {_show(ours)}, but those of {self.like!r} have "
                f"the shape {_show(theirs)}. Give both features one known shape, or remove `like`"
            )
        per = "global" if source.per is None else source.per
        return self.model_copy(update={"per": per, "within": source.within})

    def output_type(self, given: FeatureType) -> FeatureType:
        result = super().output_type(given)
        if 0 in given.shape:
            raise StepError(f"needs values, but the samples are empty: {given}. Remove the step")
        limit = groups.MAX_GROUPS if self.per_sample else self.max_groups
        shape = groups.constant_shape(self.grouping, given, limit)
        if self.per_sample and self.like is None and len(shape) == len(given.shape):
            raise StepError(
                f"within each sample of {given} would have one value in each group, and make "
                "every value 0. Use a `per` with larger groups, or fit it on all samples"
            )
        return result

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return groups.group_axes(self.grouping, shape)

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.like is None and not self.per_sample

    def fit(self, training: Training, given: FeatureType) -> Constants:
        per, shape = self.grouping, given.shape
        rows = training.summary(self.summarizer, lambda batch: groups.grouped(batch, per, shape))
        first, second = (groups.shaped(rows[row], per, shape) for row in (-2, -1))
        return dict(zip(self.keys, (first, second), strict=True))

    def of_samples(self, values: Operand, given: FeatureType) -> Operand:
        """Each sample's own constants, as `[sample, group, key]`."""
        lines, xp = groups.grouped_by_sample(values, self.grouping, given.shape), namespace(values)
        finite = xp.isfinite(lines)
        if given.varies:  # An empty line has no extremes.
            lines, finite = pad(lines, -1, 0, 1), pad(finite, -1, 0, 1)
        return xp.stack(self.measure(where(finite, lines, 0), finite), axis=-1)

    def review(self, constants: Constants) -> Iterator[str]:
        if self.like is not None:
            return
        with np.errstate(all="ignore"):
            center, spread = self.center_and_spread(constants)
        if not (np.isfinite(center).all() and np.isfinite(spread).all()):
            raise StepError("overflows float64 on these values. Put `scale` or `log` before it")
        if not _is_real(center, spread).any():
            yield "found no spread in the split `train`, so it only centers the values"

    def _broadcast(self, constants: Constants, given: FeatureType) -> Iterator[Operand]:
        """The center, and the spread or 1."""
        center, spread = self.center_and_spread(constants)
        # A spread that overflowed would silently give zeros, whereas the writer reports a NaN.
        spread = where(spread < np.inf, where(_is_real(center, spread), spread, 1), np.nan)
        for part in (center, spread):
            yield groups.spread(part, self.grouping, given.shape, by_sample=self.per_sample)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        center, spread = self._broadcast(constants, given)
        if self.per_sample:  # A NaN would reach the constants' gradient, and so the whole sample's.
            finite = namespace(values).isfinite(values)
            centered = where(finite, values, 0) - constant(center, values)
            return where(finite, centered * constant(1 / spread, values), values)
        centered = values - for_each_sample(center, values)
        scaled = centered * for_each_sample(1 / spread, values)
        if dtype_of(values) == "float32" and library(center) == "numpy":
            lost = center - center.astype("float32")  # It may be much beside a small spread.
            return scaled - constant(lost / spread, values)
        return scaled

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        if self.per_sample:
            raise StepError("within each sample keeps no constants, so it has no inverse")
        center, spread = self._broadcast(constants, given)
        return values * constant(spread, values) + constant(center, values)


class Standardize(Scaler):
    """`(x - mean) / std`, with the mean and the population standard deviation of `train`."""

    name, keys, summarizer = "standardize", ("mean", "std"), Moments
    examples = (
        "standardize",
        "standardize: {per: {axis: -1}}",
        "standardize: {like: FEATURE}",
        "standardize: {mean: 0.5, std: 0.25}",
    )

    mean: Number | Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    """A given mean, in place of a fit: a number, or a list along the axis of `per`."""
    std: Positive | Annotated[tuple[Positive, ...], Field(min_length=1)] | None = None
    """The given standard deviation that goes with it."""

    @model_validator(mode="after")
    def _is_given_whole(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("needs both `mean` and `std`, or neither")
        if self.mean is None:
            return self
        if self.like or self.per_sample:
            raise ValueError("has `mean` and `std`, so it takes none from a feature or a sample")
        if not _is_real(max(map(abs, _listed(self.mean))), min(_listed(self.std))):
            raise ValueError("has a `std` that is lost in the rounding of its `mean`")
        if self._lists and not isinstance(self.per, int):
            raise ValueError(
                "has a list of constants, so it needs their axis, as in `per: {axis: -1}`"
            )
        return self

    @property
    def _lists(self) -> dict[str, int]:
        """The length of each given constant that is a list."""
        given = {"mean": self.mean, "std": self.std}
        return {key: len(value) for key, value in given.items() if isinstance(value, tuple)}

    def output_type(self, given: FeatureType) -> FeatureType:
        result = super().output_type(given)
        for key, length in self._lists.items():
            if groups.constant_shape(self.grouping, given) != (length,):
                raise StepError(
                    f"has {length} numbers in `{key}`, but the samples have the shape "
                    f"{_show(given.shape)}. Give one for each place along axis {self.per}"
                )
        return result

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.mean is None and super().needs_fit(earlier)

    def fit(self, training: Training, given: FeatureType) -> Constants:
        if self.mean is None:
            return super().fit(training, given)
        mean, std = np.broadcast_arrays(np.array(self.mean), np.array(self.std))
        return {"mean": mean.copy(), "std": std.copy()}

    def measure(self, lines: Operand, finite: Operand) -> tuple[Operand, Operand]:
        """On a scale from 0 to 1, where no square underflows and equal values have no spread."""
        xp, (low, high) = namespace(lines), _extremes(lines, finite)
        width = where(high > low, high - low, 1)
        count = maximum(xp.sum(constant(finite, lines), axis=-1), 1)
        shares = where(finite, (lines - low[..., None]) / width[..., None], 0)
        mean = xp.sum(shares, axis=-1) / count
        deviations = where(finite, shares - mean[..., None], 0)
        variance = xp.sum(deviations * deviations, axis=-1) / count
        std = where(high > low, xp.sqrt(where(high > low, variance, 1)), 0)  # No gradient at 0.
        return low + mean * width, std * width


class MinMax(Scaler):
    """`(x - min) / (max - min)`, with the extremes of `train`. Other splits may leave 0 to 1."""

    name, keys, summarizer = "minmax", ("min", "max"), Extremes
    examples = ("minmax", "minmax: {per: {axis: -1}}", "minmax: {like: FEATURE}")

    def center_and_spread(self, constants: Constants) -> tuple[Operand, Operand]:
        return constants["min"], constants["max"] - constants["min"]

    def measure(self, lines: Operand, finite: Operand) -> tuple[Operand, Operand]:
        return _extremes(lines, finite)


class RobustScale(Scaler):
    """`(x - median) / IQR`, as scikit-learn's `RobustScaler`, for data with outliers.

    The median and the quartiles of `train` are found to within a thousandth of the IQR. That takes
    two passes as a rule, three for hundreds of channels, and more for a small spread around a large
    value.
    """

    name, keys, summarizer = "robust_scale", ("median", "iqr"), quartiles.Search()
    max_groups = quartiles.MAX_GROUPS
    examples = ("robust_scale", "robust_scale: {per: {axis: -1}}", "robust_scale: {like: FEATURE}")

    def measure(self, lines: Operand, finite: Operand) -> tuple[Operand, Operand]:
        xp = namespace(lines)
        ordered = xp.sort(where(finite, lines, np.inf), axis=-1)
        ordered = reshape(where(ordered < np.inf, ordered, 0), [-1])
        last = maximum(xp.sum(astype(finite, "int64"), axis=-1) - 1, 0)
        rows, count, length = lengths_of(lines)
        starts = reshape(arange(rows * count, lines) * length, [rows, count])

        def quartile(number: int) -> Operand:
            below, above = (take(ordered, starts + (last * number + up) // 4) for up in (0, 3))
            return below + (above - below) * constant(last * number % 4, lines) / 4

        return quartile(2), quartile(3) - quartile(1)


def _listed(given: Any) -> tuple[float, ...]:
    return given if isinstance(given, tuple) else (given,)


def _show(shape: Shape) -> str:
    return format_shape(tuple(None if n == FITTED else n for n in shape))


def _is_real(center: Operand, spread: Operand) -> Operand:
    return spread > abs(center) * _ROUNDING


def _extremes(lines: Operand, finite: Operand) -> tuple[Operand, Operand]:
    """Both are 0 for a line without a finite value."""
    xp = namespace(lines)
    low = xp.min(where(finite, lines, np.inf), axis=-1)
    high = xp.max(where(finite, lines, -np.inf), axis=-1)
    return where(low <= high, low, 0), where(low <= high, high, 0)
