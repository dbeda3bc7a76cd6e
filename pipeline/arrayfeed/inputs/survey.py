"""Surveying the files: reading their metadata, and checking it, to make the catalog."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from arrayfeed import storage, watchdog
from arrayfeed.config.model import Config
from arrayfeed.dataset.format.meaning import Listed, Meaning
from arrayfeed.errors import InputError
from arrayfeed.inputs.alignment import check_identities, check_labels, line_up, recordings_in
from arrayfeed.inputs.axes import array_name
from arrayfeed.inputs.catalog import Catalog, Skipped
from arrayfeed.inputs.column_info import ColumnInfo, Measured, describe_column, measure
from arrayfeed.inputs.columns import Column, Reference, Said, columns_of
from arrayfeed.inputs.common_types import in_common, like_earlier
from arrayfeed.inputs.events import measure_events
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.file_values import FileValues
from arrayfeed.inputs.meanings import Agreement, check_own_axes
from arrayfeed.inputs.pairs import Pairs
from arrayfeed.inputs.parts import Parts
from arrayfeed.inputs.recordings import Recordings, rows_of, samples_in
from arrayfeed.inputs.same import find_same
from arrayfeed.inputs.times import TimeRole
from arrayfeed.inputs.unwanted import unwanted_elements
from arrayfeed.runners.pool import Pool
from arrayfeed.schema import TEXT, FeatureType, Values
from arrayfeed.sources import open_source
from arrayfeed.sources.base import Selection, Source
from arrayfeed.sources.readings import ReadingSource
from arrayfeed.storage.parallel import overlapped

_REMOTE_THREADS = 32
_FILE_SETS_AT_ONCE = 256
_CHECKED_IN_SCAN = ("units", "axes", "coordinates", "packing", "unwritten")


class _Surveyed(NamedTuple):
    infos: tuple[ColumnInfo, ...]
    rows: Values
    meanings: tuple[tuple[Meaning, ...], ...] = ()
    """By column."""
    time_role: TimeRole | None = None
    gaps: int = 0
    parts_share_labels: bool = False
    places: int = 0


_Outcome = _Surveyed | InputError


@contextmanager
def opened(
    file_set: FileSet, allow_pickle: bool, linked: set[storage.FileInfo]
) -> Iterator[Callable[[int], Source]]:
    """Gives a function that opens the set's n-th file, once."""
    sources: dict[int, Source] = {}

    def source(number: int) -> Source:
        if number not in sources:
            file = file_set.files[number]
            stack.enter_context(watchdog.reading(file.path))
            new = (
                ReadingSource(file.path, file.reading)
                if file.reading
                else open_source(
                    file.path,
                    root=file.root,
                    allow_pickle=allow_pickle,
                    linked=linked,
                    header=file.header,
                )
            )
            sources[number] = stack.enter_context(new)
        return sources[number]

    with ExitStack() as stack:
        yield source


def survey(
    config: Config,
    file_sets: Sequence[FileSet],
    *,
    trial: bool = False,
    expected: Mapping[str, FeatureType] | None = None,
    meanings: Mapping[str, tuple[Meaning, ...]] | None = None,
    pool: Pool | None = None,
    progress: Callable[[int], None] = lambda done: None,
) -> Catalog:
    """`expected` and `meanings` are an earlier dataset's, which the files must agree with."""
    columns = columns_of(config, expected)
    earlier = [
        next(filter(None, map((meanings or {}).get, column.views)), ()) for column in columns
    ]
    columns = tuple(map(like_earlier, columns, earlier))
    lenient = config.on_error == "skip"
    survey_all = partial(_survey_all, config, file_sets, trial, pool or Pool(), progress)
    results, linked = survey_all(columns)
    sound = [result for result in results if isinstance(result, _Surveyed) and result.infos]
    settled = [
        in_common(column, [(result.infos[n], result.meanings[n]) for result in sound])
        for n, column in enumerate(columns)
    ]
    columns = tuple(column for column, _ in settled)
    if any(changes_values for _, changes_values in settled):
        results, linked = survey_all(columns)
    agreements = [
        Agreement(column, config.accept, [Said("the dataset's own input", said)] if said else ())
        for column, said in zip(columns, earlier, strict=True)
    ]
    types = tuple(_reference(n, column, file_sets, results) for n, column in enumerate(columns))
    rank = config.window.rank if config.window else 1
    end = rows_of(config.window, np.zeros(1, np.int64), np.zeros((1, rank), np.int64))
    kept, skipped = list[_Surveyed](), []
    for number, (file_set, result) in enumerate(zip(file_sets, results, strict=True)):
        try:
            if isinstance(result, InputError):
                raise result
            _check_types(file_set, result.infos, columns, types)
        except InputError as error:
            if not lenient:
                raise
            skipped.append(Skipped(number, None, str(error)))
            result = _Surveyed((), end[:0])
        for n, said in enumerate(result.meanings):
            where = array_name(str(file_set.files[columns[n].input]), result.infos[n].label)
            agreements[n].add(Said(where, said))
        kept.append(result)
    infos, rows = [result.infos for result in kept], [result.rows for result in kept]
    share_labels = any(result.parts_share_labels for result in kept)
    catalog = Catalog(
        columns,
        tuple(
            replace(reference, meanings=tuple(a.known))
            for reference, a in zip(types, agreements, strict=True)
        ),
        file_sets,
        infos,
        Recordings(config.window, np.concatenate([*rows, end]), share_labels),
        np.cumsum([0, *map(len, rows)]),
        config.where if any(info.many for of_set in infos for info in of_set) else {},
        skipped,
        lenient,
        tuple(check for check in config.accept if check in _CHECKED_IN_SCAN),
        config.allow_pickle,
        linked,
        time_role=next((result.time_role for result in kept if result.time_role), None),
        gaps=sum(result.gaps for result in kept),
        places=sum(result.places for result in kept),
    )
    if not any(infos):
        raise catalog.nothing_left(skipped)
    return catalog


def _survey_all(
    config: Config,
    file_sets: Sequence[FileSet],
    trial: bool,
    pool: Pool,
    progress: Callable[[int], None],
    columns: tuple[Column, ...],
) -> tuple[list[_Outcome], set[storage.FileInfo]]:
    """Also gives the other files that the inputs point to."""
    values = [FileValues(column, config, file_sets) for column in columns if column.from_]
    size = min(_FILE_SETS_AT_ONCE, math.ceil(len(file_sets) / max(1, pool.size)))
    parts = (file_sets[start : start + size] for start in range(0, len(file_sets), size))
    surveyors = (_Surveyor(config, columns, part, trial, values) for part in parts)
    results, linked = list[_Outcome](), set[storage.FileInfo]()
    for more_results, more_linked in pool.map(_Surveyor.results, surveyors):
        results += more_results
        linked |= more_linked
        progress(len(results))
    return results, linked


class _Surveyor:
    """Surveys a few file sets, in any process."""

    def __init__(
        self,
        config: Config,
        columns: tuple[Column, ...],
        file_sets: Sequence[FileSet],
        trial: bool,
        values: Sequence[FileValues],
    ) -> None:
        self.columns = columns
        self.lenient = config.on_error == "skip"
        self.linked: set[storage.FileInfo] = set()
        self._config, self._trial = config, trial
        self._file_sets = file_sets
        self._same = () if "same" in config.accept else config.same or ()
        self._latest: tuple[tuple[Meaning, ...], ...] = ()
        self._values = [of_column.only(file_sets) for of_column in values]

    def results(self) -> tuple[list[_Outcome], set[storage.FileInfo]]:
        remote = any(storage.is_remote(file.path) for file in self._file_sets[0].files)
        storage.expect(file.path for file_set in self._file_sets for file in file_set.files)
        attempts = partial(overlapped, threads=_REMOTE_THREADS) if remote else map
        return list(attempts(self.attempt, self._file_sets)), self.linked

    def attempt(self, file_set: FileSet) -> _Outcome:
        try:
            with opened(file_set, self._config.allow_pickle, self.linked) as source:
                return self._describe(file_set, source)
        except InputError as error:
            if not self.lenient:
                raise
            return InputError(str(error))  # Without the traceback, which holds the open file.

    def _describe(self, file_set: FileSet, source: Callable[[int], Source]) -> _Surveyed:
        columns, window = self.columns, self._config.window

        def select(number: int) -> Selection:
            samples = found[0].count if columns[number].indices else None
            return columns[number].select(source(columns[number].input), file_set, samples)

        is_unwanted = unwanted_elements(self._config.where, columns, select)
        found = list[Measured]()
        first = select(0)
        pairs = Pairs(self._config.accept) if file_set.files[1:] else None
        for number, column in enumerate(columns[: len(columns) - len(self._values)]):
            path, selection = str(file_set.files[column.input]), select(number) if found else first
            if window and column.each == "event":
                recordings = recordings_in(found, window)
                one = measure_events(selection, column, path, recordings, window.rank, is_unwanted)
            else:
                one = measure(
                    selection,
                    column,
                    path,
                    is_unwanted,
                    pairs,
                    lenient=self.lenient,
                    trial=self._trial,
                )
            if source(column.input).is_column_major:
                one.info = replace(one.info, is_column_major=True)
            if found:
                check_identities(found[0], first, one, selection)
            found.append(one)
        if "axes" not in self._config.accept:
            check_own_axes(
                [(Said(str(o), o.meanings), o.info.axes or ()) for o in found if not o.column.each]
            )
        parts = Parts(self._config, file_set, source, found[0], first)
        rows = parts.cut(line_up(found, window))
        found = [parts.fit_label(one, rows) for one in found]
        check_labels(found, rows)
        places = int(rows["count"] @ rows["lengths"].prod(axis=1))
        if not (samples := samples_in(rows)):
            return _Surveyed((), rows[:0], gaps=parts.gaps, places=places)
        described = [(describe_column(one, samples), one.meanings) for one in found]
        described += [values.describe(file_set, source) for values in self._values]
        infos, meanings = zip(*described, strict=True)
        if self._same:
            same = find_same(self._same, columns, file_set, source)
            meanings = tuple(
                _with_same(said, same.get(column.input, {}) if column.opens_file else {})
                for said, column in zip(meanings, columns, strict=True)
            )
        # Most files say the same, and then share one copy of it.
        self._latest = meanings = latest if (latest := self._latest) == meanings else meanings
        return _Surveyed(
            infos, rows, meanings, parts.time_role, parts.gaps, parts.share_labels, places
        )


def _with_same(meanings: tuple[Meaning, ...], same: dict[str, Listed]) -> tuple[Meaning, ...]:
    first, *others = meanings or [Meaning()]
    return (first.model_copy(update={"same": same}), *others)


def _reference(
    number: int, column: Column, file_sets: Sequence[FileSet], results: Sequence[_Outcome]
) -> Reference:
    """The dtype and rank that most files have, so that the odd file is the one that is blamed."""
    votes: Counter[tuple[str, int]] = Counter()
    examples: dict[tuple[str, int], Reference] = {}
    for file_set, result in zip(file_sets, results, strict=True):
        infos = () if isinstance(result, InputError) else result.infos
        if infos and (type_ := infos[number].type):
            kind = (type_.dtype, len(type_.shape))
            votes[kind] += 1
            if kind not in examples:
                where = array_name(str(file_set.files[column.input]), infos[number].label)
                examples[kind] = Reference(type_, where)
    ranked = [examples[kind] for kind, _ in votes.most_common()]
    suited = [example for example in ranked if column.expected and column.suits(example.type)]
    return next(iter(suited or ranked), _untyped(column))


def _untyped(column: Column) -> Reference:
    """For a column whose arrays are all MATLAB's `[]`, which suits any type."""
    dtype = next((kind.dtype for kind in column.expected.values()), "float64")
    return Reference(FeatureType(dtype, () if dtype == TEXT else (0, 0)), "an empty cell")


def _check_types(
    file_set: FileSet,
    infos: tuple[ColumnInfo, ...],
    columns: Sequence[Column],
    references: Sequence[Reference],
) -> None:
    for info, column, reference in zip(infos, columns, references, strict=False):
        where = array_name(str(file_set.files[column.input]), info.label)
        if info.type and info.extent:  # The scan checks the others, array by array.
            reference.check(info.type, where)
            column.raw_types(info.type.dtype, info.extent.shape, where)
            if info.is_column_major:
                column.check_order(info.extent.shape, where)
