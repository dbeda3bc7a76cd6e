"""Arrays in memory. They are stashed in a folder, where workers read them like any other input."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import xxhash

from arrayfeed import storage
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources import base
from arrayfeed.sources.base import (
    Array,
    Entry,
    FolderFormat,
    Selection,
    SimpleSelection,
    Source,
    single,
)
from arrayfeed.sources.boxes import Box, BoxedArray, as_index, box_shape, run_starts, tiles, whole
from arrayfeed.sources.dtypes import TEXT_BYTES, DType, as_text, decode, feature_dtype
from arrayfeed.sources.extents import Ragged, RaggedTable
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.npy import MAGIC, Npy, split_key
from arrayfeed.sources.objects import as_values, is_list_of_arrays, is_sparse
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import FileBytes

INDEX = "arrayfeed-arrays.json"
_ORIGIN = ArrayOrigin("arrays=")


@dataclass(frozen=True, slots=True)
class _Stashed:
    """One key's file: a .npy, or a Ragged extent of strings or of arrays."""

    file: str
    kind: Literal["npy", "text", "rows"]
    dtype: str = ""
    shape: Sequence[int] = ()
    rank: int = 1
    """The numbers after the offset in a row of the extent's table: for a string, its length."""

    def extent(self, file: FileBytes) -> Ragged:
        table = file.size - math.prod(self.shape) * 8 * (1 + self.rank)
        return Ragged(file.path, table, self.dtype, self.rank - (self.kind == "text"))


def stash(arrays: Mapping[str, Any], folder: str, windowed: Collection[object] = ()) -> None:
    """Write `arrays` into `folder`, for `open_source` to open.

    A list under a key in `windowed` holds recordings, so it is not stacked even if they are alike.
    """
    index = {}
    for number, (key, value) in enumerate(arrays.items()):
        stashed, pieces = _encode(f"{number}.bin", value, _ORIGIN.at(key), key in windowed)
        with storage.create(storage.join(folder, stashed.file)) as file:
            file.writelines(pieces)
        index[key] = asdict(stashed)
    storage.write_bytes(storage.join(folder, INDEX), json.dumps(index).encode())


def digest(arrays: Mapping[str, Any], windowed: Collection[object] = ()) -> str:
    """A fingerprint of the keys, types, shapes and values, whatever their order in memory."""
    state = xxhash.xxh3_128()
    for key in sorted(arrays):
        stashed, pieces = _encode(key, arrays[key], _ORIGIN.at(key), key in windowed)
        state.update(repr(stashed).encode())
        for piece in pieces:
            state.update(piece)
    return state.hexdigest()


def npy_pieces(value: Any, origin: ArrayOrigin) -> Iterator[bytes]:
    """One array, or what stands for one, as the content of a .npy file."""
    stashed, pieces = _encode("", value, origin, windowed=False)
    if stashed.kind == "text":
        return npy_pieces(decode(as_values(value, origin), TEXT, origin).astype(str), origin)
    if stashed.kind == "rows":
        raise origin.error("is a list of arrays that differ in shape. Yield a dict for each.")
    return pieces


class _DenseRows:
    """A sparse matrix that slices as an array does."""

    def __init__(self, matrix: Any) -> None:
        self._rows = matrix.tocsr() if matrix.ndim <= 2 else matrix
        self.dtype, self.shape = matrix.dtype, matrix.shape

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        return self._rows[index[:-1]].toarray()


def _encode(
    file: str, value: Any, origin: ArrayOrigin, windowed: bool
) -> tuple[_Stashed, Iterator[bytes]]:
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise origin.error("has masked values, which would be read too. Give x.filled(np.nan).")
    if is_sparse(value):
        value = _DenseRows(value)
    if is_list_of_arrays(value):
        return _encode_list(file, value, origin, windowed)
    # Anything that slices like an array, such as an HDF5 dataset, is never loaded whole.
    sliced = isinstance(getattr(value, "dtype", None), np.dtype) and not hasattr(value, "iloc")
    values = value if sliced and value.dtype != object else as_values(value, origin)
    if values.dtype.kind in "OT":
        texts = (np.array(as_text(text, origin), object) for text in values.flat)
        return _Stashed(file, "text", TEXT, values.shape), _as_ragged(texts)
    if values.dtype.hasobject:
        raise origin.error("has fields of Python objects. Give each field under a key of its own.")
    per_slab = base.SLAB_BYTES // max(1, values.dtype.itemsize)
    boxes = tiles(whole(values.shape), (1,) * len(values.shape), per_slab)
    parts = (_part(values, box, origin).tobytes() for box in boxes)
    return _Stashed(file, "npy"), _as_npy(values.dtype, tuple(values.shape), parts)


def _part(values: Any, box: Box, origin: ArrayOrigin) -> Values:
    try:
        return np.asarray(values[as_index(box)], values.dtype).reshape(box_shape(box))
    except (ValueError, TypeError, LookupError, RuntimeError) as error:
        raise origin.error(
            f"is a {type(values).__name__}, which does not slice as an array does. Give a NumPy "
            "array."
        ) from error


def _encode_list(
    file: str, items: Any, origin: ArrayOrigin, windowed: bool
) -> tuple[_Stashed, Iterator[bytes]]:
    def rows() -> Iterator[Values]:
        for number, item in enumerate(items):
            row = as_values(item, origin.item(number))
            yield decode(row, TEXT, origin).astype(str) if row.dtype == object else row

    dtype, shape, varies = _common_type(rows, items, origin)
    if not (varies or windowed):
        parts = (row.astype(dtype, copy=False).tobytes() for row in rows())
        return _Stashed(file, "npy"), _as_npy(dtype, (len(items), *shape), parts)
    stashed = _Stashed(file, "rows", dtype.str, (len(items),), len(shape))
    return stashed, _as_ragged(row.astype(dtype, copy=False) for row in rows())


def _common_type(
    rows: Callable[[], Iterator[Values]], items: Any, origin: ArrayOrigin
) -> tuple[DType, tuple[int, ...], bool]:
    """The type of a list's arrays, the first one's shape, and whether another's differs."""
    first = next((row for row in rows() if row.size), next(rows()))
    dtype, varies = first.dtype, False
    for number, (row, item) in enumerate(zip(rows(), items, strict=True)):
        # Python's own lists have no type to keep: [1, 2] goes with [0.5], and [] with anything.
        untyped = isinstance(item, list | tuple)
        found, expected = feature_dtype(row.dtype, origin), feature_dtype(first.dtype, origin)
        alike = found == expected or (untyped and (not row.size or TEXT not in (found, expected)))
        if not alike or row.ndim != first.ndim:
            raise origin.item(number).error(
                f"is {found} with {row.ndim} axes, but others in the list are {expected} with "
                f"{first.ndim}. Give them all one type and number of axes."
            )
        dtype = np.result_type(dtype, row.dtype) if row.size else dtype
        varies |= row.shape != first.shape
    return dtype, first.shape, varies


def _as_npy(dtype: DType, shape: tuple[int, ...], parts: Iterator[bytes]) -> Iterator[bytes]:
    descr = dtype.descr if dtype.names else dtype.str
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    header += b" " * (-(len(header) + 13) % 64) + b"\n"
    yield MAGIC + b"\x03\x00" + len(header).to_bytes(4, "little") + header
    yield from parts


def _as_ragged(places: Iterator[Values]) -> Iterator[bytes]:
    table = RaggedTable()
    yield from (bytes(table.add(place[np.newaxis])) for place in places)
    yield table.rows().tobytes()


class _StashedText(BoxedArray):
    def __init__(self, origin: ArrayOrigin, file: FileBytes, stashed: _Stashed) -> None:
        super().__init__(origin, TEXT, stashed.shape, TEXT_BYTES, flipped=0)
        self._file, self._strings = file, stashed.extent(file)

    def _read_box(self, box: Box) -> Values:
        starts = run_starts(box, self.shape)
        count = math.prod(box_shape(box)) // len(starts)
        found = [self._strings.read(at, at + count, self._file.read_into) for at in starts]
        return np.stack([string for some in found for string in some]).reshape(box_shape(box))


class StashSource(Source):
    format = "arrays in memory"

    def __init__(self, folder: str) -> None:
        index = json.loads(storage.read_bytes(storage.join(folder, INDEX)))
        self._index = {key: _Stashed(**fields) for key, fields in index.items()}
        self._folder = folder
        self._files: list[FileBytes] = []

    def select(self, path: str | None) -> Selection:
        key, field = split_key(path, self._index, _ORIGIN)
        stashed, origin = self._index[key], _ORIGIN.at(key)
        file = FileBytes(storage.join(self._folder, stashed.file))
        self._files.append(file)
        if stashed.kind == "npy":
            return Npy(origin, file, allow_pickle=False).select(field)
        if field:
            raise _ORIGIN.missing("array", path, self._index)
        if stashed.kind == "text":
            return single(_StashedText(origin, file, stashed))
        extent = stashed.extent(file)

        def row(position: int) -> Array:
            [[offset, *shape]] = extent.rows(position, position + 1, file.read_into)
            layout = ArrayLayout(offset, np.dtype(extent.dtype), tuple(shape))
            return StoredArray(origin.item(position), file, layout)

        return SimpleSelection(stashed.shape[0], row, many=True, listed=True)

    def outline(self) -> Iterator[Entry]:
        return (Entry(key, stashed.kind, path=key) for key, stashed in self._index.items())

    def close(self) -> None:
        for file in self._files:
            file.close()


FORMAT = FolderFormat((INDEX,), StashSource)
