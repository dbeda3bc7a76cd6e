"""NumPy's .npz archives. np.load reads a member whole; here it is streamed."""

import lzma
import struct
import zipfile
from collections.abc import Iterator

from isal import isal_zlib

from arrayfeed import storage
from arrayfeed.sources import streams
from arrayfeed.sources.base import Entry, Format, OpenOptions, Selection, Source
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.npy import Npy, split_key
from arrayfeed.sources.streams import FileBytes, StreamedBytes

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MEMBER, _EMPTY_ARCHIVE = b"PK\x03\x04", b"PK\x05\x06"
_ENCRYPTED = 1


class NpzSource(Source):
    format = "NumPy .npz"

    def __init__(self, file: FileBytes, options: OpenOptions) -> None:
        self._file, self._options, self._origin = file, options, ArrayOrigin(file.path)
        try:
            members = zipfile.ZipFile(file.file).infolist()
        except zipfile.BadZipFile as error:
            if isinstance(error.__context__, OSError):  # zipfile takes a failed read for damage.
                raise error.__context__ from None
            raise Damage("the archive's directory, at its end, is missing or corrupt") from error
        self._members = {
            info.filename.removesuffix(".npy"): info
            for info in members
            if info.filename.endswith(".npy")
        }

    def select(self, path: str | None) -> Selection:
        key, field = split_key(path, self._members, self._origin)
        return self._open(key).select(field)

    def outline(self) -> Iterator[Entry]:
        for key in self._members:
            yield from self._open(key).outline()

    def close(self) -> None:
        self._file.close()

    def _open(self, key: str) -> Npy:
        info, origin = self._members[key], self._origin.at(key)
        if info.flag_bits & _ENCRYPTED:
            raise origin.error("is encrypted. Unpack the archive, and save it with np.savez.")
        with origin:
            magic, *lengths = _LOCAL_HEADER.unpack(
                self._file.read(info.header_offset, _LOCAL_HEADER.size)
            )
            if magic != _MEMBER:
                raise Damage("it is not where the archive's directory says")
            offset = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            self._file.require(offset, info.compress_size)
            ratio = _MAX_RATIOS.get(info.compress_type)
            if ratio and info.file_size > ratio * info.compress_size:
                raise Damage(f"it claims {info.file_size:,} bytes in {info.compress_size:,}")
        stored = info.compress_type == zipfile.ZIP_STORED
        content = StreamedBytes(
            lambda: _checked(self._pieces(info, offset), info.CRC),
            info.file_size,
            verbatim=(self._file.path, offset) if stored else None,
        )
        return Npy(origin, content, self._options.allow_pickle)

    def _pieces(self, info: zipfile.ZipInfo, offset: int) -> Iterator[bytes]:
        stored = self._file.pieces(offset, info.compress_size)
        if info.compress_type == zipfile.ZIP_STORED:
            return stored
        if info.compress_type == zipfile.ZIP_DEFLATED:  # isal: 2 to 3 times as fast as zipfile.
            return streams.inflate(stored, streams.RAW_DEFLATE)
        return self._unzip(info)

    def _unzip(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with (
                storage.open_read(self._file.path) as file,
                zipfile.ZipFile(file).open(info) as member,
            ):
                while piece := member.read(streams.PIECE_BYTES):
                    yield piece
        except (lzma.LZMAError, OSError) as error:
            if isinstance(error, OSError) and "Invalid data stream" not in str(error):  # bzip2's.
                raise
            raise Damage(f"its compressed data is corrupt ({error})") from error


_MAX_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: streams.MAX_DEFLATE_RATIO}


def _checked(pieces: Iterator[bytes], expected: int) -> Iterator[bytes]:
    crc = 0
    for piece in pieces:
        crc = isal_zlib.crc32(piece, crc)
        yield piece
    if crc != expected:
        raise Damage("its CRC checksum does not match")


def _recognises(file: FileBytes) -> bool:
    """Other programs write zip archives too, so the first member must be an array."""
    head = file.head(1024)
    if not head.startswith(_MEMBER) or len(head) < _LOCAL_HEADER.size:
        return head.startswith(_EMPTY_ARCHIVE)
    _, length, _ = _LOCAL_HEADER.unpack_from(head)
    first = head[_LOCAL_HEADER.size :][:length]
    return first.endswith(b".npy") or file.path.lower().endswith(".npz")


FORMAT = Format((".npz",), _recognises, NpzSource)
