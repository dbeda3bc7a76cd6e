"""`same`: finding the variables and attributes that must be equal in all files."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from arrayfeed.dataset.format.meaning import Listed
from arrayfeed.errors import InputError, UsageError, to_accept
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.listed import listed_from, values_of
from arrayfeed.sources.base import Selection, Source
from arrayfeed.sources.decoding import DecodedSelection, Decoding


def find_same(
    names: Sequence[str],
    columns: Sequence[Column],
    file_set: FileSet,
    source: Callable[[int], Source],
) -> dict[int, dict[str, Listed]]:
    """By the number of a file in the set. Of paired files, one is enough to have a name."""
    found: dict[int, dict[str, Listed]] = {own.input: {} for own in columns if own.opens_file}
    for name in names:
        for number, values in found.items():
            own = (column for column in columns if column.input == number)
            paths = [file_set.fill(path) or "" for column in own for path in column.paths]
            if listed := _look_up(file_set.fill(name) or name, source(number), paths):
                values[name] = listed
        if not any(name in values for values in found.values()):
            raise InputError(
                f"{file_set.files[0]} has no variable or attribute {name!r} that can be read, and "
                f"`same` names it. `arrayfeed inspect` shows what it has. {to_accept('same')}"
            )
    return found


def _look_up(name: str, source: Source, paths: Sequence[str]) -> Listed | None:
    for select in _places(name, source, paths):
        try:
            if len(selection := DecodedSelection(select(), Decoding(decode=True), "")):
                return _listed(selection)
        except UsageError:
            continue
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


def _listed(selection: Selection) -> Listed:
    """A value that every trial repeats counts once, however many trials a file has."""
    positions = range(len(selection))
    each = (listed_from(values_of(selection[position])) for position in positions)
    first = next(each)
    if all(own.digest == first.digest for own in each):
        return first
    return listed_from(part for position in positions for part in values_of(selection[position]))
