"""Surveying the files: reading their metadata, and checking it, to make the catalog."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import InputError
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import ColumnInfo, array_name, describe_column
from arrayfeed.inputs.columns import Column, Reference, columns_of
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.file_values import FileValues
from arrayfeed.schema import FeatureType
from arrayfeed.sources import open_source
from arrayfeed.sources.base import Selection, Source

_REMOTE_THREADS = 32
_FILE_SETS_AT_ONCE = 256
_UNTYPED = Reference(FeatureType("float64", (0, 0)), "an empty cell")

_Outcome = tuple[ColumnInfo, ...] | InputError


@contextmanager
def opened(
    file_set: FileSet, allow_pickle: bool, linked: set[storage.FileInfo]
) -> Iterator[Callable[[int], Source]]:
    """Gives a function that opens the set's n-th file, once."""
    sources: dict[int, Source] = {}

    def source(number: int) -> Source:
        if number not in sources:
            file = file_set.files[number]
            new = open_source(file.path, root=file.root, allow_pickle=allow_pickle, linked=linked)
            sources[number] = stack.enter_context(new)
        return sources[number]

    with ExitStack() as stack:
        yield source


def survey(
    config: Config,
    file_sets: Sequence[FileSet],
    *,
    trial: bool = False,
    progress: Callable[[int], None] = lambda done: None,
) -> Catalog:
    surveyor = _Surveyor(config, file_sets, trial)
    columns, lenient = surveyor.columns, surveyor.lenient
    results: list[_Outcome] = []
    remote = any(storage.is_remote(file.path) for file in file_sets[0].files)
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        for start in range(0, len(file_sets), _FILE_SETS_AT_ONCE):
            some = file_sets[start : start + _FILE_SETS_AT_ONCE]
            results += (pool.map if remote else map)(surveyor.attempt, some)
            progress(len(results))
    types = tuple(_reference(n, column, file_sets, results) for n, column in enumerate(columns))
    infos, skipped = [], []
    for number, (file_set, result) in enumerate(zip(file_sets, results, strict=True)):
        try:
            if isinstance(result, InputError):
                raise result
            _check_types(file_set, result, columns, types)
        except InputError as error:
            if not lenient:
                raise
            skipped.append(Skipped(number, None, str(error)))
            result = ()
        infos.append(result)
    catalog = Catalog(
        columns, types, file_sets, infos, skipped, lenient, config.allow_pickle, surveyor.linked
    )
    if not any(infos):
        raise catalog.nothing_left(skipped)
    return catalog


class _Surveyor:
    def __init__(self, config: Config, file_sets: Sequence[FileSet], trial: bool) -> None:
        self.columns = columns_of(config)
        self.lenient = config.on_error == "skip"
        self.linked: set[storage.FileInfo] = set()
        self._allow_pickle, self._trial = config.allow_pickle, trial
        self._values = {
            column.name: FileValues(column, config.features[column.name], file_sets)
            for column in self.columns
            if column.from_
        }

    def attempt(self, file_set: FileSet) -> _Outcome:
        try:
            with opened(file_set, self._allow_pickle, self.linked) as source:
                return self._describe(file_set, source)
        except InputError as error:
            if not self.lenient:
                raise
            return InputError(str(error))  # Without the traceback, which holds the open file.

    def _describe(
        self, file_set: FileSet, source: Callable[[int], Source]
    ) -> tuple[ColumnInfo, ...]:
        first, infos = None, list[ColumnInfo]()
        for column in self.columns:
            if column.from_:
                if infos[0].count:
                    infos.append(
                        self._values[column.name].describe(file_set, source, infos[0].count)
                    )
                continue
            path = str(file_set.files[column.input])
            selection = source(column.input).select(file_set.fill(column.path))
            info = describe_column(selection, column, path, lenient=self.lenient, trial=self._trial)
            found = _Found(column, path, selection, info)
            if first:
                _check_aligned(first, found)
            first = first or found
            infos.append(info)
        return tuple(infos) if infos[0].count else ()


@dataclass(frozen=True, slots=True)
class _Found:
    column: Column
    path: str
    selection: Selection
    info: ColumnInfo

    def __str__(self) -> str:
        return f"feature {self.column.name!r} ({array_name(self.path, self.column.path or '')})"


def _check_aligned(a: _Found, b: _Found) -> None:
    """Two columns must hold the same samples, array by array where both have several."""
    advice = "Check each `sample_axis` against the shapes that `arrayfeed inspect` shows."
    both_many = a.selection.many and b.selection.many and len(a.selection) == len(b.selection)
    x, y = a.info.lengths, b.info.lengths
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
    if a.info.count != b.info.count:
        raise InputError(
            f"The sample counts differ ({a.info.count} and {b.info.count}) between {a} and {b}. "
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
    number: int, column: Column, file_sets: Sequence[FileSet], results: Sequence[_Outcome]
) -> Reference:
    """The dtype and rank that most files have, so that the odd file is the one that is blamed."""
    votes: Counter[tuple[str, int]] = Counter()
    examples: dict[tuple[str, int], Reference] = {}
    for file_set, infos in zip(file_sets, results, strict=True):
        if isinstance(infos, tuple) and infos and (type_ := infos[number].type):
            kind = (type_.dtype, len(type_.shape))
            votes[kind] += 1
            if kind not in examples:
                where = array_name(str(file_set.files[column.input]), infos[number].label)
                examples[kind] = Reference(type_, where)
    return examples[votes.most_common(1)[0][0]] if votes else _UNTYPED


def _check_types(
    file_set: FileSet,
    infos: tuple[ColumnInfo, ...],
    columns: Sequence[Column],
    references: Sequence[Reference],
) -> None:
    for info, column, reference in zip(infos, columns, references, strict=False):
        if info.type and info.extent:  # The scan checks the others, array by array.
            where = array_name(str(file_set.files[column.input]), info.label)
            reference.check(info.type, where)
            column.raw_types(info.type.dtype, info.extent.shape, where)
