"""What a column of texts stands for: integers, floats, truth values, dates, or just texts."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrayfeed.config.spelling import plain_digits
from arrayfeed.errors import InputError
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Wanted
from arrayfeed.sources.dates import DateError, date_parser
from arrayfeed.sources.tables.spellings import (
    EMPTY,
    WORDS,
    Spelling,
    are_any,
    count_spellings,
)

_SHOWS_MARK = {
    ".": {Spelling.DECIMAL_POINT, Spelling.BY_COMMAS},
    ",": {Spelling.DECIMAL_COMMA, Spelling.BY_POINTS},
}
_UNCLEAR = {".": Spelling.ONE_POINT, ",": Spelling.ONE_COMMA}
_NO_NUMBERS = WORDS | {Spelling.NUMERAL, Spelling.DATE, Spelling.TRUTH}
_FRACTIONS = {Spelling.REAL, Spelling.DECIMAL_POINT, Spelling.DECIMAL_COMMA}
_AS_LABELS = "or, if these are labels, give the feature `dtype: string` or the step `vocabulary`."
_T = TypeVar("_T")


class Cells(NamedTuple):
    texts: pa.Array
    lines: Values


@dataclass(frozen=True)
class Conversion:
    """From cells to values. Columns with equal conversions can be converted together."""

    dtype: str
    mark: str = "."
    dates: Callable[[Values], Values] | None = None

    def __call__(self, cells: pa.Array) -> Values:
        if self.dtype == TEXT or self.dates:
            texts: Values = cells.to_numpy(zero_copy_only=False)
            return self.dates(np.where(are_any(cells, EMPTY), "", texts)) if self.dates else texts
        if self.mark == ".":
            try:
                return np.asarray(cells.cast(self.dtype))
            except pa.ArrowInvalid:  # Some cell is empty, or is not written as Arrow writes it.
                pass
        return np.asarray(self._plain(cells).cast(self.dtype))

    def _plain(self, cells: pa.Array) -> pa.Array:
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            cells = pa.array(map(plain_digits, cells.to_pylist()), pa.string())
        for truth, number in (("true", "1"), ("false", "0")):
            cells = pc.if_else(pc.equal(pc.ascii_lower(cells), truth), number, cells)
        cells = pc.if_else(are_any(cells, EMPTY), "nan", pc.ascii_ltrim(cells, "+"))
        for separator in " '" + ("." if self.mark == "," else ","):
            cells = pc.replace_substring(cells, separator, "")
        return pc.replace_substring(cells, ",", ".")


def marks_in(counts: Values) -> list[str]:
    """The decimal marks that cells with these counts of spellings show beyond doubt."""
    return [mark for mark, spellings in _SHOWS_MARK.items() if counts[list(spellings)].any()]


@dataclass(frozen=True)
class WrittenColumn:
    where: str
    """The file, and its sheet."""
    name: str
    runs: Callable[[], Iterable[Cells]]
    counts: Values
    """Of its cells, by spelling."""
    mark: str
    """The one decimal mark that the whole table shows, if any."""
    has_points: bool = True
    """Where nothing shows the mark, 1.250 is a decimal. Between semicolons, it often is not."""
    line: str = "line"
    """What the format calls the numbers of its rows."""

    def only(self, rows: list[int] | None) -> Self:
        """A column of these rows, or of all, that is held in memory."""
        texts, lines = cells = self.cells
        cells = cells if rows is None else Cells(texts.take(rows), lines[rows])
        return replace(self, runs=lambda: [cells], counts=count_spellings(cells.texts)[0])

    @staticmethod
    def together(columns: Sequence["WrittenColumn"], wanted: Wanted) -> list[Conversion]:
        """For the columns of one feature, which are all text or all numbers."""
        conversions = [column.conversion(wanted) for column in columns]
        if len({conversion.dtype == TEXT for conversion in conversions}) == 1:
            return conversions
        return WrittenColumn.together(columns, "text" if wanted == "labels" else "numbers")

    @cached_property
    def cells(self) -> Cells:
        """All of them, for a table that fits in memory."""
        runs = [Cells(pa.array([], pa.string()), np.empty(0, np.int64)), *self.runs()]
        texts, lines = zip(*runs, strict=True)
        return Cells(pa.concat_arrays(texts), np.concatenate(lines))

    def conversion(self, wanted: Wanted) -> Conversion:
        """What could be misread is an error that names its line."""
        filled = self.counts.sum() - self._count(EMPTY)
        if wanted == "text":
            return Conversion(TEXT)
        if wanted == "labels":
            return self._as_labels()
        if filled and filled == self.counts[Spelling.TRUTH]:
            return Conversion("float64" if self._count(EMPTY) or wanted == "floats" else "bool")
        if 2 * self.counts[Spelling.DATE] > filled:
            return self._as_dates()
        is_text = self.counts[Spelling.CODE] or 2 * self._count(WORDS) > filled
        if wanted == "either" and is_text:
            return Conversion(TEXT)
        if self._count(_NO_NUMBERS):  # One stray word must not turn numbers into text.
            raise self.fault(
                _NO_NUMBERS,
                "which is not a plain number. Delete the row if it has units or a note. Otherwise "
                f"write it like -1234.5 {_AS_LABELS}",
            )
        numbers = self._as_numbers()
        return replace(numbers, dtype="float64") if wanted == "floats" else numbers

    def fault(self, culprits: Iterable[Spelling] | str, problem: str) -> InputError:
        line, text = self._first(culprits)
        return InputError(f"{self.where}, {self.line} {line}: {self.name!r} is {text!r}, {problem}")

    def _first(self, culprits: Iterable[Spelling] | str) -> tuple[int, str]:
        for texts, lines in self.runs():
            if isinstance(culprits, str):
                found = np.asarray(pc.equal(texts, culprits))
            else:
                found = are_any(texts, set(culprits))
            for row in np.flatnonzero(found)[:1]:
                return int(lines[row]), texts[row].as_py()[:80]
        raise InputError(f"{self.where} changed while it was being read.")

    def _count(self, spellings: Iterable[Spelling]) -> int:
        return int(self.counts[list(spellings)].sum())

    def _as_labels(self) -> Conversion:
        """The codes 1.1 and 1.10 are two labels, but 1 and 1.0 are one."""
        if self._count({*_NO_NUMBERS, *EMPTY, Spelling.CODE}) or marks_in(self.counts)[1:]:
            return Conversion(TEXT)
        conversion = self._as_numbers()
        if conversion.dtype == "int64":
            return conversion
        distinct = {text for texts, _ in self.runs() for text in texts.unique().to_pylist()}
        spelt = {re.sub(r"[.,]0+$", "", text) for text in distinct}
        numbers = set(conversion(pa.array(distinct, pa.string())).tolist())
        return Conversion(TEXT) if len(spelt) > len(numbers) else conversion

    def _as_numbers(self) -> Conversion:
        mark = self._decimal_mark()
        is_whole = not self._count({*_FRACTIONS, _UNCLEAR[mark]})
        if is_whole and self.counts[Spelling.CODE]:
            codes = (texts.filter(are_any(texts, {Spelling.CODE})) for texts, _ in self.runs())
            is_whole = all(re.fullmatch(r"0\d{,17}", c) for run in codes for c in run.to_pylist())
        if is_whole and self._count(EMPTY) and self.counts[Spelling.LONG_INTEGER]:
            raise self.fault(
                {Spelling.LONG_INTEGER},
                "which a float may not hold, and only floats have a value for the empty cells. "
                f"Fill those in {_AS_LABELS}",
            )
        dtype = "int64" if is_whole and not self._count(EMPTY) else "float64"
        return Conversion(dtype, mark)

    def _decimal_mark(self) -> str:
        shown = marks_in(self.counts)
        if shown[1:]:
            rarer, usual = sorted(_SHOWS_MARK.values(), key=self._count)
            line, text = self._first(usual)
            raise self.fault(
                rarer,
                f"but on {self.line} {line} it is {text!r}. Write all its numbers with decimal "
                f"points, or all with commas {_AS_LABELS}",
            )
        is_plain = self.has_points and not self.counts[Spelling.ONE_COMMA]
        mark = shown[0] if shown else self.mark or ("." if is_plain else "")
        if not mark and self._count(_UNCLEAR.values()):
            raise self.fault(
                _UNCLEAR.values(),
                "which may be a decimal or have a thousands separator. Save the table with commas "
                "between cells, decimal points and no thousands separators.",
            )
        return mark or "."

    def _as_dates(self) -> Conversion:
        def texts() -> Iterable[Values]:
            return (np.asarray(run.filter(~are_any(run, EMPTY))) for run, _ in self.runs())

        parse = self._naming_the_line(partial(date_parser, texts))
        return Conversion("float64", dates=lambda run: self._naming_the_line(partial(parse, run)))

    def _naming_the_line(self, parse: Callable[[], _T]) -> _T:
        try:
            return parse()
        except DateError as error:
            advice = f"Write the dates like 2020-12-31 {_AS_LABELS}"
            raise self.fault(error.text, f"{error.problem}. {advice}") from None
