"""A Zarr store as a tree of groups.

Each array is opened by its own path. The library cannot open a group whose consolidated metadata
lists one type that it does not know, and that metadata may be out of date.
"""

import base64
import copy
import functools
import json
import math
import posixpath
import struct
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath

from arrayfeed.errors import ArrayfeedError
from arrayfeed.schema import MAX_SAMPLE_BYTES, Values
from arrayfeed.sources import inflation
from arrayfeed.sources.base import Selection, single
from arrayfeed.sources.boxes import Box, BoxedArray, as_index
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.dtypes import (
    TEXT_BYTES,
    feature_dtype,
    field_of,
    field_type,
    find_field,
    leaf_fields,
)
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.groups.source import GroupSource
from arrayfeed.sources.names import natural_key
from arrayfeed.sources.zarr.chunks import find_chunks
from arrayfeed.sources.zarr.codecs import with_bounded_codecs
from arrayfeed.sources.zarr.markers import MARKERS
from arrayfeed.sources.zarr.stores import ReadOnlyStore

_XARRAY_AXES = "_ARRAY_DIMENSIONS"
# The library remarks on types and codecs that are not in the specification, for writers to heed.
warnings.filterwarnings("ignore", category=zarr.errors.ZarrUserWarning)
warnings.filterwarnings("ignore", category=zarr.errors.UnstableSpecificationWarning)


@contextmanager
def _as_damage() -> Iterator[None]:
    """The codecs raise errors of every type for bytes that make no sense."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ArrayfeedError | MemoryError) or getattr(error, "errno", None):
            raise
        raise Damage(str(error) or type(error).__name__) from error


def _document(store: ReadOnlyStore, key: str) -> dict[str, Any] | None:
    with _as_damage():
        content = store.fetch(key)
        return None if content is None else dict(json.loads(content))


def _member(
    store: ReadOnlyStore, key: str, origin: ArrayOrigin, parent: Member | None = None
) -> "_ZarrMember | None":
    with origin:
        for marker in MARKERS:
            if (metadata := _document(store, posixpath.join(key, marker))) is not None:
                return _ZarrMember(store, key, origin, metadata, parent)
    return None


@dataclass
class _ZarrMember(Member):
    store: ReadOnlyStore
    key: str
    origin: ArrayOrigin
    metadata: dict[str, Any]
    parent: Member | None
    field: str = ""

    @property
    def is_group(self) -> bool:
        return "shape" not in self.metadata

    def names(self) -> list[str]:
        keys = (posixpath.split(key) for key, _ in self.store.keys_below(self.key, 1))
        return sorted({name for name, file in keys if name and file in MARKERS}, key=natural_key)

    def find(self, name: str) -> Member | None:
        origin = self.origin.at(f"{self.origin.label}/{name}")
        if not self.is_group:
            field = f"{self.field}/{name}".lstrip("/")
            return _ZarrMember(self.store, self.key, origin, self.metadata, self, field)
        if name.startswith("/") or ".." in name.split("/"):
            return None
        return _member(self.store, posixpath.join(self.key, name), origin, self)

    @functools.cached_property
    def attributes(self) -> Mapping[str, Any]:
        """xarray keeps `_FillValue` as the array's own in Zarr 2, and a float's as base64 in 3."""
        if self.field:
            return {}
        if self.metadata.get("zarr_format") == 2:
            found = _document(self.store, posixpath.join(self.key, ".zattrs")) or {}
            fill = self.metadata.get("fill_value") if _XARRAY_AXES in found else None
            # Zero is Zarr's own default, which an array has whether or not anything is missing.
            return {"_FillValue": fill, **found} if fill else found
        with _as_damage():
            found = dict(self.metadata.get("attributes") or {})
            is_float = str(self.metadata.get("data_type")).startswith("float")
            if is_float and isinstance(fill := found.get("_FillValue"), str) and fill.endswith("="):
                [found["_FillValue"]] = struct.unpack("<d", base64.b64decode(fill))
        return found

    def stored(self) -> Selection:
        field = find_field(self._array.dtype, self.field, self.origin)
        return single(_ZarrArray(self, self._array, field))

    def summaries(self) -> Iterator[tuple[tuple[str, ...] | None, str]]:
        record, shape = self._array.dtype, self._array.shape
        if record.names:
            yield None, f"structured {shape}"
        for field in leaf_fields(record):
            plain, inner = field_type(record, field)
            yield field, f"{'text' if plain.kind in 'SUTO' else plain.name} {shape + inner}"

    def axis_names(self) -> tuple[str, ...]:
        names = self.metadata.get("dimension_names") or self.attributes.get(_XARRAY_AXES)
        return tuple(str(name or "") for name in names) if isinstance(names, list) else ()

    def follows_cf(self) -> bool:
        """xarray names the axes of every array that it writes."""
        return any(self.axis_names()) or _XARRAY_AXES in self.attributes or super().follows_cf()

    @functools.cached_property
    def _array(self) -> Any:
        codecs = [self.metadata.get(key) for key in ("filters", "compressor", "codecs")]
        if "pickle" in json.dumps(codecs):
            raise self.origin.error(
                "is pickled, and unpickling can run any code. Save it as numbers or text."
            )
        try:
            with _as_damage():
                return self._bounded(self._opened(self.metadata, self.store))
        except Damage as error:
            raise self.origin.error(
                f"has a type or a codec that zarr {zarr.__version__} does not know, or damaged "
                f"metadata: {str(error)[:200].rstrip('.')}. Install that codec, or save it anew."
            ) from error

    def _opened(self, metadata: dict[str, Any], store: ReadOnlyStore) -> Any:
        return zarr.Array.from_dict(StorePath(store, self.key), copy.deepcopy(metadata))

    def _bounded(self, plain: Any) -> Any:
        """The array again, with limits that only its type and its chunks can tell."""
        limit = inflation.largest_form(math.prod(plain.chunks) * plain.dtype.itemsize)
        limit = max(limit, MAX_SAMPLE_BYTES // 4) if plain.dtype.kind in "OT" else limit
        chunks = math.prod(plain.shards or plain.chunks) // max(1, math.prod(plain.chunks))
        metadata = with_bounded_codecs(self.metadata, max(limit, inflation.HARMLESS_BYTES // 16))
        return self._opened(metadata, self.store.up_to(chunks * limit))


class _ZarrArray(BoxedArray):
    def __init__(self, member: _ZarrMember, array: Any, field: tuple[str, ...]) -> None:
        self._member, self._array, self._field = member, array, field
        plain, self._inner = field_type(array.dtype, field)
        self._varying_text = plain.kind in "OT"
        itemsize = array.dtype.itemsize // max(1, math.prod(self._inner))
        itemsize += TEXT_BYTES * self._varying_text
        dtype, shape = feature_dtype(plain, member.origin), array.shape + self._inner
        super().__init__(member.origin, dtype, shape, itemsize, flipped=0)

    def coverages(self) -> tuple[Coverage, ...]:
        return self._coverages

    @functools.cached_property
    def _coverages(self) -> tuple[Coverage, ...]:
        member, fill = self._member, self._array.fill_value
        with self.origin:
            fill = fill if fill is None else field_of(fill, self._field)
            found = find_chunks(member.store, self._array, member.metadata, self.origin, fill)
        return found.with_inner(self._inner).if_partial()

    def _chunk(self) -> Sequence[int]:
        return (*self._array.chunks, *self._inner)

    def _band(self, stored_axis: int) -> int:
        return min(self._chunk()[stored_axis], self._stored_shape[stored_axis])

    def _read_box(self, box: Box) -> Values:
        size = math.prod(self._array.chunks) * self._array.dtype.itemsize
        inflation.check_chunk_size(self.origin, size, self._array.nbytes)
        with _as_damage():
            values = np.asarray(self._array[as_index(box[: self._array.ndim])])
        return np.asarray(field_of(values, self._field), object if self._varying_text else None)


class ZarrSource(GroupSource):
    def __init__(self, path: str, store: ReadOnlyStore) -> None:
        origin = ArrayOrigin(path)
        if (top := _member(store, "", origin)) is None:
            raise origin.error("has lost its Zarr metadata. Copy it again.")
        self.top, self.format = top, f"Zarr {top.metadata.get('zarr_format')}"

    def close(self) -> None:
        """Each key's file is open only while it is fetched."""
