"""Rows from the sheets of an Excel or OpenDocument workbook, which calamine reads whole."""

import datetime
from collections.abc import Iterator
from functools import partial

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from arrayfeed.sources.base import OpenOptions
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.tables.heading import Row
from arrayfeed.sources.tables.sheet import Sheet, SheetSource

MAX_BYTES = 100 * 10**6
"""A sheet takes about twenty times its file's size in memory."""


def open_table(file: FileBytes, options: OpenOptions) -> SheetSource:
    origin = ArrayOrigin(file.path)
    if file.size > MAX_BYTES:
        raise origin.error(
            f"has {file.size:,} bytes, and a workbook is read whole, so it may have "
            f"{MAX_BYTES:,}. Save the sheet as CSV, which may have any size."
        )
    file.file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file.file)
    except CalamineError as error:
        raise _unreadable(origin, error) from error
    file.close()

    def sheet(name: str) -> Sheet:
        try:
            rows = partial(_rows, book.get_sheet_by_name(name, load_merged_cells=True))
        except CalamineError as error:
            raise _unreadable(origin, error) from error
        return Sheet(
            rows, origin.at(f"sheet {name}"), options, separator=None, file_bytes=file.size
        )

    sheets = {
        about.name: partial(sheet, about.name)
        for about in book.sheets_metadata
        if (about.typ, about.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    }
    return SheetSource("workbook", origin, sheets)


def _unreadable(origin: ArrayOrigin, error: CalamineError) -> Exception:
    return origin.error(f"cannot be read as a workbook: {error}. Save it anew, without a password.")


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """A cell that is merged with those below it has its value in each of their rows."""
    merged = {top: bottom for top, (bottom, _) in sheet.merged_cell_ranges or () if bottom > top[0]}
    left, carried = sheet.start[1] if sheet.start else 0, dict[int, tuple[int, str]]()
    for number, values in enumerate(sheet.iter_rows() if sheet.height else ()):
        cells = list(map(_as_text, values))
        for column, cell in enumerate(cells) if merged else ():
            if bottom := merged.get((number, left + column)):
                carried[column] = bottom, cell
            elif carried.get(column, (-1,))[0] >= number:
                cells[column] = carried[column][1]
        if "".join(cells).strip():
            yield number + 1, cells


def _as_text(value: object) -> str:
    """As a CSV file has it, so that the same rules give it a type. Excel has no integers."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return f"{value:.0f}" if is_whole else str(value)
