"""The .npz archives of scipy.sparse.save_npz. Its load_npz would hold all entries in memory."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

import numpy as np

from arrayfeed.sources.base import Array
from arrayfeed.sources.boxes import cut
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.sparse import (
    CompressedArray,
    Dispenser,
    SparseArray,
    Triplets,
    compressed_axis,
    compressed_entries,
    entries_per_block,
)

_Part: TypeAlias = Callable[[str], Array]
_INDEX_KEYS = ({"indices", "indptr"}, {"row", "col"}, {"coords"}, {"offsets"})
KEYS = {"format", "shape", "data", "_is_array"}.union(*_INDEX_KEYS)


def find_matrices(keys: Collection[str]) -> dict[str, str]:
    """Each matrix's path, and what its keys start with.

    That of save_npz needs no path. Graph datasets keep several, as `adj_data`, `adj_indptr`...
    """
    found = {}
    for prefix in (key.removesuffix("shape") for key in keys if key.endswith("shape")):
        present = {name for name in KEYS if prefix + name in keys}
        layouts = _INDEX_KEYS if "format" in present else _INDEX_KEYS[:1]
        if any({"data", *names} <= present for names in layouts) and prefix[-1:] in ("", *"._"):
            found[prefix[:-1]] = prefix
    return {path: prefix for path, prefix in found.items() if path not in keys}


def open_sparse(part: _Part, keys: Collection[str], origin: ArrayOrigin) -> Array:
    """`part` opens one of the matrix's `keys`."""
    form = str(part("format").read()) if "format" in keys else ""
    shape, data = part("shape"), part("data")
    if shape.shape != (2,) or "int" not in shape.dtype or form not in ("", "csr", "csc", *_ENTRIES):
        raise origin.error(
            f"is a sparse array of the format {form!r} and the shape {shape.read().tolist()}. "
            "Save it with two axes: save_npz(FILE, x.reshape(x.shape[0], -1).tocsr())"
        )
    dims = tuple(map(int, shape.read()))
    if form not in _ENTRIES:
        parts = part("indptr"), part("indices"), data
        return CompressedArray(origin, dims, compressed_axis(form, dims, parts[0], origin), parts)
    if len(data.shape) != {"coo": 1, "dia": 2, "bsr": 3}[form]:
        raise Damage(f"the values of a {form} matrix have the shape {data.shape}")
    entries = _stacked_coordinates if "coords" in keys else _ENTRIES[form]
    return SparseArray(origin, data.dtype, dims, lambda: entries(part, dims))


def _coordinates(part: _Part, dims: tuple[int, ...]) -> Iterator[Triplets]:
    [count] = part("data").shape
    rows, columns, values = (Dispenser(part(key), 0, count) for key in ("row", "col", "data"))
    for size in map(len, cut(range(count), entries_per_block())):
        yield rows.take(size), columns.take(size), values.take(size)


def _stacked_coordinates(part: _Part, dims: tuple[int, ...]) -> Iterator[Triplets]:
    [count], coordinates = part("data").shape, part("coords")
    if coordinates.shape != (2, count):
        raise Damage(f"it has {count:,} values for coordinates of shape {coordinates.shape}")
    values = Dispenser(part("data"), 0, count)
    for places in coordinates.slabs(1, 0, count):
        yield places[:, 0], places[:, 1], values.take(len(places))


def _blocks(part: _Part, dims: tuple[int, ...]) -> Iterator[Triplets]:
    starts, data = part("indptr"), part("data")
    _, height, width = data.shape
    if not height or starts.shape != (dims[0] // height + 1,):
        raise Damage("a sparse matrix does not list all of its rows")
    down, across = np.indices((height, width)).reshape(2, -1)
    lines = range(dims[0] // height)
    for row, column, values in compressed_entries(starts, part("indices"), data, lines):
        rows = np.add.outer(row * height, down)
        columns = np.add.outer(column.astype(np.int64) * width, across)
        yield rows.ravel(), columns.ravel(), values.ravel()


def _diagonals(part: _Part, dims: tuple[int, ...]) -> Iterator[Triplets]:
    """A diagonal has a value for each column, also where that lies outside the matrix."""
    count = part("data").shape[0]
    diagonals, offsets = Dispenser(part("data"), 0, count), Dispenser(part("offsets"), 0, count)
    for _ in range(count):
        [values], offset = diagonals.take(1), int(offsets.take(1)[0])
        columns = np.arange(max(0, offset), min(len(values), dims[1], dims[0] + offset))
        yield columns - offset, columns, values[columns]


_ENTRIES = {"coo": _coordinates, "bsr": _blocks, "dia": _diagonals}
