"""Columns from rows of texts: those of a text file, or of a workbook's sheets."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from arrayfeed import storage
from arrayfeed.errors import InputError
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import (
    Array,
    Description,
    Entry,
    OpenOptions,
    Selection,
    SimpleSelection,
    Wanted,
)
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.impostors import UNCLEAR_HEADER
from arrayfeed.sources.mapped import missing_texts
from arrayfeed.sources.tables.base import Header, TableSource
from arrayfeed.sources.tables.heading import Row, find_footer, find_start
from arrayfeed.sources.tables.spellings import (
    VALUES,
    Spelling,
    cleaned,
    count_spellings,
    spelling_of,
)
from arrayfeed.sources.tables.written import Cells, Conversion, WrittenColumn, marks_in
from arrayfeed.sources.units import EPOCH
from arrayfeed.text import counted

BLOCK_CELLS, HEAD_ROWS = 2**17, 60
_SMALL_BYTES = 2**20
"""A table up to this size is cheap to read again."""
_PASSES_KEPT, _CENSUSES_KEPT = 4, 64
_LAST_ROWS = 4
_NOTES = {
    True: " If it has no header, add `header: false`, and number the columns from 0.",
    False: " Its first row looks like data. If that names the columns, add `header: true`.",
}


class _Block(NamedTuple):
    first: int
    cells: pa.Array
    """Row by row."""
    lines: Values
    short: Row | None
    """The first row that has fewer cells than the header."""

    @property
    def stop(self) -> int:
        return self.first + len(self.lines)


@dataclass(frozen=True)
class Census:
    """What one pass over all rows shows."""

    rows: int
    counts: Values
    """For each column, how many cells have each spelling."""
    stray: str
    """What is wrong with a row that is no sample, such as a note or totals below the table."""


_censuses: dict[object, Census] = {}


class Sheet:
    def __init__(
        self,
        rows: Callable[[], Iterator[Row]],
        origin: ArrayOrigin,
        options: OpenOptions,
        *,
        separator: str | None,
        file_bytes: int,
    ) -> None:
        """`separator` is None for a workbook."""
        self._rows, self.origin, self._separator = rows, origin, separator
        self._line = "row" if separator is None else "line"
        self.is_small = file_bytes <= _SMALL_BYTES
        self._passes: deque[tuple[_Block, Iterator[_Block]]] = deque(maxlen=_PASSES_KEPT)
        first = list(itertools.islice(rows(), HEAD_ROWS))
        head = [(line, cleaned(cells).to_pylist()) for line, cells in first]
        start, has_header = (
            find_start(head, options.header, options.columns) if head else (0, False)
        )
        if options.header is None and [cells for _, cells in head[start:][:1]] == [["0"]]:
            raise origin.error(UNCLEAR_HEADER)
        self._skipped = start + has_header
        self._header_cells = first[start][1] if has_header else None
        names = head[start][1] if has_header else []
        if not has_header and head:
            widths = [len(cells) for _, cells in head[start:]]
            names = list(map(str, range(max(widths, key=widths.count))))
        self._width = len(names)
        names = [name or f"Unnamed: {n}" for n, name in enumerate(names)]
        self.header = Header(names, origin, _NOTES[has_header] if options.header is None else "")

    @cached_property
    def census(self) -> Census:
        """`inspect` and the survey open a file several times, and one pass can take minutes."""
        if self.is_small:
            return self._count()
        key = storage.stat(self.origin.file), self.origin.label, self._skipped
        if (known := _censuses.get(key)) is None:
            if len(_censuses) >= _CENSUSES_KEPT:
                _censuses.clear()
            known = _censuses[key] = self._count()
        return known

    def _count(self) -> Census:
        counts, rows, stray = np.zeros((self._width, len(Spelling)), np.int64), 0, ""
        last = deque[Row](maxlen=_LAST_ROWS)
        for block in self._blocks():
            cells = block.cells[-_LAST_ROWS * self._width :].to_pylist()
            ends = np.array(cells, object).reshape(-1, self._width).tolist()
            last += zip(block.lines[-_LAST_ROWS:].tolist(), ends, strict=True)
            counts += count_spellings(block.cells, self._width)
            rows = block.stop
            if block.short and not stray:
                stray = f"{self._misfit(*block.short)} Complete it or, if it is a note, delete it."
        if not stray and (line := find_footer(last, counts[:, Spelling.TOTAL])):
            stray = f"{self._at(line)}: a row of totals, or a note, is no sample. Delete it."
        return Census(rows, counts, stray)

    def written(self, column: int) -> WrittenColumn:
        def runs() -> Iterator[Cells]:
            for block in self.blocks(0, self.census.rows):
                yield Cells(self.cells_of(block, [column]), block.lines)

        return WrittenColumn(
            where=str(self.origin),
            name=self.header.names[column],
            runs=runs,
            counts=self.census.counts[column],
            mark="" if self._mark == self._separator else self._mark,
            has_points=self._separator != ";" and self._mark != ",",
            line=self._line,
        )

    @cached_property
    def _mark(self) -> str:
        """A workbook's numbers have come as texts with points, whatever its other cells hold."""
        marks = ["."] if self._separator is None else marks_in(self.census.counts.sum(axis=0))
        return marks[0] if len(marks) == 1 else ""

    def cells_of(self, block: _Block, columns: list[int]) -> pa.Array:
        places = self._width * np.arange(len(block.lines))[:, np.newaxis] + columns
        return block.cells.take(places.ravel())

    def blocks(self, start: int, stop: int) -> Iterator[_Block]:
        """Those with some of these rows. Columns that are read in step share one pass."""
        while start < stop:
            near = (n for n, (b, _) in enumerate(self._passes) if b.first <= start <= b.stop)
            if (number := next(near, None)) is None:
                self._passes.appendleft((_Block(0, None, np.empty(0), None), self._blocks()))
                number = 0
            block, rest = self._passes[number]
            while block.stop <= start:
                if (later := next(rest, None)) is None:
                    raise self.origin.error("lost rows while it was being read.")
                block = later
            self._passes[number] = block, rest
            yield block
            start = block.stop

    def _blocks(self) -> Iterator[_Block]:
        """Each row's list is dropped at once. Held, they keep the garbage collector busy."""
        width, header, first = self._width, self._header_cells, 0
        if header and (width == 1 or VALUES.intersection(map(spelling_of, header))):
            header = None  # A row may be just like it.
        lines, cells, short = list[int](), list[str](), None
        for line, row in itertools.islice(self._rows(), self._skipped, None):
            if row == header:  # Files that were joined repeat it.
                continue
            if len(row) != width:
                is_short = self._is_short(line, row)
                short = short or ((line, row) if is_short else None)
                row = [*row, *[""] * width][:width]
            lines.append(line)
            cells += row
            if len(cells) >= BLOCK_CELLS:
                yield _Block(first, cleaned(cells), np.array(lines), short)
                first, lines, cells = first + len(lines), [], []
        if lines:
            yield _Block(first, cleaned(cells), np.array(lines), short)

    def _is_short(self, line: int, row: list[str]) -> bool:
        """One that is too long is an error. A separator at the end of a line is harmless."""
        if "".join(row[self._width :]).strip():
            raise InputError(
                f"{self._misfit(line, row)} Put quotes around a value that holds "
                f"{self._separator!r}, such as a number with a decimal comma, or give each "
                "column a name."
            )
        named = self._width - (not self._header_cells[-1].strip() if self._header_cells else 0)
        return len(row) < named

    def _misfit(self, line: int, row: list[str]) -> str:
        above = "a header" if self._header_cells else "rows"
        return f"{self._at(line)}: {counted(len(row), 'cell')} under {above} of {self._width}."

    def _at(self, line: int) -> str:
        return f"{self.origin}, {self._line} {line}"


class _Columns(Array):
    """One column, or a range of them. Until it is `typed`, it has the texts as they are written."""

    is_inferred = True

    def __init__(
        self, sheet: Sheet, columns: int | range, label: str, wanted: Wanted = "text"
    ) -> None:
        self._sheet, self._columns, self.label, self.records = sheet, columns, label, sheet
        self._typed: dict[Wanted, Array] = {wanted: self}
        numbers = [columns] if isinstance(columns, int) else columns
        self._written = [sheet.written(number) for number in numbers]
        conversions = WrittenColumn.together(self._written, wanted)
        self._alike: dict[Conversion, list[int]] = {}
        for conversion, number in zip(conversions, numbers, strict=True):
            self._alike.setdefault(conversion, []).append(number)
        dtypes = {conversion.dtype for conversion in conversions}
        self.dtype = TEXT if TEXT in dtypes else np.result_type(*dtypes).name
        self.shape, self._first = (sheet.census.rows,), numbers[0]
        if isinstance(columns, range):
            self.shape, self.added_axes = (*self.shape, len(columns)), 1
        self._are_dates = isinstance(columns, int) and bool(conversions[0].dates)
        self.descriptions = (self._describe,)

    def _describe(self) -> Description:
        header = self._sheet.header
        said = header.describe(
            self._columns, lambda name: _Columns(self._sheet, header.columns(name), name)
        )
        return (
            replace(said, units=EPOCH.units, calendar=EPOCH.calendar) if self._are_dates else said
        )

    def typed(self, wanted: Wanted) -> Array:
        if wanted not in self._typed:  # Dates and labels take a pass over the file.
            self._typed[wanted] = _Columns(self._sheet, self._columns, self.label, wanted)
        return self._typed[wanted]

    def read(self) -> Values:
        empty = np.empty((0, *self.shape[1:]), object if self.dtype == TEXT else self.dtype)
        return np.concatenate([empty, *self.slabs(0, 0, self.shape[0])])

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        for block in self._sheet.blocks(start, stop):
            shape = len(block.lines), math.prod(self.shape[1:])
            values = np.empty(shape, object if self.dtype == TEXT else self.dtype)
            for conversion, columns in self._alike.items():
                converted = conversion(self._sheet.cells_of(block, columns))
                values[:, np.subtract(columns, self._first)] = converted.reshape(-1, len(columns))
            wanted = values[max(0, start - block.first) : stop - block.first]
            yield wanted.reshape(-1, *self.shape[1:])

    def warnings(self, axis: int | None) -> Iterable[str]:
        blanks = sum(int(column.counts[Spelling.BLANK]) for column in self._written)
        origin = ArrayOrigin(self._sheet.origin.file, self.label)
        return missing_texts(origin, blanks, "text") if self.dtype == TEXT else ()


class SheetSource(TableSource):
    def __init__(
        self, format_: str, origin: ArrayOrigin, sheets: Mapping[str, Callable[[], Sheet]]
    ) -> None:
        self.format, self._origin = format_, origin
        self._sheets = {name: cache(sheet) for name, sheet in sheets.items()}

    def select(self, path: str | None) -> Selection:
        return self.select_again(path, None)

    def select_again(self, path: str | None, memo: Any) -> Selection:
        sheet, name = self._sheet_for(path)
        columns = sheet.header.columns(name)
        if memo:
            sheet.census = memo
        if sheet.census.stray:
            raise InputError(sheet.census.stray)
        array = _Columns(sheet, columns, path or "")
        selection = SimpleSelection(1, lambda _: array, divisible=sheet.is_small)
        selection.memo = None if sheet.is_small else sheet.census
        return selection

    def written(self, path: str) -> list[WrittenColumn]:
        sheet, name = self._sheet_for(path)
        return [sheet.written(number).only(None) for number in sheet.header.numbers(name)]

    def outline(self) -> Iterator[Entry]:
        filled = self._filled()
        for name, sheet in filled.items():
            prefix, depth = f"{name}!" if len(filled) > 1 else "", int(len(filled) > 1)
            if depth:
                yield Entry(name, f"sheet ({sheet.census.rows},)")
            if sheet.census.stray:
                yield Entry.unread("a row", sheet.census.stray, depth)
            types = [(_type_of(sheet.written(n)), ()) for n in range(len(sheet.header.names))]
            yield from sheet.header.outline(types, sheet.census.rows, prefix, depth)

    def close(self) -> None:
        self._sheets.clear()

    def _filled(self) -> dict[str, Sheet]:
        return {name: sheet() for name, sheet in self._sheets.items() if sheet().header.names}

    def _sheet_for(self, path: str | None) -> tuple[Sheet, str | None]:
        """`Sheet!column`, as Excel writes it, or a column that only one sheet has."""
        for name, sheet in self._sheets.items():
            if name and path and path.casefold().startswith(f"{name}!".casefold()):
                return sheet(), path[len(name) + 1 :]
        if not (filled := self._filled()):
            raise self._origin.error("has no rows. Export it again, or leave it out of `input`.")
        having = [name for name, sheet in filled.items() if path and sheet.header.has(path)]
        if having[1:]:
            raise self._origin.error(
                f"has the column {path!r} in the sheets {' and '.join(having)}. Name one, as in "
                f"'{having[0]}!{path}'."
            )
        return filled[having[0] if having else next(iter(filled))], path


def _type_of(column: WrittenColumn) -> str:
    if column.counts[Spelling.BLANK] == column.counts.sum():
        return "empty"
    try:
        conversion = column.conversion("either")
    except InputError as error:
        return f"unclear: {str(error).removeprefix(column.where).lstrip(', ')}"
    return "dates" if conversion.dates else "text" if conversion.dtype == TEXT else conversion.dtype
