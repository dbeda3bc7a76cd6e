"""An HDF5 file, which may be NetCDF-4, as a tree of groups."""

import functools
import posixpath
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5i, h5l, h5o, h5r

from arrayfeed.sources.base import Array, OpenOptions, Selection, SimpleSelection, single
from arrayfeed.sources.dtypes import field_of, field_type, find_field, leaf_fields
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.groups.source import GroupSource
from arrayfeed.sources.hdf5.arrays import Characters, VaryingRow
from arrayfeed.sources.hdf5.attributes import Attributes
from arrayfeed.sources.hdf5.dataset import Hdf5Dataset, Items
from arrayfeed.sources.hdf5.file import Handle, Hdf5File, member_names
from arrayfeed.sources.impostors import OCTAVE_HDF5
from arrayfeed.sources.names import decode_name, natural_key
from arrayfeed.sources.streams import FileBytes

ROWS_AT_ONCE = 16
"""Rows of variable-length data read in one call. Their size is unknown until they are read."""
_RENAMED = "_nc4_non_coord_"
"""NetCDF-4 puts this before a variable that has a dimension's name, and is not its coordinate."""
_NEIGHBOURS = 16
"""The members of a group that are looked through, where a search of the file would be slow."""


@dataclass
class _Hdf5Member(Member):
    """A group or a dataset, or a field of a dataset's records."""

    file: Hdf5File
    handle: Handle
    origin: ArrayOrigin
    parent: Member | None = None
    field: str = ""

    @property
    def is_group(self) -> bool:
        return isinstance(self.handle, h5g.GroupID)

    def names(self) -> list[str]:
        with self.origin:
            names = member_names(self.handle)
            self.file.make_room_for(names)
        if any(name.startswith(_RENAMED) for name in names):
            names = list({name.removeprefix(_RENAMED) for name in names})
        names.sort(key=natural_key)
        return names

    def find(self, name: str) -> Member | None:
        origin = self.origin.at(f"{self.origin.label}/{name}")
        if not self.is_group:
            field = f"{self.field}/{name}".lstrip("/")
            return _Hdf5Member(self.file, self.handle, origin, self, field)
        with origin:
            found = self.file.member(self.handle, _RENAMED + name, origin)
            if found := found or self.file.member(self.handle, name, origin):
                return _Hdf5Member(*found, origin, self)
            dataset, _, field = name.partition(".")
            found = self.file.member(self.handle, dataset, origin) if dataset and field else None
            if found and isinstance(found[1], h5d.DatasetID):
                return _Hdf5Member(*found, origin, self, field)
        return None

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {} if self.field else self._attributes

    @functools.cached_property
    def _attributes(self) -> Attributes:
        return Attributes(self.file, self.handle)

    def stored(self) -> Selection:
        if not isinstance(self.handle, h5d.DatasetID):
            raise self.origin.missing("dataset", None, ())
        if self._attributes.is_only_a_dimension:
            raise self.origin.error("is a dimension without values. Name a variable in `path`.")
        dataset = Hdf5Dataset(self.file, self.handle)
        if self._is_text(dataset):
            return single(Characters(self.origin, dataset))
        record = dataset.type.record if self.field else dataset.type.whole
        field = find_field(record, self.field, self.origin)
        if isinstance(h5py.check_vlen_dtype(field_type(record, field)[0]), np.dtype):
            return _rows(self.origin, dataset, field)
        return single(dataset.array(self.origin, field))

    def summaries(self) -> Iterator[tuple[tuple[str, ...] | None, str]]:
        if not isinstance(self.handle, h5d.DatasetID):
            return
        dataset = Hdf5Dataset(self.file, self.handle)
        if self._attributes.is_only_a_dimension:
            yield None, f"dimension without values {dataset.shape}"
            return
        if self._is_text(dataset):
            yield (), f"text {dataset.shape[:-1]}"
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

    def _is_text(self, dataset: Hdf5Dataset) -> bool:
        """NetCDF's characters join along their last axis, unless that counts records or places."""
        if dataset.type.record != "S1" or not dataset.shape or not self.has_default_fill():
            return False
        if self.coordinate(len(dataset.shape) - 1):
            return False
        return len(dataset.shape) > 1 or h5py.Dataset(self.handle).maxshape != (None,)

    def axis_names(self) -> tuple[str, ...]:
        attributes = self._attributes
        if self.is_group or not self.attributes:
            return ()
        if "DIMENSION_LABELS" in attributes:
            names = tuple(map(str, np.ravel(attributes["DIMENSION_LABELS"])))
        elif attributes.scales:
            names = tuple(self._name_of(scale) if scale else "" for scale in attributes.scales)
        else:
            names = (self.name,) if attributes.is_scale and self.handle.rank == 1 else ()
        return names[:-1] if names and self._is_text(Hdf5Dataset(self.file, self.handle)) else names

    def _name_of(self, scale: Handle) -> str:
        """The library searches the whole file for a name, so a small group is tried first."""
        known, group = self.file.names_of_scales, self.parent
        if scale not in known and group and isinstance(group, _Hdf5Member):
            for name, neighbour in group.neighbours():
                if neighbour == scale:
                    return name
        if scale not in known:
            known[scale] = posixpath.basename(decode_name(h5i.get_name(scale) or b""))
        return known[scale]

    def neighbours(self) -> Iterator[tuple[str, Handle]]:
        """Some of the objects that a group itself holds."""
        names: list[bytes] = []

        def note(name: bytes) -> bool | None:
            names.append(name)
            return len(names) >= _NEIGHBOURS or None

        self.handle.links.iterate(note)
        for name in names:
            if self.handle.links.get_info(name).type == h5l.TYPE_HARD:
                yield decode_name(name), h5o.open(self.handle, name)

    def coordinate(self, axis: int) -> Member | None:
        attributes = self._attributes
        if attributes.is_scale and self.handle.rank == 1:
            return self
        scale = attributes.scales[axis] if axis < len(attributes.scales) else None
        if not scale or Attributes(self.file, scale).is_only_a_dimension:
            return None
        return _Hdf5Member(self.file, scale, self.origin.at(self._name_of(scale)), self.parent)

    def referent(self, attribute: str) -> Member | None:
        if not isinstance(reference := self.attributes[attribute], h5py.Reference):
            return super().referent(attribute)
        handle = h5r.dereference(reference, self.file.id)
        return _Hdf5Member(self.file, handle, self.origin, self.parent) if handle else None

    def has_default_fill(self) -> bool:
        if self.field or self.is_group:
            return False
        if self.file.is_netcdf or self._attributes.mark_netcdf:
            return True
        is_scalar = bool(self._attributes) and not self.handle.rank  # It has no dimension to mark.
        return is_scalar and isinstance(self.parent, _Hdf5Member) and self.parent.holds_netcdf()

    def holds_netcdf(self) -> bool:
        return any(Attributes(self.file, handle).mark_netcdf for _, handle in self.neighbours())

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
    coverages = functools.cache(lambda: dataset.coverages(origin))

    def row(position: int) -> Array:
        where = origin.item(position)
        with where:
            values = np.asarray(field_of(items[position], field), dtype)
            box = [position] * len(dataset.shape), [position + 1] * len(dataset.shape)
            gaps = () if values.size else coverages()
            return VaryingRow(
                where, values, all(gap.written[gap.cells(*box)].any() for gap in gaps)
            )

    return SimpleSelection(len(items), row, many=True, listed=True)


class Hdf5Source(GroupSource):
    top: _Hdf5Member

    def __init__(self, content: FileBytes, options: OpenOptions) -> None:
        self._file, origin = Hdf5File.watched(content, options), ArrayOrigin(content.path)
        self.top = _Hdf5Member(self._file, self._file.top, origin)
        try:
            if self._is_octaves():  # Its arrays would read without an error, but transposed.
                raise origin.error(OCTAVE_HDF5)
        except BaseException:
            self.close()
            raise

    @functools.cached_property
    def format(self) -> str:  # type: ignore[override]
        with self.top.origin:
            return "NetCDF-4" if self._file.is_netcdf or self.top.holds_netcdf() else "HDF5"

    def close(self) -> None:
        self._file.close()

    def _is_octaves(self) -> bool:
        top = self._file.top
        first = top.links.iterate(lambda name: name)[0] if top.get_num_objs() else None
        inside = first and top.links.get_info(first).type == h5l.TYPE_HARD
        return bool(inside and h5a.exists(top, b"OCTAVE_NEW_FORMAT", obj_name=first))
