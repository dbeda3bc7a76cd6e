"""Keeping a chunk to its size. The libraries inflate whatever they are given, to any size."""

import bz2
import io
import lzma
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from isal import igzip

from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.streams import ZLIB, inflate

HARMLESS_BYTES = 2**27
"""Inflating this much does no harm, whatever the chunk's own size is."""
MAX_CHUNK_BYTES = 2**31


def largest_form(chunk_bytes: int) -> int:
    """Of a chunk at any stage of its codecs, which may add a little to what they cannot shrink."""
    return 2 * chunk_bytes + 4096


def check_chunk_size(origin: ArrayOrigin, chunk_bytes: int, array_bytes: int) -> None:
    limit = min(MAX_CHUNK_BYTES, max(2 * HARMLESS_BYTES, 4 * array_bytes))
    if chunk_bytes > limit:
        raise origin.error(
            f"has chunks of {chunk_bytes:,} bytes, and each is decoded whole. Save it with chunks "
            f"of up to {limit:,}."
        )


def check_inflated(size: int, limit: int) -> None:
    if size > limit:
        raise Damage("a chunk holds far more bytes than its shape has room for")


def _zstd(content: IO[bytes], **_: Any) -> IO[bytes]:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)


def _lzma(content: IO[bytes], **options: Any) -> IO[bytes]:
    container = options.get("format")
    filters = options.get("filters") if container == lzma.FORMAT_RAW else None
    return lzma.LZMAFile(content, format=container, filters=filters)


_STREAMS: dict[str, Callable[..., Any]] = {
    "gzip": lambda content, **_: igzip.open(content),  # type: ignore[no-untyped-call]
    "bz2": lambda content, **_: bz2.BZ2File(content),
    "lzma": _lzma,
    "zstd": _zstd,
}
STREAMS = ("zlib", *_STREAMS)
"""The codecs that do not say beforehand how much they will give."""


def inflated(codec: str, content: bytes, limit: int, **options: Any) -> bytes:
    """What one of `STREAMS` gives, which must not be more than `limit`."""
    if codec == "zlib":
        stream = inflate(iter([content]), ZLIB)
    else:
        stream = iter(partial(_STREAMS[codec](io.BytesIO(content), **options).read, 2**18), b"")
    pieces, size = [], 0
    for piece in stream:
        pieces.append(piece)
        check_inflated(size := size + len(piece), limit)
    return b"".join(pieces)
