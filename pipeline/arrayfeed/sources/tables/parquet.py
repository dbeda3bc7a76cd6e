"""Parquet files, which pyarrow reads a few pages at a time."""

import itertools
import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from arrayfeed import storage
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources import base
from arrayfeed.sources.base import Array, Description, Entry, Selection, SimpleSelection, single
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.mapped import missing_texts
from arrayfeed.sources.objects import LoadedArray
from arrayfeed.sources.stacked import StackedArray
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.tables.base import Header, TableSource
from arrayfeed.sources.tables.spellings import cleaned, count_spellings
from arrayfeed.sources.tables.written import Cells, WrittenColumn
from arrayfeed.sources.units import EPOCH

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def open_table(file: FileBytes, options: base.OpenOptions) -> "ParquetSource":
    file.close()  # pyarrow keeps its file open between reads.
    return ParquetSource(file.path)


class _Leaf(NamedTuple):
    """A column, or a field of one that holds structs."""

    names: tuple[str, ...]
    type: pa.DataType


class _Content(NamedTuple):
    """What only a column's values tell."""

    nulls: int
    shape: tuple[int, ...] | None
    """Of each row's lists, or None if that varies."""


class ParquetSource(TableSource):
    format = "Parquet"

    def __init__(self, path: str) -> None:
        self.origin, self._stream = ArrayOrigin(path), storage.open_read(path)
        # pyarrow reads a column of a row group whole, and in Arrow 18 its `buffer_size` corrupts
        # the heap. Of a mapped file it touches only the pages that it decodes.
        self._map = (
            None
            if storage.is_remote(path)
            else mmap.mmap(self._stream.fileno(), 0, access=mmap.ACCESS_READ)
        )
        content = pa.BufferReader(self._map) if self._map else self._stream
        with self._reading():
            self._file = pq.ParquetFile(content, pre_buffer=False, page_checksum_verification=True)
        self._fields = list(_leaves(self._file.schema_arrow))
        self._header = Header([".".join(field.names) for field in self._fields], self.origin)
        self._content = cache(self._find_content)
        metadata = self._file.metadata
        self._groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
        self.starts = np.cumsum([0, *(group.num_rows for group in self._groups)])
        self._batch_rows = min(map(_rows_in_a_slab, self._groups[:1]), default=1)

    def select(self, path: str | None) -> Selection:
        return self.select_again(path, None)

    def select_again(self, path: str | None, memo: Any) -> Selection:
        found = self._header.columns(path)
        numbers = self._header.numbers(path)
        contents = memo or tuple(map(self._content, numbers))
        columns = [
            _ParquetColumn(self, self._fields[number], content)
            for number, content in zip(numbers, contents, strict=True)
        ]
        describe = partial(self._header.describe, found, lambda name: self.select(name)[0])
        if isinstance(found, range):
            selection = single(stacked := StackedArray(self.origin.file, columns))
            stacked.label, stacked.descriptions = str(path), (describe,)
        else:
            if contents[0].shape == () and not columns[0].descriptions:
                columns[0].descriptions = (describe,)
            selection = columns[0].by_rows() if contents[0].shape is None else single(columns[0])
        selection.memo = contents
        return selection

    def written(self, path: str) -> list[WrittenColumn]:
        return list(map(self._written, self._header.numbers(path)))

    def _written(self, number: int) -> WrittenColumn:
        field, name = self._fields[number], self._header.names[number]
        if _is_list(field.type) or not _dtype_of(field.type, 0):
            raise self.origin.at(name).error(f"holds {field.type}, and needs single values.")
        runs = (run.cast(pa.string()).fill_null("") for run in self.runs(field))
        texts = cleaned([text for run in runs for text in run.to_pylist()])
        cells, counts = Cells(texts, 1 + np.arange(len(texts))), count_spellings(texts)[0]
        return WrittenColumn(self.origin.file, name, lambda: [cells], counts, ".", line="row")

    def outline(self) -> Iterator[Entry]:
        return self._header.outline(map(self._type_of, range(len(self._fields))), self.starts[-1])

    def close(self) -> None:
        """The map ends with the last reference to it."""
        self._stream.close()
        self._file = self._map = None

    def runs(self, field: _Leaf, start: int = 0, stop: int | None = None) -> Iterator[pa.Array]:
        stop = int(self.starts[-1]) if stop is None else stop
        for group, (at, end) in enumerate(itertools.pairwise(self.starts.tolist())):
            if end <= start or stop <= at:
                continue
            name, *inner = field.names
            with self._reading():
                for batch in self._file.iter_batches(self._batch_rows, [group], [name], False):
                    if self._map:
                        self._map.madvise(mmap.MADV_DONTNEED)
                    run = batch.column(name)
                    run = pc.struct_field(run, inner) if inner else run
                    if len(part := run[max(0, start - at) : max(0, stop - at)]):
                        yield part
                    if (at := at + len(run)) >= stop:
                        break

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self.origin:
            try:
                yield
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
                if getattr(error, "errno", None):
                    raise
                raise Damage(str(error)) from error

    def _find_content(self, number: int) -> _Content:
        field, nulls, shapes = self._fields[number], 0, set[tuple[int, ...] | None]()
        if not (_is_list(field.type) or pa.types.is_floating(field.type)):
            nulls = sum(run.null_count for run in self.runs(field))
        for run in self.runs(field) if _is_list(field.type) else ():
            values, shape = _flattened(run)
            nulls += values.null_count
            shapes = {None} if len(shapes | {shape}) > 1 else {shape}
        return _Content(nulls, shapes.pop() if shapes else ())

    def _type_of(self, number: int) -> tuple[str, tuple[int | str, ...]]:
        field = self._fields[number]
        if not _dtype_of(field.type, 0):
            return f"unclear: holds {field.type}", ()
        nulls, shape = self._content(number)
        dtype = "dates" if _is_date(field.type) else _dtype_of(field.type, nulls)
        return str(dtype).replace(TEXT, "text"), ("varies",) if shape is None else shape


class _ParquetColumn(Array):
    is_inferred = True

    def __init__(self, source: ParquetSource, field: _Leaf, content: _Content) -> None:
        self._source, self._field, self._content = source, field, content
        self.label = ".".join(field.names)
        self._origin = source.origin.at(self.label)
        if not (dtype := _dtype_of(field.type, content.nulls)):
            raise self._origin.error(
                f"holds {field.type}, which is neither numbers nor text. Give the config a "
                "`reader` that decodes it."
            )
        self.dtype, self.shape = dtype, (int(source.starts[-1]), *(content.shape or ()))
        if _is_date(field.type):
            self.descriptions = (partial(Description, EPOCH.units, EPOCH.calendar),)

    def read(self) -> Values:
        empty = np.empty((0, *self.shape[1:]), object if self.dtype == TEXT else self.dtype)
        return np.concatenate([empty, *self.slabs(0, 0, self.shape[0])])

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        if axis:
            raise self._origin.error("is a table's column, whose samples lie along axis 0.")
        return map(self._values, self._source.runs(self._field, start, stop))

    def grain(self, axis: int) -> int:
        return max(1, int(np.diff(self._source.starts).max(initial=0)))

    def warnings(self, axis: int | None) -> Iterable[str]:
        return missing_texts(self._origin, self._content.nulls * (self.dtype == TEXT), "text")

    def by_rows(self) -> Selection:
        """For lists that vary in length: each row is an array of its own."""
        runs: Iterator[pa.Array] = iter(())
        run, first = pa.array([]), 0

        def row(position: int) -> Array:
            nonlocal runs, run, first
            if position < first or not len(run):
                runs, first = self._source.runs(self._field, position), position
                run = next(runs)
            while position >= first + len(run):
                run, first = next(runs), first + len(run)
            origin, one = self._origin.item(position), run.slice(position - first, 1)
            if _flattened(one)[1] is None:
                raise origin.error("is missing, or has lists of several lengths. Fill it in.")
            return LoadedArray(origin, self._values(one)[0])

        return SimpleSelection(self.shape[0], row, many=True, listed=True, divisible=False)

    def _values(self, run: pa.Array) -> Values:
        values, shape = _flattened(run)
        if pa.types.is_temporal(values.type):
            values = _as_seconds(values)
        elif self.dtype == TEXT:
            values = values.cast(pa.large_string()).fill_null("")
        try:
            values = values if self.dtype == TEXT else values.cast(self.dtype)
        except pa.ArrowInvalid:
            raise self._origin.error(
                "has missing values, and integers that a float with its NaN cannot hold. Fill "
                "them in, or save the column as text."
            ) from None
        return np.asarray(values).reshape(len(run), *(shape or ()))


def _leaves(fields: Iterable[pa.Field], above: tuple[str, ...] = ()) -> Iterator[_Leaf]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, (*above, field.name))
        else:
            yield _Leaf((*above, field.name), field.type)


def _rows_in_a_slab(group: pq.RowGroupMetaData) -> int:
    """Of all columns together. Encoded, they may be far smaller than eight bytes a value."""
    values = sum(group.column(n).num_values for n in range(group.num_columns))
    size = max(1, 8 * values, group.total_byte_size)
    return max(1, int(base.SLAB_BYTES * group.num_rows / size))


def _is_list(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _dtype_of(kind: pa.DataType, nulls: int) -> str | None:
    """Only a float has a value for what is missing."""
    kind = getattr(kind, "storage_type", kind)
    if _is_list(kind) or pa.types.is_dictionary(kind):
        return _dtype_of(kind.value_type, nulls)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return TEXT
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (is_whole and not nulls):
        return str(np.dtype(kind.to_pandas_dtype()).name)
    others = (pa.types.is_temporal, pa.types.is_decimal, pa.types.is_null)
    return "float64" if is_whole or any(is_kind(kind) for is_kind in others) else None


def _flattened(run: pa.Array) -> tuple[pa.Array, tuple[int, ...] | None]:
    """The values within its lists, and the shape of those if all rows have the same."""
    shape: tuple[int, ...] | None = ()
    kind = run.type
    run = getattr(run, "storage", run)
    while _is_list(run.type):
        lengths = pc.list_value_length(run).unique().to_pylist() or [0]
        is_even = shape is not None and len(lengths) == 1 and lengths[0] is not None
        shape, run = (*(shape or ()), lengths[0]) if is_even else None, run.flatten()
    is_tensor = shape and isinstance(kind, pa.FixedShapeTensorType)
    is_tensor = is_tensor and (kind.permutation or []) == sorted(kind.permutation or [])
    return run, tuple(kind.shape) if is_tensor else shape


def _as_seconds(times: pa.Array) -> pa.Array:
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("s"))
    counts = times.view(pa.int32() if times.type.bit_width == 32 else pa.int64())
    return pc.divide(counts.cast(pa.float64(), safe=False), float(_PER_SECOND[times.type.unit]))
