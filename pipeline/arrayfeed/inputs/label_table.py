"""Matching the rows of a label table with the input's files."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from arrayfeed.config.feature import From
from arrayfeed.config.spelling import composed, loose_id
from arrayfeed.errors import InputError, UsageError, to_accept
from arrayfeed.inputs.files import InputFile, endings, without_extension
from arrayfeed.inputs.names import search_name
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources import open_table
from arrayfeed.sources.base import Wanted


class _Row(NamedTuple):
    number: int
    line: str
    """As a message names it."""
    key: str


class LabelTable:
    def __init__(self, rule: From, *, any_folder: bool = False) -> None:
        """With `any_folder`, a key may have folders that the files lack."""
        self._path, self._rule, self._any_folder = str(rule.table), rule, any_folder
        try:
            with open_table(self._path, header=rule.header, columns=rule.columns) as table:
                columns = list(map(table.written, rule.columns))
        except OSError as error:
            raise UsageError(f"Cannot read the table {self._path}: {error.strerror}.") from error
        keys = list(itertools.chain(*columns[: len(rule.key_columns)]))
        self._values = list(itertools.chain(*columns[len(rule.key_columns) :]))
        self._keys = keys[0]
        places = (f"{self._keys.line} {line}" for line in self._keys.cells.lines.tolist())
        texts = map("/".join, zip(*(key.cells.texts.to_pylist() for key in keys), strict=True))
        self._rows = list(map(_Row, itertools.count(), places, texts))

    def values_for(self, files: list[InputFile], wanted: Wanted = "either") -> Values:
        """Only the files' own rows decide the type. A list of columns gives a last axis."""
        rows = [row.number for row in self._match(files)]
        columns = [column.only(rows) for column in self._values]
        values = []
        for column, conversion in zip(columns, columns[0].together(columns, wanted), strict=True):
            values.append(conversion(column.cells.texts))
            if conversion.dtype == TEXT and not (found := values[-1] != "").all():
                raise UsageError(
                    f"{self._path}, {self._rows[rows[found.argmin()]].line}: {column.name!r} is "
                    f"empty for {files[found.argmin()].name}. Fill it in, or leave the file out "
                    "of `input`."
                )
        is_single = isinstance(self._rule.value, str) and len(values) == 1
        return values[0] if is_single else np.stack(values, axis=-1)

    def texts_for(self, files: list[InputFile]) -> list[list[str]]:
        """For each column, as it is written."""
        rows = [row.number for row in self._match(files)]
        return [column.cells.texts.take(rows).to_pylist() for column in self._values]

    def shared_rows(
        self, files: list[InputFile], others: list[InputFile]
    ) -> list[tuple[InputFile, list[InputFile]]]:
        """The files whose row also stands for some of the `others`, each with those."""
        if self._rule.name:  # Its rows are there to be shared.
            return []
        owners = defaultdict(list)
        for other, rows in zip(others, self._rows_of(others), strict=True):
            for row in rows:
                owners[row.number].append(other)
        pairs = zip(files, self._rows_of(files), strict=True)
        return [
            (file, owners[rows[0].number])
            for file, rows in pairs
            if rows and rows[0].number in owners
        ]

    def _rows_of(self, files: list[InputFile]) -> list[list[_Row]]:
        """Each file's rows: by the most exact spelling of its name that the table has."""
        if self._rule.name:
            return self._look_up(files, lambda file: [self._key_in_name(file)], lambda key: [key])
        found = self._look_up(files, lambda file: endings(file.path), _forms_of)
        if self._any_folder:
            found = [
                exact or rows for exact, rows in zip(found, self._by_ending(files), strict=True)
            ]
        return found

    def _key_in_name(self, file: InputFile) -> str:
        return search_name(str(self._rule.name), file, f"The table {self._path}")

    def _by_ending(self, files: list[InputFile]) -> list[list[_Row]]:
        return self._look_up(files, _own_names, _without_folders)

    def _match(self, files: list[InputFile]) -> list[_Row]:
        owners: dict[int, InputFile] = {}
        matched = []
        for file, rows in zip(files, self._rows_of(files), strict=True):
            row = self._only(rows, file)
            owner = owners.setdefault(row.number, file)
            if owner is not file and not self._rule.name:
                one, other = (owner.name, file.name) if owner.name != file.name else (owner, file)
                raise UsageError(
                    f"{self._path}, {row.line}: {row.key!r} could mean {one} or "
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
        for row, day in itertools.zip_longest(self._rows, self._days()):
            forms = {*forms_of(_as_path(row.key)), *([day] if day else [])}
            for spell, form in itertools.product(_SPELLINGS, forms):
                index[spell, spell(form)].append(row)

        def rows_of(file: InputFile) -> list[_Row]:
            keys = ((spell, spell(name)) for spell in _SPELLINGS for name in names_of(file))
            return next((index[key] for key in keys if key in index), [])

        return list(map(rows_of, files))

    def _no_row(self, file: InputFile) -> UsageError:
        if not self._rule.name and (others := self._by_ending([file])[0]):
            return UsageError(
                f"{self._path} has no row for {file.name} ({file.path}). Its {others[0].line} "
                f"is for {others[0].key!r}, in another folder, which may hold another file of "
                "that name. Add a row, or write the keys as the files lie. "
                + to_accept("table_rows")
            )
        keys = ", ".join(repr(row.key) for row in self._rows[:3]) or "nothing"
        advice = (
            f"`name` finds {self._key_in_name(file)!r} in the file's name."
            if self._rule.name
            else "If a key is only a part of a file's path, such as its subject, add a pattern "
            "that finds it, as in `name: 'P\\d+'`."
        )
        return UsageError(
            f"{self._path} has no row for {file.name} ({file.path}): its column "
            f"{'/'.join(self._rule.key_columns)!r} starts with {keys}. Add the row, or leave the "
            f"file out of `input`. {advice}"
        )

    def _only(self, rows: list[_Row], file: InputFile) -> _Row:
        if not rows:
            raise self._no_row(file)
        first, *others = rows
        for row, column in itertools.product(others, self._values):
            one, other = column.cells.texts.take([first.number, row.number]).to_pylist()
            if one != other:
                raise UsageError(
                    f"{self._path}, {first.line} and {row.line}: {file.name} has both {one!r} and "
                    f"{other!r}. Keep one."
                )
        return first

    def _days(self) -> list[str]:
        """Keys that are dates, as files are named: a spreadsheet respells them when it saves."""
        with suppress(InputError):
            if (conversion := self._keys.conversion("either")).dates:
                seconds = conversion(self._keys.cells.texts)
                if (seconds[~np.isnan(seconds)] % 86400 == 0).all():
                    return list(seconds.astype("M8[s]").astype("M8[D]").astype(str))
        return []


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


_SPELLINGS = (composed, loose_id)
