"""threshold, vocabulary, one_hot and argmax."""

import math
import struct
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictInt, StrictStr, field_validator

from arrayfeed.schema import FITTED, FeatureType, Shape, Values
from arrayfeed_transforms.arrays.libraries import (
    Fault,
    Operand,
    arange,
    astype,
    checked,
    constant,
    dtype_of,
    is_float,
    is_tracked,
    length_of,
    library,
    namespace,
    to_numpy,
)
from arrayfeed_transforms.arrays.operands import maximum, minimum, places_in, reshape, take
from arrayfeed_transforms.lazy import np
from arrayfeed_transforms.steps.base import (
    Constants,
    FittedStep,
    Number,
    Refusal,
    Step,
    StepError,
    Training,
    require_numbers,
)
from arrayfeed_transforms.summaries import MAX_LABELS, Extremes, Labels

MAX_ONE_HOT = 65_536
_LABELS_SHOWN = 8
_FLOAT_CODES = {"float16": "<e", "float32": "<f", "float64": "<d"}
_FLOAT_MAX = {"float16": 65504.0, "float32": 3.4028234e38, "float64": sys.float_info.max}


class Classifier(Step):
    """Gives ids from 0, of classes whose number it knows."""

    def classes(self, constants: Constants) -> Any:
        raise NotImplementedError


class Threshold(Classifier):
    """Gives the id 1 where a value is above the level, and 0 elsewhere. A NaN stops the run.

    As in NumPy, 0.1 beside float32 values means the float32 that is nearest to 0.1.
    """

    name, units = "threshold", "none"
    examples = ("threshold: 0.5",)
    shorthand = "level"

    level: Number

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        return FeatureType("int64", given.shape)

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        """As in NumPy and in `where`, 0.1 means the float32 that is nearest, for such values."""
        dtype, level = dtype_of(values), self.level
        if not is_float(values):
            level = math.floor(level)
            values = astype(values, "float32" if np.can_cast(dtype, "float32") else "float64")
        if abs(level) > _FLOAT_MAX[dtype_of(values)]:
            values = astype(values, "float64")
        return astype(values > constant(float(level), values), "int64")

    def classes(self, constants: Constants) -> int:
        return 2

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        return Refusal(namespace(values).isnan(values), values) if is_float(values) else None

    def explain(self, value: str, constants: Constants) -> str:
        return "`threshold` got NaN, which is on neither side. Put `fill_missing` before it."


class Vocabulary(FittedStep, Classifier):
    """Turns labels, text or numbers, into ids from 0: in the listed order, or else sorted.

    Without a list, it has the labels of the training split, and at most 1,000,000. Text sorts by
    code point, so `10` comes before `9` and `Z` before `a`.
    """

    name, units = "vocabulary", "none"
    examples = ("vocabulary", "vocabulary: [cat, dog]")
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

    def fit(self, training: Training, given: FeatureType) -> Constants:
        if self.values is None:
            return {"values": training.summary(Labels, lambda values: reshape(values, [-1, 1, 1]))}
        return {"values": np.array(self.values, given.numpy_dtype.replace("bool", "uint8"))}

    def classes(self, constants: Constants) -> Any:
        return length_of(constants["values"])

    def review(self, constants: Constants) -> Iterator[str]:
        if len(constants["values"]) > MAX_LABELS:
            raise StepError(
                f"found more than {MAX_LABELS:,} different labels, which is the limit. "
                "Check that the feature holds labels and not measurements"
            )
        yield from ()

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        labels = constants["values"]
        if not given.is_text:
            dtype = _compared_as(labels, given)
            labels, values = astype(labels, dtype), astype(values, dtype)
        return places_in(labels, values)

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        return Refusal(self.forward(values, constants, given) < 0, values)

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
        numbers = _as_numbers(values)
        fault = _faulted(
            f"has the ids 0 to {len(labels) - 1}, but got {{}}. Take the argmax of scores first, "
            "or round a single score"
        )
        ids = astype(checked(numbers, ~_is_id(numbers, len(labels)), numbers, fault), "int64")
        if given.is_text and library(ids) in ("torch", "jax"):  # They have no text.
            if is_tracked(ids):
                raise StepError("gives text, which a traced function cannot. Undo it outside")
            ids = to_numpy(ids)
        return take(constant(labels, ids, dtype_of(labels)), ids)


class OneHot(FittedStep):
    """Turns ids from 0 into vectors on a new last axis, of at most 65,536 places.

    Without a number, their length is that of the vocabulary before it, or 2 after `threshold`, and
    otherwise the largest training id plus 1. Its inverse takes the largest score.
    """

    name, units = "one_hot", "none"
    examples = ("one_hot", "one_hot: 10")
    shorthand = "size"

    size: Annotated[int, Field(strict=True, ge=1, le=MAX_ONE_HOT)] | None = None

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        if FITTED in given.shape:
            raise StepError("needs ids, but gets the vectors of an earlier `one_hot`")
        return FeatureType("float32", (*given.shape, self.size or FITTED))

    def needs_fit(self, earlier: Sequence[Step]) -> bool:
        changes = [step for step in earlier if not step.only_moves]
        return self.size is None and not (changes and isinstance(changes[-1], Classifier))

    def fit(self, training: Training, given: FeatureType) -> Constants:
        size = self.size or training.classes
        if size is None:
            largest = training.summary(Extremes, _as_one_group)[1, 0]
            size = astype(minimum(maximum(largest, 0), 2**53), "int64") + 1
        return {"size": np.int64(size) if library(size) == "numpy" else size}

    def review(self, constants: Constants) -> Iterator[str]:
        if constants["size"] > MAX_ONE_HOT:
            raise StepError(
                f"would make vectors of {int(constants['size']):,} values, and the limit is "
                f"{MAX_ONE_HOT:,}. Number sparse ids with `vocabulary` first, or store the ids"
            )
        yield from ()

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        numbers, size = _as_numbers(values), constants["size"]
        if library(size) == "numpy":  # `review` refuses too many; till then they must fit memory.
            size = int(size) if 0 < size <= MAX_ONE_HOT else 1
        return astype(numbers[..., None] == constant(arange(size, numbers), numbers), "float32")

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        return Refusal(~_is_id(_as_numbers(values), constants["size"]), values)

    def explain(self, value: str, constants: Constants) -> str:
        return (
            f"`one_hot` takes whole ids from 0 to {int(constants['size']) - 1}, but got {value}. "
            "Put `vocabulary` before it, or `offset: -1` for ids that start at 1, or give the "
            "number of classes as `one_hot: N`."
        )

    def inverse(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        xp = namespace(values)
        fault = _faulted("cannot find the largest of scores that hold NaN")
        return xp.argmax(checked(values, xp.isnan(values), values, fault), axis=-1)


class Argmax(Step):
    """The place of the first largest value on the last axis, which goes. A NaN stops the run."""

    name, units = "argmax", "none"
    examples = ("argmax",)

    def output_type(self, given: FeatureType) -> FeatureType:
        require_numbers(given)
        if not given.shape or not given.shape[-1]:
            raise StepError(f"needs a last axis of one fixed length, but gets {given}")
        return FeatureType("int64", given.shape[:-1])

    def axes_in(self, shape: Shape) -> Sequence[int]:
        return [-1]

    def forward(self, values: Operand, constants: Constants, given: FeatureType) -> Operand:
        numbers = astype(values, "float64") if given.dtype == "uint64" else _as_numbers(values)
        return namespace(values).argmax(numbers, axis=-1)

    def refuse(self, values: Operand, constants: Constants, given: FeatureType) -> Refusal | None:
        return Refusal(namespace(values).isnan(values), values) if is_float(values) else None

    def explain(self, value: str, constants: Constants) -> str:
        return "`argmax` got NaN, so no value is the largest. Put `fill_missing` before it."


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


def _compared_as(labels: Operand, given: FeatureType) -> str:
    """Libraries differ in the last digits of what earlier steps compute, so those are left out."""
    if "float" not in given.dtype:
        return "int64"
    if given.dtype == "float64" or library(labels) != "numpy":
        return "float64"
    return "float32" if len(np.unique(labels.astype("float32"))) == len(labels) else "float64"


def _as_numbers(values: Operand) -> Operand:
    """In a type that holds every id, and that every library can compare."""
    if not is_float(values):
        return astype(values, "int64")
    return astype(values, "float32") if dtype_of(values) == "float16" else values


def _as_one_group(values: Operand) -> Operand:
    return reshape(astype(values, "float64"), [-1, 1, 1])


def _is_id(numbers: Operand, size: Any) -> Operand:
    inside = (numbers >= 0) & (numbers < constant(size, numbers))
    return inside & (numbers == namespace(numbers).floor(numbers)) if is_float(numbers) else inside


def _faulted(problem: str) -> Fault:
    """`problem` may have {} for the value."""
    return lambda _, value: StepError(
        problem.format("another value" if value is None else f"{value:g}")
    )
