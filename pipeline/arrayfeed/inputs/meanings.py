"""Noticing files whose arrays fit together, but which say that they mean different things."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from arrayfeed.inputs.column_info import ColumnInfo
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet

Meaning: TypeAlias = tuple[tuple[str, str], ...]
"""The items of `Column.meaning`."""


class Meanings:
    """It gives warnings and no errors, since `K` and `kelvin` are the same."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._first: dict[tuple[int, str], tuple[str, str]] = {}
        self._told: set[tuple[int, str]] = set()

    def compare(
        self, file_set: FileSet, meanings: Sequence[Meaning], infos: tuple[ColumnInfo, ...]
    ) -> tuple[ColumnInfo, ...]:
        """The `infos`, with a warning wherever this is the first file to differ."""
        found = list(infos)
        for number, meaning in enumerate(meanings):
            column = self._columns[number]
            file = str(file_set.files[column.input])
            for key, value in meaning:
                earlier, where = self._first.setdefault((number, key), (value, file))
                if value != earlier and (number, key) not in self._told:
                    self._told.add((number, key))
                    subject = f"feature {column.name!r}" if column.views else "`at`"
                    warning = (
                        f"The {key} of {subject} differ between files: {earlier} in {where}, but "
                        f"{value} in {file}. Its values are taken as they are. Unless those mean "
                        "the same, save the files alike, or convert them in a `reader`."
                    )
                    warnings = (warning, *found[number].warnings)
                    found[number] = replace(found[number], warnings=warnings)
        return tuple(found)
