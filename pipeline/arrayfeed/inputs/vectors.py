"""Finding the vectors that go with each array of the first column: its times, ids or ends."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.inputs.axes import array_name
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.listed import values_of
from arrayfeed.schema import Values, format_shape
from arrayfeed.sources.base import Array, Source
from arrayfeed.text import counted

_AT_ONCE = 2**16


class Vectors:
    """What a key's path picks in one file: a vector for each of its arrays, or one for all."""

    def __init__(self, key: str, path: str, file_set: FileSet, source: Source, arrays: int) -> None:
        self._key, self._file = key, str(file_set.files[0])
        self.selection = source.select(file_set.fill(path))
        if len(self.selection) not in (1, arrays):
            raise InputError(
                f"`{key}` ({array_name(self._file, path)}) is "
                f"{counted(len(self.selection), 'array')}, and samples are cut from {arrays:,}. It "
                "needs a vector for each of them, or one for all."
            )

    def __getitem__(self, position: int) -> Array:
        array = self.selection[position if len(self.selection) > 1 else 0]
        array = array.typed("labels" if self._key == "recordings.by" else "either")
        if math.prod(array.shape) not in (0, max(array.shape, default=1)):
            raise self.error(array, f"has the shape {format_shape(array.shape)}, and is no vector.")
        return array

    def error(self, array: Array, problem: str) -> InputError:
        return InputError(f"`{self._key}` ({array_name(self._file, array.label)}) {problem}")


def in_runs(vectors: Iterable[Array]) -> Iterator[Values]:
    """Their values in turn, in runs whose lengths do not depend on the format."""
    held, count = list[Values](), 0
    for values in (values for vector in vectors for values in values_of(vector)):
        held.append(values)
        if (count := count + len(values)) >= _AT_ONCE:
            *runs, rest = np.split(np.concatenate(held), range(_AT_ONCE, count + 1, _AT_ONCE))
            yield from runs
            held, count = [rest], len(rest)
    if count:
        yield np.concatenate(held)


def with_previous(runs: Iterator[Values]) -> Iterator[tuple[int, Values]]:
    """Each run with the last value of the one before, and the place at which it then begins."""
    place, last = 0, None
    for run in runs:
        yield (place, run) if last is None else (place - 1, np.concatenate([last, run]))
        place, last = place + len(run), run[-1:]
