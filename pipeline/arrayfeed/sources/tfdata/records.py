"""The records in a saved dataset's shards. How they are compressed is recorded nowhere."""

import struct
from collections.abc import Generator, Iterator
from contextlib import closing

import google_crc32c

from arrayfeed.dataset.format.framing import masked
from arrayfeed.dataset.format.varints import read_varint
from arrayfeed.schema import MAX_SAMPLE_BYTES
from arrayfeed.sources import streams
from arrayfeed.sources.faults import Damage
from arrayfeed.sources.streams import FileBytes, StreamReader

_HEADER = struct.Struct("<QI")
_MAX_SNAPPY_RATIO = 32


def read_records(paths: list[str]) -> Generator[bytes | Damage, None, None]:
    """Each record, or what is wrong with it if those that follow can still be read."""
    for path in paths:
        with closing(FileBytes(path)) as file:
            reader = StreamReader(_decompress(file))
            while not reader.at_end():
                header = reader.read(_HEADER.size)
                if not _is_header(header):
                    raise Damage(f"a record's length in {path} fails its checksum")
                length, _ = _HEADER.unpack(header)
                if length > MAX_SAMPLE_BYTES + 1024:
                    reader.skip(length + 4)
                    yield Damage(f"it has {length:,} bytes; the limit is {MAX_SAMPLE_BYTES:,}")
                    continue
                record = reader.read(length)
                intact = int.from_bytes(reader.read(4), "little") == _checksum(record)
                yield record if intact else Damage(f"its record in {path} fails its checksum")


def _checksum(content: bytes) -> int:
    return masked(int(google_crc32c.value(content)))


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _decompress(file: FileBytes) -> Iterator[bytes]:
    head, pieces = file.head(_HEADER.size), file.pieces(0, file.size)
    if not head or _is_header(head):
        return pieces
    if head.startswith(b"\x1f\x8b"):
        return streams.inflate(pieces, streams.GZIP)
    if head[0] & 0x0F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return streams.inflate(pieces, streams.ZLIB)
    return _unsnap(StreamReader(pieces))


def _unsnap(reader: StreamReader) -> Iterator[bytes]:
    """TensorFlow frames Snappy in its own way: a big-endian length before each raw block."""
    import pyarrow  # It is slow to import.

    while not reader.at_end():
        length = int.from_bytes(reader.read(4))
        if length > 2 * MAX_SAMPLE_BYTES:
            raise Damage("a shard is not a file of records, plain or compressed")
        block = reader.read(length)
        size, _ = read_varint(memoryview(block), 0)
        if not 0 <= size <= _MAX_SNAPPY_RATIO * length:
            raise Damage(f"a Snappy block claims {size:,} bytes in {length:,}")
        try:
            yield pyarrow.decompress(block, size, codec="snappy", asbytes=True)
        except OSError as error:
            raise Damage("its compressed data is corrupt") from error
