"""NumPy's .npy files, which are also what a .npz holds."""

import ast
import functools
import pickle
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.sources.base import Entry, Format, OpenOptions, Selection, Source, single
from arrayfeed.sources.dtypes import DType, field_of, field_type, find_field, leaf_fields
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.names import only_match, pattern
from arrayfeed.sources.objects import select_object
from arrayfeed.sources.stored import ArrayLayout, StoredArray
from arrayfeed.sources.streams import Bytes, FileBytes

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 2**18
_FIRST_LENGTH = re.compile(r"(?<=, 'shape': \()([1-9][0-9]{0,17})(,[0-9, ]*\), \}) *\n\Z")
_descr_to_dtype: Callable[[Any], DType] = np.lib.format.descr_to_dtype


def read_layout(content: Bytes, at: int = 0) -> ArrayLayout:
    start = content.read(at, 10)
    if start[:6] != MAGIC or start[6] not in (1, 2, 3):
        raise Damage("it does not start as a .npy file of version 1, 2 or 3 does")
    width = 2 if start[6] == 1 else 4
    length = int.from_bytes(start[8:] + content.read(at + 10, width - 2), "little")
    if length > MAX_HEADER_BYTES:
        raise Damage(f"its header claims to be {length:,} bytes long")
    text = content.read(at + 8 + width, length).decode("utf-8" if start[6] == 3 else "latin-1")
    # Recordings differ only in their first length, so without it one parsed header serves all.
    first = _FIRST_LENGTH.search(text)
    record, shape, order = _parse_header(f"{text[: first.start()]}0{first[2]}" if first else text)
    shape = (int(first[1]), *shape[1:]) if first else shape
    return ArrayLayout(at + 8 + width + length, record, shape, order)


@functools.lru_cache(maxsize=64)
def _parse_header(text: str) -> tuple[DType, tuple[int, ...], Literal["C", "F"]]:
    """NumPy has no public reader for version 3, and parsing is most of the cost of a small file."""
    text = re.sub(r"('[^']*')|(?<=\d)L\b", lambda match: match[1] or "", text)  # Python 2's `2L`.
    try:
        with warnings.catch_warnings(action="ignore"):
            header = ast.literal_eval(text)
            record = _descr_to_dtype(header["descr"])
        shape, fortran = header["shape"], header["fortran_order"]
    except (SyntaxError, ValueError, TypeError, LookupError, MemoryError) as error:
        raise Damage("its header does not describe an array") from error
    if not isinstance(shape, tuple) or not all(type(n) is int and 0 <= n < 2**63 for n in shape):
        raise Damage(f"its header gives the shape {shape}")
    return record, shape, "F" if fortran else "C"


@dataclass(frozen=True)
class Npy:
    """The content of one .npy file, wherever it is kept."""

    origin: ArrayOrigin
    content: Bytes
    allow_pickle: bool

    @functools.cached_property
    def layout(self) -> ArrayLayout:
        with self.origin:
            return read_layout(self.content)

    def select(self, path: str | None) -> Selection:
        if self.layout.record.hasobject:
            return self._select_pickled(path)
        field = find_field(self.layout.record, path, self.origin)
        origin = self._origin_of(*field)
        with origin:
            self._check_nothing_follows()
            return single(StoredArray(origin, self.content, self.layout, field))

    def outline(self) -> Iterator[Entry]:
        key = self.origin.label
        try:
            record, shape = self.layout.record, self.layout.shape
        except InputError:
            if not key:
                raise
            yield Entry.unread(key, "damaged")
            return
        if record.hasobject:
            yield Entry.unread(key or "array", f"pickled objects {shape}; needs allow_pickle: true")
            return
        if record.names:
            yield Entry(key or "array", f"structured {shape}")
        for field in leaf_fields(record):
            plain, inner = field_type(record, field)
            summary = f"{'text' if plain.kind in 'SU' else plain.name} {shape + inner}"
            name = ".".join(field) or key or "array"
            yield Entry(name, summary, int(bool(field)), self._origin_of(*field).label)

    def _origin_of(self, *field: str) -> ArrayOrigin:
        return self.origin.at(".".join(filter(None, (self.origin.label, *field))))

    def _check_nothing_follows(self) -> None:
        """np.load would drop, without a word, all but the first array saved to one open file."""
        end = self.layout.offset + self.layout.nbytes
        if end >= self.content.size:
            return
        extra = self.content.size - end
        if self.content.read(end, min(extra, len(MAGIC))) == MAGIC:
            raise self.origin.error(
                "holds several arrays, saved one after another. "
                "Save each to a file of its own, or all with np.savez."
            )
        raise Damage(f"{extra:,} bytes follow the array that its header describes")

    def _select_pickled(self, path: str | None) -> Selection:
        if not self.allow_pickle:
            raise self.origin.error(
                "is a pickled object array, and unpickling can run any code. If you trust the "
                "file, set `allow_pickle: true`, or for `apply` and `read` pass --allow-pickle or "
                "allow_pickle=True; otherwise save it as plain arrays."
            )
        value = self._unpickled
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 0:
            value = value.item()
        if isinstance(value, Mapping):
            items = {str(key): item for key, item in value.items()}
            if path is None or path not in items:
                raise self.origin.missing("key", path, items)
            return select_object(items[path], self._origin_of(path))
        field = find_field(self.layout.record, path, self.origin)
        return select_object(field_of(value, field), self._origin_of(*field))

    @functools.cached_property
    def _unpickled(self) -> Any:
        with self.origin:
            pickled = self.content.read(self.layout.offset, self.content.size - self.layout.offset)
            self.content.verify()
        try:
            return pickle.loads(pickled, encoding="latin1")  # What arrays from Python 2 need.
        except (MemoryError, OSError):
            raise
        except Exception as error:  # A pickle may raise anything.
            raise self.origin.error(
                f"cannot be unpickled: {error!r}. Load it where it was made; save plain arrays."
            ) from error


def split_key(path: str | None, keys: Collection[str], origin: ArrayOrigin) -> tuple[str, str]:
    """The key that `path` starts with, and the field that follows it, if any."""
    if path is not None:
        ends = [at for at, character in enumerate(path) if character in "./"]
        readings = [(path[:end], path[end + 1 :]) for end in (len(path), *reversed(ends))]
        for key, field in readings:
            if key in keys:
                return key, field
        for key, field in readings:
            if "*" in key and any(map(pattern(key).fullmatch, keys)):
                return only_match(key, keys, "array", origin), field
    raise origin.missing("array", path, keys)


class NpySource(Source):
    format = "NumPy .npy"

    def __init__(self, file: FileBytes, options: OpenOptions) -> None:
        self._file = file
        self._npy = Npy(ArrayOrigin(file.path), file, options.allow_pickle)

    def select(self, path: str | None) -> Selection:
        is_whole = path == "*" and not self._npy.layout.record.names  # `from` needs some path.
        return self._npy.select(None if is_whole else path)

    def outline(self) -> Iterator[Entry]:
        return self._npy.outline()

    def close(self) -> None:
        self._file.close()


FORMAT = Format((".npy",), lambda file: file.head(len(MAGIC)) == MAGIC, NpySource)
