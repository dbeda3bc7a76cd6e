"""A NetCDF-3 file as one group, whose variables are read where they lie."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources import base
from arrayfeed.sources.base import Selection, single
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.groups.source import GroupSource
from arrayfeed.sources.names import natural_key
from arrayfeed.sources.netcdf.header import FileHeader, Variable, read_header
from arrayfeed.sources.stored import LEAST_LOCAL_READ, ArrayLayout, StoredArray
from arrayfeed.sources.streams import Bytes, FileBytes


class _Interleaved(Bytes):
    """`count` runs of `length` bytes, which start `stride` apart in the file."""

    is_seekable = True

    def __init__(self, file: FileBytes, start: int, count: int, length: int, stride: int) -> None:
        file.require(start, (count - 1) * stride + length)
        self._file, self._start, self._length, self._stride = file, start, length, stride
        self.size = count * length

    def read_into(self, offset: int, buffer: memoryview) -> None:
        length, stride, target = self._length, self._stride, np.frombuffer(buffer, np.uint8)
        most = base.SLAB_BYTES // stride if stride - length < LEAST_LOCAL_READ else 0
        while len(target):
            run, within = divmod(offset, length)
            at = self._start + run * stride + within
            if not within and (runs := min(most, len(target) // length)):
                span, filled = self._file.read(at, (runs - 1) * stride + length), runs * length
                wanted: Values = np.ndarray((runs, length), np.uint8, span, strides=(stride, 1))
                target[:filled].reshape(runs, length)[:] = wanted
            else:
                filled = min(len(target), length - within)
                self._file.read_into(at, target[:filled].data)
            offset, target = offset + filled, target[filled:]


@dataclass
class _NetCdfMember(Member):
    file: FileBytes
    header: FileHeader
    origin: ArrayOrigin
    variable: Variable | None = None
    parent: Member | None = None

    @property
    def is_group(self) -> bool:
        return self.variable is None

    def names(self) -> list[str]:
        return sorted(self.header.variables, key=natural_key)

    def find(self, name: str) -> Member | None:
        if self.variable or not (variable := self.header.variables.get(name)):
            return None
        return _NetCdfMember(self.file, self.header, self.origin.at(f"/{name}"), variable, self)

    @property
    def attributes(self) -> Mapping[str, Any]:
        return (self.variable or self.header).attributes

    def stored(self) -> Selection:
        variable = self.variable
        assert variable
        (dtype, shape), offset = _type_of(variable), variable.offset
        content: Bytes = self.file
        if 0 in variable.shape:
            offset = 0  # Without records, its place lies past the end of the file.
        elif variable.in_records and (stride := self.header.record_bytes) > variable.place_bytes:
            content = _Interleaved(
                self.file, offset, variable.shape[0], variable.place_bytes, stride
            )
            offset = 0
        return single(StoredArray(self.origin, content, ArrayLayout(offset, dtype, shape)))

    def summaries(self) -> Iterator[tuple[tuple[str, ...] | None, str]]:
        assert self.variable
        dtype, shape = _type_of(self.variable)
        yield (), f"{'text' if dtype.kind == 'S' else dtype.name} {shape}"

    def axis_names(self) -> tuple[str, ...]:
        return self.variable.axes[: len(_type_of(self.variable)[1])] if self.variable else ()

    def has_default_fill(self) -> bool:
        return True


def _type_of(variable: Variable) -> tuple["np.dtype[Any]", tuple[int, ...]]:
    """The format has no strings, so a text runs along the last axis of characters."""
    if variable.dtype.kind != "S" or len(variable.shape) <= variable.in_records:
        return variable.dtype, variable.shape
    return np.dtype(f"S{variable.shape[-1]}"), variable.shape[:-1]


class NetCdfSource(GroupSource):
    format = "NetCDF-3"

    def __init__(self, file: FileBytes) -> None:
        self._file = file
        self.top = _NetCdfMember(file, read_header(file), ArrayOrigin(file.path))

    def close(self) -> None:
        self._file.close()
