"""An HDF5 file, which may be NetCDF-4, as a tree of groups."""

import functools
import posixpath
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g

from arrayfeed.sources.base import Array, OpenOptions, Selection, SimpleSelection, single
from arrayfeed.sources.dtypes import field_of, field_type, find_field, leaf_fields
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.groups.source import GroupSource
from arrayfeed.sources.hdf5.attributes import Attributes
from arrayfeed.sources.hdf5.dataset import Hdf5Dataset, Items
from arrayfeed.sources.hdf5.file import Handle, Hdf5File, member_names
from arrayfeed.sources.impostors import OCTAVE_HDF5
from arrayfeed.sources.names import natural_key
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.streams import FileBytes

ROWS_AT_ONCE = 16
"""Rows of variable-length data read in one call. Their size is unknown until they are read."""
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


@dataclass
class _Hdf5Member(Member):
    """A group or a dataset, or a field of a dataset's records."""

    file: Hdf5File
    handle: Handle
    origin: ArrayOrigin
    field: str = ""

    @property
    def is_group(self) -> bool:
        return isinstance(self.handle, h5g.GroupID)

    def names(self) -> list[str]:
        with self.origin:
            names = member_names(self.handle)
            self.file.make_room_for(names)
        names.sort(key=natural_key)
        return names

    def find(self, name: str) -> Member | None:
        origin = self.origin.at(f"{self.origin.label}/{name}")
        if not self.is_group:
            return _Hdf5Member(self.file, self.handle, origin, f"{self.field}/{name}".lstrip("/"))
        with origin:
            if found := self.file.member(self.handle, name, origin):
                return _Hdf5Member(*found, origin)
            dataset, _, field = name.partition(".")
            found = self.file.member(self.handle, dataset, origin) if dataset and field else None
            if found and isinstance(found[1], h5d.DatasetID):
                return _Hdf5Member(*found, origin, field)
        return None

    @functools.cached_property
    def attributes(self) -> Mapping[str, Any]:
        return {} if self.field else Attributes(self.file, self.handle)

    def stored(self) -> Selection:
        if not isinstance(self.handle, h5d.DatasetID):
            raise self.origin.missing("dataset", None, ())
        dataset = Hdf5Dataset(self.file, self.handle)
        record = dataset.type.record if self.field else dataset.type.whole
        field = find_field(record, self.field, self.origin)
        if isinstance(h5py.check_vlen_dtype(field_type(record, field)[0]), np.dtype):
            return _rows(self.origin, dataset, field)
        return single(dataset.array(self.origin, field))

    def summaries(self) -> Iterator[tuple[tuple[str, ...] | None, str]]:
        if not isinstance(self.handle, h5d.DatasetID):
            return
        dataset = Hdf5Dataset(self.file, self.handle)
        if self.text("NAME").startswith(_ONLY_A_DIMENSION):
            yield None, f"dimension without values {dataset.shape}"
            return
        record = dataset.type.whole
        if record.names:
            yield None, f"compound {dataset.shape}"
        for field in leaf_fields(record):
            plain, inner = field_type(record, field)
            row = h5py.check_vlen_dtype(plain)
            kind = f"variable-length {row}" if row else plain.name
            yield (
                field,
                f"{'text' if h5py.check_string_dtype(plain) else kind} {dataset.shape + inner}",
            )

    def axis_names(self) -> tuple[str, ...]:
        own = self.attributes
        name = posixpath.basename(self.origin.label)
        return own.axis_names(name) if isinstance(own, Attributes) else ()

    def has_default_fill(self) -> bool:
        return not self.field and self.file.is_netcdf

    def address(self) -> Hashable:
        return hash(self.handle)

    def cache_bytes(self, least: int = 0) -> int:
        self.file.enlarge_cache(least)
        return self.file.cache_bytes


def _rows(origin: ArrayOrigin, dataset: Hdf5Dataset, field: tuple[str, ...]) -> Selection:
    """Variable-length data: an array for each place in the dataset."""
    plain, inner = field_type(dataset.type.record, field)
    dtype = h5py.check_vlen_dtype(plain)
    # h5py hands back big-endian rows unswapped, but labelled as native.
    if len(dataset.shape + inner) > 1 or dtype.hasobject or not dtype.isnative:
        raise origin.error(
            "is variable-length data that is nested, big-endian or has several axes. "
            "Save it as one list of rows of plain numbers, or as a group per sample."
        )
    items = Items(dataset, origin, ROWS_AT_ONCE)

    def row(position: int) -> Array:
        own = origin.item(position)
        with own:
            array = LoadedArray(own, np.asarray(field_of(items[position], field), dtype))
            if position == 0:  # The first row speaks for the dataset.
                array.notes = tuple(dataset.warnings(origin))
            return array

    return SimpleSelection(len(items), row, many=True, listed=True)


class Hdf5Source(GroupSource):
    def __init__(self, content: FileBytes, options: OpenOptions) -> None:
        self._file, origin = Hdf5File.watched(content, options), ArrayOrigin(content.path)
        self.top = _Hdf5Member(self._file, self._file.top, origin)
        try:
            self.format = "NetCDF-4" if self._file.is_netcdf else "HDF5"
            if self._is_octaves():  # Its arrays would read without an error, but transposed.
                raise origin.error(OCTAVE_HDF5)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _is_octaves(self) -> bool:
        top = self._file.top
        first = top.links.iterate(lambda name: name)[0] if top.get_num_objs() else None
        inside = first and top.links.get_info(first).type == h5py.h5l.TYPE_HARD
        return bool(inside and h5a.exists(top, b"OCTAVE_NEW_FORMAT", obj_name=first))
