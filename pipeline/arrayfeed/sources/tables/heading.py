"""Where a table starts and ends among titles and notes, and whether it has a header."""

import itertools
import statistics
from collections.abc import Collection, Sequence

import numpy as np

from arrayfeed.config.spelling import loose_name, parse_numbers
from arrayfeed.schema import Values
from arrayfeed.sources.tables.spellings import VALUES, Spelling, spelling_of

Row = tuple[int, list[str]]
"""Its line, from 1, and its cells."""

_LEAST_RISING, _ROWS_COMPARED = 5, 12


def find_start(
    head: Sequence[Row], has_header: bool | None, names: Collection[str]
) -> tuple[int, bool]:
    """The place of the table's first row among the file's first rows, and whether it is a header.

    `names` are some that the header is known to have.
    """
    filled = [len(list(filter(None, cells))) for _, cells in head]
    usual, settings = statistics.mode(reversed(filled[len(head) // 2 :])), _settings(head)
    # A title fills fewer cells than a row. So does pandas' header, which leaves out one name.
    full = [n for n in range(settings, len(head)) if filled[n] >= max(usual - 1, min(usual, 2))]
    first, *_ = full or [0]
    if has_header is False:
        return _first_data(head, first), False
    for n, (_, cells) in enumerate(head if names else ()):
        if {*map(loose_name, names)} <= {*map(loose_name, cells)}:
            return n, True
    if worded := [n for n in full if not any(map(_is_value, head[n][1]))]:
        best = max(worded, key=lambda n: _as_names(head, n, has_values=worded != full))
        return best, has_header or worded != full or not _recurs(head[best][1], head[best + 1 :])
    if has_header or _differs(head[first][1], [cells for _, cells in head[first + 1 :]]):
        return first, True
    # One name directly above two cells heads a column whose decimal commas were taken to divide it.
    line, cells = head[first - 1]
    if first and (line + 1, len(cells), len(head[first][1])) == (head[first][0], 1, 2):
        return first - 1, True
    return _first_data(head, first), False


def find_footer(last: Sequence[Row], totals: Values) -> int | None:
    """The line of a last row that is no sample. `totals` counts such words in each column."""
    for number, count in enumerate(totals.tolist() if len(totals) > 1 else ()):
        named = [row for row in last if count and spelling_of(row[1][number]) is Spelling.TOTAL]
        if named and len({cells[number] for _, cells in named}) == count:  # Else it is a class.
            return named[0][0]
    is_apart = len(last) > 2 and last[-1][0] > last[-2][0] + 1 == last[-3][0] + 2
    return last[-1][0] if is_apart and 2 * last[-1][1].count("") >= len(totals) else None


def _settings(head: Sequence[Row]) -> int:
    """How many rows such as `Rate,100` stand above an empty line and a column of values."""
    for n, ((line, cells), (following, _)) in enumerate(itertools.pairwise(head), 1):
        if _is_value(cells[0]) or any(cells[2:]) or not _is_value(head[-1][1][0]):
            break
        if following > line + 1 and any(any(map(_is_value, row)) for _, row in head[:n]):
            return n
    return 0


def _first_data(head: Sequence[Row], full: int) -> int:
    """A row with many empty cells is no title if it is as long as the others and has a value."""
    width, above = len(head[full][1]), range(_settings(head), full)
    is_data = (n for n in above if len(head[n][1]) == width and any(map(_is_value, head[n][1])))
    return next(is_data, full)


def _is_value(cell: str) -> bool:
    return spelling_of(cell) in VALUES


def _as_names(head: Sequence[Row], n: int, *, has_values: bool) -> tuple[int, bool]:
    """A row of groups repeats or leaves out names, and an empty line often follows a title."""
    line, cells = head[n]
    is_joined = any(later == line + 1 for later, _ in head[n + 1 : n + 2])
    return len({*cells} - {""}), is_joined and has_values


def _recurs(first: list[str], below: Sequence[Row]) -> bool:
    """Whether a word of it is a label in its column too. Joined files repeat a whole header."""
    rows = (cells for _, cells in below if cells != first or not first[1:])
    return any(
        ours == theirs != "" for row in rows for ours, theirs in zip(first, row, strict=False)
    )


def _differs(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers is a header all the same, as with wavelengths or sensors' ids."""
    far, below = 0, below[:_ROWS_COMPARED]
    for number, (cell, *column) in enumerate(zip(first, *below, strict=False)):
        is_name = spelling_of(cell) is Spelling.WORD or (cell, number) == ("", 0)
        if is_name and column and all(map(_is_value, column)):
            return True
        if (name := _numbers([cell])) and len(values := _numbers(column)) > 1:
            far += abs(name[0] - np.median(values)) > 3 * np.ptp(values) > 0
    numbers = list(filter(_is_value, first))
    counts_columns = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    are_far = len(set(numbers)) == len(numbers) and far >= max(2, 0.75 * len(numbers))
    return counts_columns or are_far or (_rises(first) and not any(map(_rises, below)))


def _numbers(cells: list[str]) -> list[float]:
    found = (parse_numbers([cell.replace(",", ".")]) for cell in cells)
    return [float(number[0]) for number in found if number is not None]


def _rises(cells: list[str]) -> bool:
    """Or falls, as wavenumbers do."""
    steps = np.diff(_numbers(cells))
    return len(steps) >= _LEAST_RISING and bool((steps > 0).all() or (steps < 0).all())
