"""Checking what a compressed chunk will inflate to, before the library takes memory for that.

gzip does not state its size, so checking a chunk means inflating it. The result is then used,
since having the library inflate it again took half as long again.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from h5py import h5z
from h5py._objects import phil

from arrayfeed.schema import Values
from arrayfeed.sources import inflation
from arrayfeed.sources.boxes import Box
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.hdf5.file import Handle
from arrayfeed.sources.streams import MAX_DEFLATE_RATIO

_BZIP2, _BLOSC, _LZ4, _BITSHUFFLE, _ZSTD, _BLOSC2 = 307, 32001, 32004, 32008, 32015, 32026
_POINTER_BYTES = 16
"""What a chunk holds for each value of variable length."""
_STREAMS = {h5z.FILTER_DEFLATE: "zlib", _BZIP2: "bz2"}
_PLAIN_GZIP = ([h5z.FILTER_DEFLATE], [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE])


def _is_zlib(content: bytes) -> bool:
    return len(content) > 2 and content[0] & 15 == 8 and not int.from_bytes(content[:2]) % 31


def _zstd_size(content: bytes) -> int:
    import zstandard

    try:
        return zstandard.frame_content_size(content)
    except zstandard.ZstdError as error:
        raise Damage(str(error)) from error


_STATED_SIZES: dict[int, Callable[[bytes], int]] = {
    h5z.FILTER_SZIP: lambda content: int.from_bytes(content[:4], "little"),
    h5z.FILTER_LZF: len,  # It states none, and cannot shrink anything a hundredfold.
    _BLOSC: lambda content: int.from_bytes(content[4:8], "little"),
    _BLOSC2: lambda content: int.from_bytes(content[30:38]),
    _LZ4: lambda content: int.from_bytes(content[:8]),
    _BITSHUFFLE: lambda content: int.from_bytes(content[:8]),
    _ZSTD: _zstd_size,
}


class ChunkGuard:
    def __init__(self, dataset: Handle, properties: Handle, origin: ArrayOrigin) -> None:
        self._dataset, self._origin, self._chunk = dataset, origin, properties.get_chunk()
        self._itemsize = dataset.get_type().get_size()
        self._size = size = math.prod(self._chunk) * self._itemsize
        inflation.check_chunk_size(origin, size, math.prod(dataset.shape) * self._itemsize)
        self._limit = inflation.largest_form(
            size + _POINTER_BYTES * math.prod(self._chunk) * dataset.dtype.hasobject
        )
        filters = [properties.get_filter(n) for n in range(properties.get_nfilters())]
        self._codes = [code for code, *_ in filters]
        self._compressors = [
            number
            for number, (code, _, options, _) in enumerate(filters)
            if (code in _STREAMS or code in _STATED_SIZES)
            and (code != _BITSHUFFLE or any(options[4:5]))
        ]
        self._latest: set[tuple[int, ...]] = set()

    def fill(self, box: Box, values: "Values | None") -> bool:
        """Whether it has put the box into `values`, which have the file's own type.

        Raises Damage if a chunk that the box reaches into is far larger than it should be.
        """
        if not self._compressors:
            return False
        runs = zip(box, self._chunk, strict=True)
        corners = list(
            itertools.product(*(range(r.start - r.start % n, r.stop, n) for r, n in runs))
        )
        # The library keeps the latest chunks, for reads that return to them.
        if self._codes not in _PLAIN_GZIP or self._latest.intersection(corners):
            values = None
        for corner in (corner for corner in corners if corner not in self._latest):
            try:
                with phil:  # Unlike h5py's other calls, this one does not take the library's lock.
                    skipped, content = self._dataset.read_direct_chunk(corner)
            except (RuntimeError, OSError, ValueError):  # It was never written, or cannot be read.
                values = None
                continue
            if values is None or skipped or not _is_zlib(content):
                values = None
                self._check(content, skipped)
            else:
                self._place(inflation.inflated("zlib", content, self._limit), corner, box, values)
        self._latest = set(corners)
        return values is not None

    def _place(self, content: bytes, corner: tuple[int, ...], box: Box, values: Values) -> None:
        if len(content) != self._size:
            raise Damage("a chunk does not hold the bytes that its shape calls for")
        content = self._unshuffled(content) if self._codes[1:] else content
        chunk = np.frombuffer(content, values.dtype).reshape(self._chunk)
        source, target = [], []
        for run, first, length in zip(box, corner, self._chunk, strict=True):
            low, high = max(run.start, first), min(run.stop, first + length)
            source.append(slice(low - first, high - first))
            target.append(slice(low - run.start, high - run.start))
        values[tuple(target)] = chunk[tuple(source)]

    def _unshuffled(self, content: bytes) -> bytes:
        count = len(content) // self._itemsize
        planes = np.frombuffer(content, np.uint8, count * self._itemsize)
        items = np.stack(list(planes.reshape(self._itemsize, count)), axis=1)
        return items.tobytes() + content[items.size :]

    def _check(self, content: bytes, skipped: int) -> None:
        """Undoes the filters down to the first compressor. `skipped` has a bit for each."""
        first = self._compressors[0]
        for number in reversed(range(first, len(self._codes))):
            inflation.check_inflated(len(content), self._limit)
            code = self._codes[number]
            if skipped >> number & 1:
                continue
            if code == h5z.FILTER_FLETCHER32:
                content = content[:-4]
            elif code == h5z.FILTER_SHUFFLE:
                content = self._unshuffled(content)
            elif code == h5z.FILTER_DEFLATE and not _is_zlib(content):
                return  # A chunk at the edge may be unfiltered, and the library knows if it is.
            elif code in _STREAMS:
                is_small = len(content) * MAX_DEFLATE_RATIO <= inflation.HARMLESS_BYTES
                if not (is_small and number == first and code == h5z.FILTER_DEFLATE):
                    content = inflation.inflated(_STREAMS[code], content, self._limit)
            elif number == first:
                limit = max(self._limit, inflation.HARMLESS_BYTES)
                inflation.check_inflated(_STATED_SIZES[code](content), limit)
            else:
                raise self._origin.error(
                    f"has filter {code} on top of a compression, so its size cannot be checked. "
                    "Convert it: h5repack -f GZIP=4 FILE NEW.h5"
                )
