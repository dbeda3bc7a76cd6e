"""threshold, vocabulary, one_hot and argmax."""

import struct
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt, StrictStr, field_validator

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.lazy import Tensor, np, tf
from arrayfeed_transforms.steps.base import (
    Analyze,
    Constants,
    Number,
    Refusal,
    Step,
    StepError,
    require_numbers,
)
from arrayfeed_transforms.steps.operands import Operand, checked, library, widened
from arrayfeed_transforms.summaries import MAX_LABELS, Extremes, Labels
from arrayfeed_transforms.tensor_batch import FITTED, TensorBatch

MAX_ONE_HOT = 65_536
_LABELS_SHOWN = 8
_FLOAT_CODES = {"float16": "<e", "float32": "<f", "float64": "<d"}
_FLOAT_MAX = {"float16": 65504.0, "float32": 3.4028234e38, "float64": sys.float_info.max}


class Threshold(Step):
    """x > k, as the id 0 or 1."""

    name, units = "threshold", "none"
    example = "threshold: 0.5"
    shorthand = "level"

    level: Number

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        return FeatureType("int64", given.shape)

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        """As in NumPy and in `where`, 0.1 means the float32 that is nearest, for such values."""
        level, dtype = self.level, batch.values.dtype
        if dtype.is_floating and abs(level) <= _FLOAT_MAX[dtype.name]:
            level = float(dtype.as_numpy_dtype(level))
        ids = tf.cast(batch.real() > tf.constant(level, tf.float64), tf.int64)
        return replace(batch.with_values(ids), classes=tf.constant(2, tf.int64))

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal | None:
        is_float = batch.values.dtype.is_floating
        return Refusal(tf.math.is_nan(batch.values), batch.values) if is_float else None

    def explain(self, value: str, constants: Constants) -> str:
        return "`threshold` got NaN, which is on neither side. Put `fill_missing` before it."

    def carry_missing(self, missing: Values) -> Values:
        return np.zeros_like(missing)


class Vocabulary(Step):
    """Labels to 0-based ids: in the given order, or the training labels in sorted order."""

    name, units = "vocabulary", "none"
    example = "vocabulary, or vocabulary: [cat, dog]"
    shorthand = "values"

    values: (
        Annotated[tuple[StrictStr | StrictBool | StrictInt | Number, ...], Field(min_length=1)]
        | None
    ) = None

    @field_validator("values")
    @classmethod
    def _distinct(cls, values: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
        for label, count in Counter(values or ()).items():
            if count > 1:
                raise ValueError(f"lists {label!r} more than once")
        return values

    def output_type(self, given: FeatureType) -> FeatureType:
        if not given.is_text:
            require_numbers(given)
        for label in self.values or ():
            if not _can_hold(given.dtype, label):
                remedy = "Put it in quotes" if given.is_text else "Correct or remove it"
                raise StepError(f"lists {label!r}, but the labels are {given.dtype}. {remedy}")
        if self.values and given.dtype in _FLOAT_CODES:
            code = _FLOAT_CODES[given.dtype]
            if len({struct.pack(code, label) for label in self.values}) < len(self.values):
                raise StepError(f"lists two numbers that are the same {given.dtype}. Remove one")
        return FeatureType("int64", given.shape)

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        return self.values is None

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        dtype = batch.values.dtype
        if self.values is None:
            return {"values": tf.convert_to_tensor(analyze(Labels, batch.values), dtype)}
        return {"values": tf.constant(np.array(self.values, dtype.as_numpy_dtype), dtype)}

    def review(self, constants: Constants) -> Iterator[str]:
        if len(constants["values"]) > MAX_LABELS:
            raise StepError(
                f"found more than {MAX_LABELS:,} different labels, which is the limit. "
                "Check that the feature holds labels and not measurements"
            )
        yield from ()

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        # tf.unique numbers values as they first appear. Unlike a lookup table it has no state
        # and no file, so the graph can be copied into any model.
        known, labels = _comparable(constants["values"]), _comparable(batch.values)
        _, numbers = tf.unique(tf.concat([known, tf.reshape(labels, [-1])], axis=0), tf.int64)
        size = tf.size(constants["values"], tf.int64)
        ids = tf.reshape(numbers[size:], tf.shape(labels))
        ids = tf.where(ids < size, ids, tf.constant(-1, tf.int64))
        return replace(batch.with_values(ids), classes=size)

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal:
        return Refusal(result.values < 0, batch.values)

    def explain(self, value: str, constants: Constants) -> str:
        labels = constants["values"]
        shown = ", ".join(map(show_label, labels[:_LABELS_SHOWN]))
        if len(labels) > _LABELS_SHOWN:
            shown += f" and {len(labels) - _LABELS_SHOWN:,} more"
        problem = f"the label {value} is not in the vocabulary ({shown})"
        if self.values is not None:
            return f"{problem}. Add it to the list, or leave such samples out with `where`."
        return (
            f"{problem}, which holds the labels of the split `train`. "
            "List every label with `vocabulary: [...]`, or leave such samples out with `where`."
        )

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        labels: Values = constants["values"]
        labels = labels.astype(bool) if given.dtype == "bool" else labels
        numbers, xp = widened(values), library(values)
        ids = checked(
            numbers,
            ~((numbers == xp.floor(numbers)) & (numbers >= 0) & (numbers < len(labels))),
            lambda found: (
                f"has the ids 0 to {len(labels) - 1}, but got {found}. "
                "Take the argmax of scores first"
            ),
        )
        return xp.take(labels, xp.asarray(ids, np.int64), axis=0)


class OneHot(Step):
    """Ids to vectors on a new last axis: of N, of the vocabulary's length, or as training needs."""

    name, units = "one_hot", "none"
    example = "one_hot, or one_hot: 10"
    shorthand = "size"

    size: Annotated[int, Field(strict=True, ge=1, le=MAX_ONE_HOT)] | None = None

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        if FITTED in given.shape:
            raise StepError("needs ids, but gets the vectors of an earlier `one_hot`")
        return FeatureType("float32", (*given.shape, self.size or FITTED))

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        changes = [step for step in earlier if not step.only_moves]
        has_classes = changes and isinstance(changes[-1], Vocabulary | Threshold)
        return self.size is None and not has_classes

    def fit(self, batch: TensorBatch, analyze: Analyze) -> Constants:
        if self.size is not None:
            return {"size": tf.constant(self.size, tf.int64)}
        if batch.classes is not None:
            return {"size": batch.classes}
        extremes = analyze(Extremes, tf.reshape(batch.real(), [-1, 1, 1]))
        known = tf.get_static_value(extremes)
        if known is None:  # Not fitted yet. Once it is, the size must be part of the shape.
            return {"size": tf.cast(extremes[1, 0], tf.int64) + 1}
        return {"size": tf.constant(int(np.clip(known[1, 0], 0, 2**53)) + 1, tf.int64)}

    def review(self, constants: Constants) -> Iterator[str]:
        if constants["size"] > MAX_ONE_HOT:
            raise StepError(
                f"would make vectors of {int(constants['size']):,} values, and the limit is "
                f"{MAX_ONE_HOT:,}. Number sparse ids with `vocabulary` first, or store the ids"
            )
        yield from ()

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        size = tf.get_static_value(constants["size"])
        if size is None:
            size = tf.cast(constants["size"], tf.int32)
        else:  # `review` refuses a size past the limit; until then it must not exhaust memory.
            size = tf.constant(int(size) if 0 < size <= MAX_ONE_HOT else 1)
        numbers = batch.real()
        ids = tf.where(_is_id(numbers, size), numbers, tf.constant(-1, tf.float64))
        return batch.with_last_axis(tf.one_hot(tf.cast(ids, tf.int64), size), size)

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal:
        size = tf.shape(result.vectors())[-1]
        return Refusal(~_is_id(batch.real(), size), batch.values)

    def explain(self, value: str, constants: Constants) -> str:
        return (
            f"`one_hot` takes whole ids from 0 to {int(constants['size']) - 1}, but got {value}. "
            "Put `vocabulary` before it, or `offset: -1` for ids that start at 1, or give the "
            "number of classes as `one_hot: N`."
        )

    def carry_missing(self, missing: Values) -> Values:
        return np.zeros((*missing.shape, 1), bool)

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        xp, problem = library(values), "cannot find the largest of scores that hold NaN"
        return xp.argmax(checked(values, xp.isnan(values), lambda _: problem), axis=-1)


class Argmax(Step):
    """The place of the first largest value along the last axis, which is removed."""

    name, units = "argmax", "none"
    example = "argmax"

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        if not given.shape or not given.shape[-1]:
            raise StepError(f"needs a last axis of one fixed length, but gets {given}")
        return FeatureType("int64", given.shape[:-1])

    def forward(self, batch: TensorBatch, constants: Constants) -> TensorBatch:
        vectors = batch.vectors()
        if vectors.dtype != tf.int64:  # float64 would round large ids.
            vectors = tf.cast(vectors, tf.float64)
        return batch.without_last_axis(tf.argmax(vectors, axis=-1, output_type=tf.int64))

    def refuse(self, batch: TensorBatch, result: TensorBatch) -> Refusal | None:
        if not batch.values.dtype.is_floating:
            return None
        mask = tf.reduce_any(tf.math.is_nan(batch.vectors()), axis=-1)
        return Refusal(mask, tf.fill(tf.shape(mask), float("nan")))

    def explain(self, value: str, constants: Constants) -> str:
        return "`argmax` got NaN, so no value is the largest. Put `fill_missing` before it."

    def carry_missing(self, missing: Values) -> Values:
        return np.zeros(missing.shape[:-1], bool)


def show_label(label: object) -> str:
    return repr(label) if isinstance(label, str) else str(label)


def _can_hold(dtype: str, label: str | float) -> bool:
    if isinstance(label, str) or dtype == "string":
        return isinstance(label, str) and dtype == "string"
    if dtype in _FLOAT_MAX:
        return abs(label) <= _FLOAT_MAX[dtype]
    bits = 1 if dtype == "bool" else int(dtype.removeprefix("u").removeprefix("int"))
    low = -(1 << (bits - 1)) if dtype.startswith("int") else 0
    return label == int(label) and low <= label < low + (1 << bits)


def _comparable(labels: Tensor) -> Tensor:
    if labels.dtype == tf.string:
        return labels
    return tf.cast(labels, tf.int64 if labels.dtype.is_integer else tf.float64)


def _is_id(numbers: Tensor, size: Tensor) -> Tensor:
    whole = tf.equal(numbers, tf.floor(numbers))
    return whole & (numbers >= 0) & (numbers < tf.cast(size, tf.float64))
