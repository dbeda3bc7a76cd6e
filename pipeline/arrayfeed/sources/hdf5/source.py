"""Paths into a plain HDF5 file: `/group/name`, `/group/*/x` and `/table/field`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g

from arrayfeed.errors import InputError
from arrayfeed.schema import MAX_NESTING, Values
from arrayfeed.sources.base import (
    Array,
    Entry,
    OpenOptions,
    Selection,
    SimpleSelection,
    Source,
    single,
)
from arrayfeed.sources.dtypes import field_of, field_type, find_field, leaf_fields
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.hdf5.attributes import read_attribute
from arrayfeed.sources.hdf5.dataset import Hdf5Dataset, Items
from arrayfeed.sources.hdf5.file import Handle, Hdf5File, decode_name, encode_name, member_names
from arrayfeed.sources.impostors import OCTAVE_HDF5
from arrayfeed.sources.names import natural_key, pattern
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.streams import FileBytes

ROWS_AT_ONCE = 16
"""Rows of variable-length data read in one call. Their size is unknown until they are read."""
LEAST_ALIKE = 3
"""Members whose names differ only in a number are outlined as one `*` from this many on."""


@dataclass(frozen=True, slots=True)
class _Node:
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

    def child(self, name: str) -> "_Node":
        origin = self.origin.at(f"{self.origin.label}/{name}")
        if not self.is_group:
            return _Node(self.file, self.handle, origin, f"{self.field}/{name}".lstrip("/"))
        with origin:
            if found := self.file.member(self.handle, name, origin):
                return _Node(*found, origin)
            dataset, _, field = name.partition(".")
            found = self.file.member(self.handle, dataset, origin) if dataset and field else None
            if found and isinstance(found[1], h5d.DatasetID):
                return _Node(*found, origin, field)
        raise self.origin.missing("dataset or group", name, self.names())

    def descend(self, names: list[str]) -> "_Node":
        return self.child(names[0]).descend(names[1:]) if names else self

    def select(self) -> Selection:
        if not isinstance(self.handle, h5d.DatasetID):
            members = (
                (f"{self.origin.label}/{name}" for name in self.names()) if self.is_group else ()
            )
            raise self.origin.missing("dataset", None, members)
        with self.origin:
            dataset = Hdf5Dataset(self.file, self.handle)
            record = dataset.type.record if self.field else dataset.type.whole
            field = find_field(record, self.field, self.origin)
            if isinstance(h5py.check_vlen_dtype(field_type(record, field)[0]), np.dtype):
                return _rows(self.origin, dataset, field)
            return single(dataset.array(self.origin, field))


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


@dataclass(frozen=True, slots=True)
class _Listing:
    names: Values
    """The bytes of the names that `*` matched, each followed by a zero."""
    cache_bytes: int


class _Matches(Selection):
    """The datasets that a path with `*` matches, in the natural order of their names."""

    many = True
    memo: _Listing

    def __init__(self, top: _Node, parts: list[str], memo: _Listing | None) -> None:
        first = next(at for at, part in enumerate(parts) if "*" in part)
        last = max(at for at, part in enumerate(parts) if "*" in part)
        self._start, self._rest = top.descend(parts[:first]), parts[last + 1 :]
        self._patterns = [pattern(part) for part in parts[first : last + 1]]
        self.memo = memo or self._list(parts[first : last + 1])
        self._start.file.enlarge_cache(self.memo.cache_bytes)
        self._ends = np.flatnonzero(self.memo.names == 0)

    def _list(self, parts: list[str]) -> _Listing:
        joined = bytearray()
        for name in self._expand(self._start, parts):
            joined += encode_name(name) + b"\0"
        if not joined and (names := self._start.names()):
            raise self._start.origin.missing("member like", "/".join(parts), names)
        return _Listing(np.frombuffer(joined, np.uint8), self._start.file.cache_bytes)

    def _expand(self, node: _Node, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if "*" not in part:
            names = [part]
        elif node.is_group:
            names = list(filter(pattern(part).fullmatch, node.names()))
        else:
            raise node.origin.error("is a dataset, so `*` has nothing to match. Leave `*` out.")
        for name in names:
            if rest:
                yield from (f"{name}/{below}" for below in self._expand(node.child(name), rest))
            else:
                yield name

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, position: int) -> Array:
        node = self._start.descend(self._match(position) + self._rest)
        selection = node.select()
        if selection.many:
            raise node.origin.error("is variable-length data, which `*` cannot join. Name one.")
        return selection[0]

    def identity(self, position: int) -> str:
        names = self._match(position)
        matches = (p.fullmatch(name) for p, name in zip(self._patterns, names, strict=True))
        return "/".join(text for match in matches if match for text in match.groups())

    def _match(self, position: int) -> list[str]:
        start = self._ends[position - 1] + 1 if position else 0
        return decode_name(self.memo.names[start : self._ends[position]].tobytes()).split("/")


class Hdf5Source(Source):
    format = "HDF5"

    def __init__(self, content: FileBytes, options: OpenOptions) -> None:
        self._file = Hdf5File.watched(content, options)
        self._top = _Node(self._file, self._file.top, ArrayOrigin(content.path))

    def select(self, path: str | None) -> Selection:
        return self.select_again(path, None)

    def select_again(self, path: str | None, memo: Any) -> Selection:
        parts = self._parts(path)
        if any("*" in part for part in parts):
            return _Matches(self._top, parts, memo)
        return self._top.descend(parts).select()

    def attribute(self, name: str, owner: str) -> Array:
        node = self._top.descend(self._parts(owner))
        if node.field:
            raise node.origin.error("is within a dataset. `of` names a group or a dataset.")
        return read_attribute(node.file, node.handle, name, node.origin)

    def outline(self) -> Iterator[Entry]:
        self._refuse_octave()
        return _outline_group(self._top, "", ())

    def close(self) -> None:
        self._file.close()

    def _parts(self, path: str | None) -> list[str]:
        parts = [part for part in (path or "").split("/") if part not in ("", ".")]
        if len(parts) > MAX_NESTING:
            raise self._top.origin.error(f"cannot be read more than {MAX_NESTING} levels deep.")
        self._refuse_octave()
        return parts

    def _refuse_octave(self) -> None:
        """Its arrays would read without an error, but transposed."""
        top = self._file.top
        with self._top.origin:
            first = top.links.iterate(lambda name: name)[0] if top.get_num_objs() else None
            inside = first and top.links.get_info(first).type == h5py.h5l.TYPE_HARD
            if inside and h5a.exists(top, b"OCTAVE_NEW_FORMAT", obj_name=first):
                raise self._top.origin.error(OCTAVE_HDF5)


def _outline_group(group: _Node, path: str, above: tuple[Handle, ...]) -> Iterator[Entry]:
    families: dict[str, list[str]] = {}
    for name in group.names():
        families.setdefault(re.sub(r"\d+", "*", name), []).append(name)
    for family, names in families.items():
        # The pattern must not match the members of another family as well.
        alike = len(names) >= LEAST_ALIKE and not any(
            pattern(family).fullmatch(other[0]) for other in families.values() if other != names
        )
        for shown, name in [(family, names[0])] if alike else zip(names, names, strict=True):
            note = f" ({len(names):,} like {name})" if alike else ""
            try:
                node = group.child(name)
                with node.origin:
                    yield from _outline(
                        node, shown + note, f"{path}/{shown}", (*above, group.handle)
                    )
            except InputError as error:
                yield Entry(shown + note, f"cannot be read: {error}", len(above))


def _outline(node: _Node, name: str, path: str, above: tuple[Handle, ...]) -> Iterator[Entry]:
    depth = len(above) - 1
    if node.is_group:
        if node.handle in above or depth >= MAX_NESTING:
            yield Entry(name, "group that holds itself or nests too deeply", depth)
        else:
            yield Entry(name, "group", depth)
            yield from _outline_group(node, path, above)
    elif isinstance(node.handle, h5d.DatasetID):
        dataset = Hdf5Dataset(node.file, node.handle)
        record = dataset.type.whole
        if record.names:
            yield Entry(name, f"compound {dataset.shape}", depth)
        for field in leaf_fields(record):
            plain, inner = field_type(record, field)
            row = h5py.check_vlen_dtype(plain)
            kind = f"variable-length {row}" if row else plain.name
            summary = (
                f"{'text' if h5py.check_string_dtype(plain) else kind} {dataset.shape + inner}"
            )
            yield Entry(
                ".".join(field) or name, summary, depth + bool(field), "/".join((path, *field))
            )
