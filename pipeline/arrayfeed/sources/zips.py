"""The members of a zip archive, as streams whose checksums are checked."""

import lzma
import struct
import zipfile
from collections.abc import Iterator

from isal import isal_zlib

from arrayfeed import storage
from arrayfeed.sources import streams
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.streams import FileBytes, StreamedBytes

LOCAL_HEADER = struct.Struct("<4s22xHH")
MEMBER = b"PK\x03\x04"
_ENCRYPTED = 1
_MAX_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: streams.MAX_DEFLATE_RATIO}


def list_members(file: FileBytes) -> list[zipfile.ZipInfo]:
    try:
        return zipfile.ZipFile(file.file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        if isinstance(error.__context__, OSError):  # zipfile takes a failed read for damage.
            raise error.__context__ from None
        raise Damage("the archive's directory, at its end, is missing or corrupt") from error


def open_member(file: FileBytes, info: zipfile.ZipInfo, origin: ArrayOrigin) -> StreamedBytes:
    if info.flag_bits & _ENCRYPTED:
        raise origin.error("is encrypted. Unpack the archive, and save it without a password.")
    with origin:
        magic, *lengths = LOCAL_HEADER.unpack(file.read(info.header_offset, LOCAL_HEADER.size))
        if magic != MEMBER:
            raise Damage("it is not where the archive's directory says")
        offset = info.header_offset + LOCAL_HEADER.size + sum(lengths)
        file.require(offset, info.compress_size)
        ratio = _MAX_RATIOS.get(info.compress_type)
        if ratio and info.file_size > ratio * info.compress_size:
            raise Damage(f"it claims {info.file_size:,} bytes in {info.compress_size:,}")
    return StreamedBytes(
        lambda: _checked(_pieces(file, info, offset), info.CRC),
        info.file_size,
        verbatim=(file.path, offset) if info.compress_type == zipfile.ZIP_STORED else None,
    )


def _pieces(file: FileBytes, info: zipfile.ZipInfo, offset: int) -> Iterator[bytes]:
    stored = file.pieces(offset, info.compress_size)
    if info.compress_type == zipfile.ZIP_STORED:
        return stored
    if info.compress_type == zipfile.ZIP_DEFLATED:  # isal: 2 to 3 times as fast as zipfile.
        return streams.inflate(stored, streams.RAW_DEFLATE)
    return _unzip(file.path, info)


def _unzip(path: str, info: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with storage.open_read(path) as file, zipfile.ZipFile(file).open(info) as member:
            while piece := member.read(streams.PIECE_BYTES):
                yield piece
    except (lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and "Invalid data stream" not in str(error):  # bzip2's.
            raise
        raise Damage(f"its compressed data is corrupt ({error})") from error


def _checked(pieces: Iterator[bytes], expected: int) -> Iterator[bytes]:
    crc = 0
    for piece in pieces:
        crc = isal_zlib.crc32(piece, crc)
        yield piece
    if crc != expected:
        raise Damage("its CRC checksum does not match")
