"""What a `reader` made of a file: its recordings, kept in the work folder and read as a source.

Each value is stored as a .npy file would hold it. A table follows the values of one input file,
with a row for each recording and, for each path, the offset of its value.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.sources.base import Array, Entry, Selection, SimpleSelection, Source
from arrayfeed.sources.dtypes import field_of, find_field
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.memory import npy_pieces
from arrayfeed.sources.npy import read_layout, split_key
from arrayfeed.sources.stored import StoredArray
from arrayfeed.sources.streams import FileBytes
from arrayfeed.text import printable


@dataclass(frozen=True, slots=True)
class Reading:
    file: str = ""
    table: int = 0
    """Its offset in the file."""
    recordings: int = 0
    paths: tuple[str, ...] = ()
    failure: str | None = None
    """Why the reader could not read it."""


def encode_recordings(
    recordings: Iterable[object], paths: Sequence[str], origin: ArrayOrigin, offset: int
) -> Iterator[bytes]:
    """The values under `paths`, for a file that has `offset` bytes. The last piece is the table.

    What is wrong with one value is stored in its place, at a negated offset, since `where` or
    `on_error: skip` may leave its recording out.
    """
    table = array("q")
    for number, recording in enumerate(recordings):
        where = origin.at(f"recording {number} of the reader")
        if not isinstance(recording, Mapping):
            raise where.error(
                f"is of type {type(recording).__name__}. A reader returns a dict of arrays, such "
                'as {"x": signal}, or yields one for each recording.'
            )
        for path in paths:
            try:
                pieces = npy_pieces(_value(recording, path, where), origin.at(f"{path}[{number}]"))
                table.append(offset)
            except InputError as error:
                pieces = npy_pieces(printable(str(error)), where)
                table.append(~offset)
            for piece in pieces:
                offset += len(piece)
                yield piece
    yield table.tobytes()


def _value(recording: Mapping[Any, Any], path: str, origin: ArrayOrigin) -> Any:
    values = {str(key): value for key, value in recording.items()}
    key, field = split_key(path, values, origin)
    if not field:
        return values[key]
    records = np.asarray(values[key])
    return field_of(records, find_field(records.dtype, field, origin))


class ReadingSource(Source):
    format = "a reader's recordings"

    def __init__(self, path: str, reading: Reading) -> None:
        if reading.failure:
            raise InputError(reading.failure)
        self._origin, self._reading = ArrayOrigin(path), reading
        self._file = FileBytes(reading.file)

    def select(self, path: str | None) -> Selection:
        reading = self._reading
        column = reading.paths.index(path)

        def value(number: int) -> Array:
            cell = reading.table + 8 * (number * len(reading.paths) + column)
            offset = int(np.frombuffer(self._file.read(cell, 8), np.int64)[0])
            origin = self._origin.at(f"{path}[{number}]")
            found = StoredArray(origin, self._file, read_layout(self._file, max(offset, ~offset)))
            if offset < 0:
                raise InputError(found.read().item())
            return found

        selection = SimpleSelection(reading.recordings, value, many=True)
        selection.needs_axis = True
        return selection

    def outline(self) -> Iterator[Entry]:
        return (
            Entry(path, "an array for each recording", path=path) for path in self._reading.paths
        )

    def close(self) -> None:
        self._file.close()
