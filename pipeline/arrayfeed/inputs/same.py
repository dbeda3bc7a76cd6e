"""`same`: finding the variables and attributes that must be equal in all files."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from arrayfeed.dataset.format.meaning import Listed
from arrayfeed.errors import InputError, UsageError, to_accept
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.listed import listed_from, values_of
from arrayfeed.sources.base import Selection, Source
from arrayfeed.sources.decoding import DecodedSelection, Decoding, is_number


def find_same(
    names: Sequence[str],
    columns: Sequence[Column],
    file_set: FileSet,
    source: Callable[[int], Source],
) -> dict[int, dict[str, Listed]]:
    """By the number of a file in the set. Of paired files, one is enough to have a name."""
    found: dict[int, dict[str, Listed]] = {
        column.input: {} for column in columns if column.opens_file
    }
    for name in names:
        for number, values in found.items():
            of_input = (column for column in columns if column.input == number)
            paths = [file_set.fill(path) or "" for column in of_input for path in column.paths]
            if result := _look_up(file_set.fill(name) or name, source(number), paths):
                values[name], numbers_differ = result
                if numbers_differ and any(mark in path for path in paths for mark in "*:"):
                    raise UsageError(
                        f"The values of {name!r} differ within {file_set.files[number]}, and "
                        f"`same` asks for equal ones. Narrow each `path`. {to_accept('same')}"
                    )
        if not any(name in values for values in found.values()):
            raise InputError(
                f"{file_set.files[0]} has no variable or attribute {name!r} that can be read, and "
                f"`same` names it. `arrayfeed inspect` shows what it has. {to_accept('same')}"
            )
    return found


def _look_up(name: str, source: Source, paths: Sequence[str]) -> tuple[Listed, bool] | None:
    for select in _places(name, source, paths):
        with suppress(UsageError):
            if len(selection := DecodedSelection(select(), Decoding(decode=True), "")):
                return _listed(selection)
    return None


def _places(name: str, source: Source, paths: Sequence[str]) -> Iterator[Callable[[], Selection]]:
    """A variable; a cell of texts; an attribute of a feature's array, or of a group above that."""
    yield partial(source.select, name)
    if source.is_column_major:
        yield partial(source.select, f"{name}{{:}}")
    owner, _, attribute = name.rpartition("/")
    for path in [owner] if owner else paths:
        yield partial(source.attribute, attribute, path)
        while not owner and (path := path.strip("/")):
            yield partial(source.attribute, attribute, path := posixpath.dirname(path))


def _listed(selection: Selection) -> tuple[Listed, bool]:
    """A value that every trial repeats counts once. Also tells if they have several numbers."""
    positions = range(len(selection))
    each = (listed_from(values_of(selection[position])) for position in positions)
    first = next(each)
    if all(listed.digest == first.digest for listed in each):
        return first, False
    parts = (part for position in positions for part in values_of(selection[position]))
    return listed_from(parts), is_number(selection[0].dtype)
