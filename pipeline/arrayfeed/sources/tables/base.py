"""What all tables share: how a path names columns, and a column's cells as texts."""

import itertools
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from arrayfeed.config.spelling import loose_name
from arrayfeed.errors import InputError
from arrayfeed.sources.base import Array, Axis, Description, Entry, Source
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.objects import LoadedArray, as_values
from arrayfeed.sources.tables.written import WrittenColumn

THROUGH = ".."
"""Between the first and the last name of a range of columns."""
_ID = re.compile(r"(?i:(.+[ _.])?id|name|file(_?name)?|sample|key)|.+[a-z]I[Dd]")
_PANDAS_INDEXES = ("Unnamed: 0", "__index_level_0__")
_LEAST_IN_A_RANGE, _MOST_BY_NAME = 12, 100

ColumnType = tuple[str, tuple[int | str, ...]]
"""In words, and the shape of one row's value."""


class TableSource(Source):
    @abstractmethod
    def written(self, path: str) -> list[WrittenColumn]:
        """A path's columns as texts, in memory. Notes below the table count as rows."""


class Header:
    """The names of a table's columns."""

    def __init__(self, names: Sequence[str], origin: ArrayOrigin, note: str = "") -> None:
        """`note` ends the error for a name that it lacks."""
        self.names, self._origin, self._note = names, origin, note
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for number, name in enumerate(names):
            self._exact.setdefault(name, []).append(number)
            self._loose.setdefault(loose_name(name), []).append(number)

    def has(self, path: str) -> bool:
        return self._named(path) != [] or all(map(self._named, path.split(THROUGH)))

    def _column(self, name: str | None) -> int:
        found = self._named(name) if name else []
        if not found:
            missing = self._origin.missing("column", name, self.names)
            raise InputError(str(missing).replace(" in `path`.", ".") + self._note)
        if found[1:]:
            raise self._origin.error(f"has {len(found)} columns named {name!r}. Rename one.")
        return found[0]

    def numbers(self, path: str | None) -> Sequence[int]:
        found = self.columns(path)
        return found if isinstance(found, range) else [found]

    def columns(self, path: str | None) -> int | range:
        """One column, or those from a first name through a last one."""
        if path is None or self._named(path) or path.count(THROUGH) != 1:
            return self._column(path)
        first, last = map(self._column, path.split(THROUGH))
        if last < first:
            raise self._origin.error(
                f"has {self.names[last]!r} before {self.names[first]!r}, so {path!r} names no "
                "columns. Write the two in the table's order, or list the columns."
            )
        return range(first, last + 1)

    def describe(self, columns: int | range, select: Callable[[str], Array]) -> Description:
        """The rows' ids must agree with a paired table's, and a range's names with other files'."""
        ids = next(filter(_ID.fullmatch, self.names), None)
        rows = Axis(loose_name(ids), partial(select, ids)) if ids else Axis("")
        if isinstance(columns, int):
            return Description(axes=(rows,))
        names = as_values([loose_name(self.names[n]) for n in columns], self._origin)
        labels = LoadedArray(self._origin.at("column"), names)
        return Description(axes=(rows, Axis("column", lambda: labels)))

    def outline(
        self, types: Iterable[ColumnType], rows: int, prefix: str = "", depth: int = 0
    ) -> Iterator[Entry]:
        """Numbered columns, or very many, take one line. The outer ones may be targets."""
        kinds, stems = list(types), [re.sub(r"[\d.]+", "#", name) for name in self.names]
        counts = Counter(stems)

        def family(number: int) -> object:
            (kind, shape), is_inner = kinds[number], 0 < number < len(kinds) - 1
            is_number = kind.startswith(("int", "uint", "float")) and not shape
            if not (is_inner and is_number):
                return number
            is_amid_many = len(kinds) > _MOST_BY_NAME and 8 <= number < len(kinds) - 8
            return "" if is_amid_many and counts[stems[number]] < _MOST_BY_NAME else stems[number]

        for _, group in itertools.groupby(range(len(kinds)), family):
            numbers = list(group)
            if len(numbers) >= _LEAST_IN_A_RANGE:
                name = f"{self.names[numbers[0]]}{THROUGH}{self.names[numbers[-1]]}"
                dtype = np.result_type(*{kinds[number][0] for number in numbers})
                yield Entry(name, f"{dtype} ({rows}, {len(numbers)})", depth, prefix + name)
                continue
            for number in numbers:
                name, (kind, shape) = self.names[number], kinds[number]
                if kind.startswith(("unclear", "empty")):
                    yield Entry.unread(name, kind, depth)
                else:
                    sizes = ", ".join(map(str, [rows, *shape])) + "," * (not shape)
                    is_index = name in _PANDAS_INDEXES and kind == "int64"
                    yield Entry(name, f"{kind} ({sizes})", depth, prefix + name, is_index=is_index)

    def _named(self, name: str) -> list[int]:
        return self._exact.get(name) or self._loose.get(loose_name(name), [])
