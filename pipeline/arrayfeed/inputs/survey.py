"""The survey: how many samples of what type each unit holds, from metadata alone."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.column_info import Part, describe_part, place_of
from arrayfeed.inputs.columns import Column, Reference, columns_of, merge_types
from arrayfeed.inputs.file_sets import Unit
from arrayfeed.inputs.file_values import FileValues
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources import open_source
from arrayfeed.sources.base import Selection, Source

_REMOTE_THREADS = 32
_UNITS_AT_ONCE = 256
_UNTYPED = Reference(FeatureType("float64", (0, 0)), "an empty cell")


@dataclass(frozen=True, slots=True)
class Skipped:
    unit: int
    place: int | None
    """The sample within the unit, or None for all of it."""
    reason: str


@dataclass(frozen=True)
class Survey:
    columns: tuple[Column, ...]
    references: tuple[Reference, ...]
    units: Sequence[Unit]
    parts: Sequence[tuple[Part, ...]]
    """For each unit, one per column; none if the unit has no samples or is skipped."""
    skipped: Sequence[Skipped]
    lenient: bool
    allow_pickle: bool
    linked: set[storage.FileInfo]
    """Other files that the inputs point to, as far as their metadata was followed."""

    @property
    def counts(self) -> Values:
        return np.array([parts[0].count if parts else 0 for parts in self.parts], np.int64)

    @property
    def first_indexes(self) -> Values:
        return np.cumsum(np.r_[0, self.counts])

    def first_types(self) -> dict[str, FeatureType]:
        """The raw types of one typical sample. Only the scan can tell whether shapes vary."""
        return merge_types(
            column.raw_types(typical.type.dtype, cast(Any, typical.type.shape), typical.where)
            for column, typical in zip(self.columns, self.references, strict=True)
        )


@contextmanager
def opened(
    unit: Unit, allow_pickle: bool, linked: set[storage.FileInfo]
) -> Iterator[Callable[[int], Source]]:
    """Gives a function that opens the unit's n-th file, once."""
    sources: dict[int, Source] = {}

    def source(number: int) -> Source:
        if number not in sources:
            file = unit.files[number]
            new = open_source(file.path, root=file.root, allow_pickle=allow_pickle, linked=linked)
            sources[number] = stack.enter_context(new)
        return sources[number]

    with ExitStack() as stack:
        try:
            yield source
        except (PermissionError, FileNotFoundError) as error:
            if all(error.filename != file.path for file in unit.files):
                raise
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def take_survey(
    config: Config,
    units: Sequence[Unit],
    *,
    trial: bool = False,
    progress: Callable[[int], None] = lambda done: None,
) -> Survey:
    surveyor = _Surveyor(config, units, trial)
    results: list[tuple[Part, ...] | InputError] = []
    remote = any(storage.is_remote(file.path) for file in units[0].files)
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        for start in range(0, len(units), _UNITS_AT_ONCE):
            some = units[start : start + _UNITS_AT_ONCE]
            results += (pool.map if remote else map)(surveyor.attempt, some)
            progress(len(results))
    columns = surveyor.columns
    references = tuple(_reference(n, c, units, results) for n, c in enumerate(columns))
    parts, skipped = [], []
    for number, (unit, result) in enumerate(zip(units, results, strict=True)):
        try:
            if isinstance(result, InputError):
                raise result
            _check_types(unit, result, columns, references)
        except InputError as error:
            if not surveyor.lenient:
                raise
            skipped.append(Skipped(number, None, str(error)))
            result = ()
        parts.append(result)
    survey = Survey(
        columns,
        references,
        units,
        parts,
        skipped,
        surveyor.lenient,
        config.allow_pickle,
        surveyor.linked,
    )
    if not any(parts):
        raise nothing_left(survey, skipped)
    return survey


def nothing_left(survey: Survey, skipped: Sequence[Skipped]) -> UsageError:
    if skipped:
        return UsageError(f"No sample is left: everything was skipped. First: {skipped[0].reason}")
    window = next((column.window for column in survey.columns if column.window), None)
    cause = f"as long as one window of {window.size:,} places" if window else "that has a sample"
    return UsageError(
        f"The input has no array {cause}, from {survey.units[0].files[0]} on. "
        "Check `path` and `sample_axis` with `arrayfeed inspect`."
    )


class _Surveyor:
    def __init__(self, config: Config, units: Sequence[Unit], trial: bool) -> None:
        self.columns = columns_of(config)
        self.lenient = config.on_error == "skip"
        self.linked: set[storage.FileInfo] = set()
        self._allow_pickle, self._trial = config.allow_pickle, trial
        self._values = {
            column.name: FileValues(column, config.features[column.name], units)
            for column in self.columns
            if column.from_
        }

    def attempt(self, unit: Unit) -> tuple[Part, ...] | InputError:
        try:
            with opened(unit, self._allow_pickle, self.linked) as source:
                return self._describe(unit, source)
        except InputError as error:
            if not self.lenient:
                raise
            return InputError(str(error))  # Without the traceback, which holds the open file.

    def _describe(self, unit: Unit, source: Callable[[int], Source]) -> tuple[Part, ...]:
        found: dict[str, _Found] = {}
        for column in self.columns:
            if not column.from_:
                path = str(unit.files[column.input])
                selection = source(column.input).select(unit.fill(column.path))
                part = describe_part(
                    selection, column, path, lenient=self.lenient, trial=self._trial
                )
                found[column.name] = _Found(column, path, selection, part)
        first, *others = found.values()
        for other in others:
            _check_aligned(first, other)
        if not (count := first.part.count):
            return ()
        return tuple(
            self._values[c.name].part(unit, source, count) if c.from_ else found[c.name].part
            for c in self.columns
        )


@dataclass(frozen=True, slots=True)
class _Found:
    column: Column
    path: str
    selection: Selection
    part: Part

    def __str__(self) -> str:
        return f"feature {self.column.name!r} ({place_of(self.path, self.column.path or '')})"


def _check_aligned(a: _Found, b: _Found) -> None:
    """Two columns must hold the same samples, array by array where both have several."""
    advice = "Check each `sample_axis` against the shapes that `arrayfeed inspect` shows."
    both_many = a.selection.many and b.selection.many and len(a.selection) == len(b.selection)
    x, y = a.part.lengths, b.part.lengths
    if x is not None and y is not None and (a.column.window or both_many):
        if len(x) != len(y):
            raise InputError(
                f"{a} has {len(x):,} arrays and {b} has {len(y):,}. Windows stay within an "
                "array, so every feature needs the same ones."
            )
        for i in np.flatnonzero(x != y)[:1]:
            within = f" in array {i + 1:,}" if len(x) > 1 else ""
            raise InputError(
                f"The lengths along `sample_axis` differ ({x[i]} and {y[i]}){within} between "
                f"{a} and {b}. {advice}"
            )
    if a.part.count != b.part.count:
        raise InputError(
            f"The sample counts differ ({a.part.count} and {b.part.count}) between {a} and {b}. "
            f"Every feature needs one value per sample. {advice}"
        )
    if both_many and len(a.selection) and a.selection.identity(0) and b.selection.identity(0):
        for i in range(len(a.selection)):
            if (one := a.selection.identity(i)) != (other := b.selection.identity(i)):
                raise InputError(
                    f"{a} and {b} do not line up: where one has {one!r}, the other has "
                    f"{other!r}. `*` must match the same names for both, and nested or 2-D cells "
                    "must have the same sizes."
                )


def _reference(
    number: int,
    column: Column,
    units: Sequence[Unit],
    results: Sequence[tuple[Part, ...] | InputError],
) -> Reference:
    """The dtype and rank that most units have, so that the odd file is the one that is blamed."""
    votes: Counter[tuple[str, int]] = Counter()
    examples: dict[tuple[str, int], Reference] = {}
    for unit, parts in zip(units, results, strict=True):
        if isinstance(parts, tuple) and parts and (type_ := parts[number].type):
            kind = (type_.dtype, len(type_.shape))
            votes[kind] += 1
            if kind not in examples:
                where = place_of(str(unit.files[column.input]), parts[number].label)
                examples[kind] = Reference(type_, where)
    return examples[votes.most_common(1)[0][0]] if votes else _UNTYPED


def _check_types(
    unit: Unit, parts: tuple[Part, ...], columns: Sequence[Column], references: Sequence[Reference]
) -> None:
    for part, column, reference in zip(parts, columns, references, strict=False):
        if part.type and part.extent:  # The scan checks the others, array by array.
            where = place_of(str(unit.files[column.input]), part.label)
            reference.check(part.type, where)
            column.raw_types(part.type.dtype, part.extent.shape, where)
