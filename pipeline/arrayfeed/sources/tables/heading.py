"""Where a table starts below its title, and whether its first row names the columns."""

import statistics
from collections.abc import Collection, Sequence

import numpy as np

from arrayfeed.config.spelling import loose_name
from arrayfeed.sources.tables.spellings import VALUES, Spelling, spelling_of

Row = tuple[int, list[str]]
"""Its line, from 1, and its cells."""

_LEAST_RISING = 5


def find_start(
    head: Sequence[Row], has_header: bool | None, names: Collection[str]
) -> tuple[int, bool]:
    """The place of the table's first row among the file's first rows, and whether it is a header.

    `names` are some that the header is known to have.
    """
    filled = [len(list(filter(None, cells))) for _, cells in head]
    usual = statistics.mode(reversed(filled[len(head) // 2 :]))
    # A title fills fewer cells than a row. So does pandas' header, which leaves out one name.
    full = [n for n, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))]
    if has_header is False:
        return _first_data(head, full[0]), False
    for n, (_, cells) in enumerate(head if names else ()):
        if {*map(loose_name, names)} <= {*map(loose_name, cells)}:
            return n, True
    if worded := [n for n in full if not any(map(_is_value, head[n][1]))]:
        return max(worded, key=lambda n: _as_names(head, n, has_values=worded != full)), True
    first = full[0]
    if has_header or _differs(head[first][1], [cells for _, cells in head[first + 1 :]]):
        return first, True
    return _first_data(head, first), False


def _first_data(head: Sequence[Row], full: int) -> int:
    """A row with many empty cells is no title if it is as long as the others and has a value."""
    width = len(head[full][1])
    sparse = (len(cells) == width and any(map(_is_value, cells)) for _, cells in head[:full])
    return next((n for n, is_data in enumerate(sparse) if is_data), full)


def _is_value(cell: str) -> bool:
    return spelling_of(cell) in VALUES


def _as_names(head: Sequence[Row], n: int, *, has_values: bool) -> tuple[int, bool]:
    """A row of groups repeats or leaves out names, and an empty line often follows a title."""
    line, cells = head[n]
    is_joined = any(later == line + 1 for later, _ in head[n + 1 : n + 2])
    return len({*cells} - {""}), is_joined and has_values


def _differs(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers is a header all the same, as with wavelengths or sensors' ids."""
    for number, (cell, *column) in enumerate(zip(first, *below, strict=False)):
        is_name = spelling_of(cell) is Spelling.WORD or (cell, number) == ("", 0)
        if is_name and column and all(map(_is_value, column)):
            return True
    numbers = list(filter(_is_value, first))
    counts_columns = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    # Sensors' ids are whole and all differ, above rows that each have decimals.
    are_ids = _LEAST_RISING <= len({*filter(str.isdecimal, first)}) == len(first)
    are_ids = are_ids and bool(below) and all("." in "".join(cells) for cells in below)
    return counts_columns or are_ids or (_rises(first) and not any(map(_rises, below)))


def _rises(cells: list[str]) -> bool:
    """Or falls, as wavenumbers do."""
    steps = np.diff([float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()])
    return len(steps) >= _LEAST_RISING and bool((steps > 0).all() or (steps < 0).all())
