"""A CSV table with a value for each input file, as spreadsheets and people save it."""

import csv
import io
import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arrayfeed import storage
from arrayfeed.config.spelling import composed, parse_numbers
from arrayfeed.errors import UsageError, to_accept
from arrayfeed.inputs.files import InputFile, endings, without_extension
from arrayfeed.schema import Values
from arrayfeed.text import decode_file

_DELIMITERS = ",;\t|"
_UNHEADED_DELIMITERS = "\t;|,"
"""The comma is last, since it may be a decimal mark between the others."""
_HEADER_ROWS = 50
_NUMERAL = re.compile(r"[-+($€£]*\d[\d\s.,']*[%)$€£-]*")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = r"[+-]?[1-9]\d{0,2}%s\d{3}"

Wanted = Literal["numbers", "text", "labels", "either"]


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    key: str
    value: str


class LabelTable:
    def __init__(
        self, path: str, key: str, value: str, *, has_header: bool = True, any_folder: bool = False
    ) -> None:
        """Without a header, `key` and `value` are the numbers of columns.

        With `any_folder`, a key may have folders that the files lack.
        """
        self._any_folder = any_folder
        self._path, self._key, self._value = path, key, value
        text = _read_text(path)
        if has_header:
            self._delimiter, header_line, header = self._find_header(text)
            columns, width = [self._column(header, name) for name in (key, value)], len(header)
        else:
            header_line, header, columns = 0, [], [int(key), int(value)]
            self._value = f"column {value}"
            self._delimiter, width = self._find_delimiter(text, max(columns))
        self._rows = []
        for line, cells in self._records(text, self._delimiter):
            if line > header_line and cells != header:
                if any(cells[width:]):
                    above = "a header" if has_header else "rows"
                    raise UsageError(
                        f"{path}, line {line}: {len(cells)} cells under {above} of {width}. "
                        f"Put quotes around a value that holds {self._delimiter!r}."
                    )
                cells += [""] * width
                self._rows.append(_Row(line, cells[columns[0]], cells[columns[1]]))

    def values_for(self, files: list[InputFile], wanted: Wanted = "either") -> Values:
        """Numbers if every value is one, and otherwise text, as far as `wanted` leaves it open."""
        rows = self._match(files)
        texts = np.array([row.value for row in rows], object)
        is_id = any(re.fullmatch(r"0\d[\d.]*", text) for text in texts)
        if wanted == "text" or (is_id and wanted != "numbers"):
            return texts
        spelled = self._with_decimal_points(rows)
        if (numbers := parse_numbers(spelled)) is not None:
            # As labels, the codes 1.1 and 1.10 are two, but 1 and 1.0 are one.
            spellings = {re.sub(r"\.0+$", "", text) for text in spelled}
            return texts if wanted == "labels" and len(spellings) > len(set(numbers)) else numbers
        pairs = zip(rows, spelled, strict=True)
        odd = [row for row, text in pairs if parse_numbers([text]) is None]
        # One stray word or spelling must not quietly turn a column of numbers into text.
        mostly_numbers = 2 * len(odd) <= len(rows) or all(_NUMERAL.fullmatch(r.value) for r in odd)
        if odd and (wanted == "numbers" or (wanted == "either" and mostly_numbers)):
            raise UsageError(
                f"{self._path}, line {odd[0].line}: {self._value!r} is {odd[0].value!r}, which is "
                "not a plain number. Write it like -1234.5 or, if these are labels, give the "
                "feature `dtype: string` or the step `vocabulary`."
            )
        return texts

    def _with_decimal_points(self, rows: list[_Row]) -> list[str]:
        texts = [row.value for row in rows]
        commas = [row for row in rows if _DECIMAL_COMMA.fullmatch(row.value)]
        points = [row for row in rows if "." in row.value] if self._delimiter == ";" else []
        for mark, marked in ((",", commas), (r"\.", points)):
            if marked and all(re.fullmatch(_GROUPED % mark, row.value) for row in marked):
                raise UsageError(
                    f"{self._path}, line {marked[0].line}: {marked[0].value!r} may be a decimal "
                    "or have a thousands separator. Save the table with commas between cells, "
                    "decimal points and no thousands separators."
                )
        if commas and not any("." in text for text in texts):
            return [text.replace(",", ".") for text in texts]
        return texts

    def shared_rows(
        self, files: list[InputFile], others: list[InputFile]
    ) -> list[tuple[InputFile, list[InputFile]]]:
        """The files whose row also stands for some of the `others`, each with those."""
        owners = defaultdict(list)
        for other, rows in zip(others, self._rows_of(others), strict=True):
            for row in rows:
                owners[row.line].append(other)
        pairs = zip(files, self._rows_of(files), strict=True)
        return [
            (file, owners[rows[0].line]) for file, rows in pairs if rows and rows[0].line in owners
        ]

    def _rows_of(self, files: list[InputFile]) -> list[list[_Row]]:
        """Each file's rows: by the most exact spelling of its name that the table has."""
        found = self._look_up(files, lambda file: endings(file.path), _forms_of)
        if self._any_folder:
            found = [
                exact or rows for exact, rows in zip(found, self._by_ending(files), strict=True)
            ]
        return found

    def _by_ending(self, files: list[InputFile]) -> list[list[_Row]]:
        return self._look_up(files, _own_names, _without_folders)

    def _match(self, files: list[InputFile]) -> list[_Row]:
        owners: dict[int, InputFile] = {}
        matched = []
        for file, rows in zip(files, self._rows_of(files), strict=True):
            row = self._only(rows, file)
            if (owner := owners.setdefault(row.line, file)) is not file:
                one, other = (owner.name, file.name) if owner.name != file.name else (owner, file)
                raise UsageError(
                    f"{self._path}, line {row.line}: {row.key!r} could mean {one} or "
                    f"{other}. Give each file a row with its whole name, folder included."
                )
            matched.append(row)
        return matched

    def _look_up(
        self,
        files: list[InputFile],
        names_of: Callable[[InputFile], Iterable[str]],
        forms_of: Callable[[str], Iterable[str]],
    ) -> list[list[_Row]]:
        """For each file, the rows in which a form of the key is one of the file's names."""
        index = defaultdict(list)
        for row in self._rows:
            for spell, form in itertools.product(_SPELLINGS, forms_of(_as_path(row.key))):
                index[spell, spell(form)].append(row)

        def rows_of(file: InputFile) -> list[_Row]:
            keys = ((spell, spell(name)) for spell in _SPELLINGS for name in names_of(file))
            return next((index[key] for key in keys if key in index), [])

        return list(map(rows_of, files))

    def _only(self, rows: list[_Row], file: InputFile) -> _Row:
        if not rows and (others := self._by_ending([file])[0]):
            raise UsageError(
                f"{self._path} has no row for {file.name} ({file.path}). Line {others[0].line} is "
                f"for {others[0].key!r}, in another folder, which may hold another file of that "
                f"name. Add a row, or write the keys as the files lie. {to_accept('table_rows')}"
            )
        if not rows:
            keys = ", ".join(repr(row.key) for row in self._rows[:3]) or "nothing"
            raise UsageError(
                f"{self._path} has no row for {file.name} ({file.path}): its column "
                f"{self._key!r} starts with {keys}. Add the row, or leave the file out of `input`."
            )
        first = rows[0]
        for row in rows:
            if row.value != first.value:
                raise UsageError(
                    f"{self._path}, lines {first.line} and {row.line}: {file.name} has both "
                    f"{first.value!r} and {row.value!r}. Keep one."
                )
        if not first.value:
            raise UsageError(
                f"{self._path}, line {first.line}: {self._value!r} is empty for {file.name}. "
                "Fill it in, or leave the file out of `input`."
            )
        return first

    def _find_header(self, text: str) -> tuple[str, int, list[str]]:
        """The first row that names both columns: titles may stand above it."""
        wanted = {_heading(self._key), _heading(self._value)}
        for delimiter in _DELIMITERS:
            for line, cells in self._records(text, delimiter, strict=False):
                if wanted <= set(map(_heading, cells)):
                    return delimiter, line, cells
                if line > _HEADER_ROWS:
                    break
        raise UsageError(
            f"{self._path} has no header row with the columns {self._key!r} and {self._value!r}; "
            f"it starts with {_first_line(text)!r}. Check `key` and `value` or, if it has no "
            "header, give `header: false` and the columns' numbers. Cells may be separated by "
            "commas, semicolons, tabs or |."
        )

    def _find_delimiter(self, text: str, last: int) -> tuple[str, int]:
        """The one that gives most rows the column `last`, and the usual number of cells."""
        widths = {
            delimiter: [
                len(cells)
                for _, cells in self._records(text, delimiter, strict=False)
                if len(cells) > last
            ]
            for delimiter in _UNHEADED_DELIMITERS
        }
        delimiter = max(widths, key=lambda one: len(widths[one]))
        if not widths[delimiter]:
            raise UsageError(
                f"{self._path} has no column {last}; it starts with {_first_line(text)!r}. Columns "
                "count from 0, and cells may be separated by commas, semicolons, tabs or |."
            )
        return delimiter, statistics.mode(widths[delimiter])

    def _column(self, header: list[str], name: str) -> int:
        found = [i for i, cell in enumerate(header) if cell == name]
        found = found or [i for i, cell in enumerate(header) if _heading(cell) == _heading(name)]
        if len(found) > 1:
            raise UsageError(f"{self._path} has {len(found)} columns named {name!r}. Rename one.")
        return found[0]

    def _records(
        self, text: str, delimiter: str, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if any(cells := [_clean(cell) for cell in cells]):
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise UsageError(f"{self._path}, line {reader.line_num}: {error}.") from error


def read_table(path: str) -> bytes:
    try:
        return storage.read_bytes(path)
    except OSError as error:
        raise UsageError(f"Cannot read the table {path}: {error.strerror or error}.") from error


def _read_text(path: str) -> str:
    content = read_table(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path} is a spreadsheet file. Save it as CSV UTF-8.")
    return decode_file(content, path, "Save it as CSV UTF-8.")


def _first_line(text: str) -> str:
    return next((line for line in text.splitlines() if line.strip()), "")[:80]


def _as_path(key: str) -> str:
    return key.replace("\\", "/").removeprefix("./")


def _forms_of(key: str) -> list[str]:
    """Folders that the name repeats, as in `A00/A00001`, cannot set it apart from another file."""
    *folders, name = key.split("/")
    are_repeated = all(
        len(folder) > 2 and not folder.isdecimal() and folder in name for folder in folders
    )
    return [key, name] if folders and are_repeated else [key]


def _without_folders(key: str) -> list[str]:
    return [key[at + 1 :] for at, character in enumerate(key) if character == "/"]


def _own_names(file: InputFile) -> list[str]:
    return [file.name, without_extension(file.name)]


def _clean(cell: str) -> str:
    cell = composed(cell).replace("\N{NO-BREAK SPACE}", " ").strip(" \t\r\n\0\x1a\ufeff\u200b")
    kept_as_text = re.fullmatch(r'="(.*)"', cell)  # How spreadsheets are told to keep zeros.
    return kept_as_text[1] if kept_as_text else cell


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", " ", composed(cell).casefold()).strip("# ")


def _loosely(name: str) -> str:
    """Without letter case, and without the zeros that spreadsheets drop from or add to an id."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", composed(name).casefold())


_SPELLINGS = (composed, _loosely)
