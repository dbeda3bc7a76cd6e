"""Bytes by offset, whether they lie in a file or come out of a decompressor."""

import io
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from isal import isal_zlib

from arrayfeed import storage
from arrayfeed.schema import Values
from arrayfeed.sources.faults import Damage

if TYPE_CHECKING:
    from arrayfeed.storage.remote_file import RemoteFile

PIECE_BYTES = 2**18
"""Decoded at a time: small enough to stay in the processor's cache."""
MAX_DEFLATE_RATIO = 1032
"""Deflate cannot shrink anything further, so a header that claims more is wrong."""
_SPILL_BYTES = 8 * 2**20
"""Decoded bytes that must be read out of order go to a temporary file past this size."""
_FILES_KEPT_OPEN = 4
_PADDING = 8
_thread = threading.local()
RAW_DEFLATE, ZLIB, GZIP = -15, 15, 31
_IsalError = cast(type[Exception], isal_zlib.error)  # Its stub declares an instance.


class Bytes:
    """A run of bytes that can be read at any offset, though not always cheaply."""

    size: int
    verbatim: tuple[str, int] | None = None
    """The file and offset at which these very bytes lie, if they are not compressed."""
    is_seekable = False
    """Reaching an offset does not mean decoding what lies before it."""
    _latest: "tuple[Hashable, Values] | None" = None

    def read_into(self, offset: int, buffer: memoryview) -> None:
        raise NotImplementedError

    def shared(self, key: Hashable, decode: Callable[[], Values]) -> Values:
        """Keeps the latest records that were decoded from it, as their other fields come next."""
        if self._latest is None or self._latest[0] != key:
            self._latest = None
            self._latest = key, decode()
        return self._latest[1]

    def read(self, offset: int, count: int) -> bytes:
        self.require(offset, count)
        buffer = bytearray(count)
        self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    def require(self, offset: int, count: int) -> None:
        """Refuse a claim to bytes that are not there, before anything is allocated for them."""
        if offset < 0 or count < 0 or offset + count > self.size:
            raise Damage(
                f"a header claims {count:,} bytes at offset {offset:,}, "
                f"but the data ends at {self.size:,}"
            )

    def verify(self) -> None:
        """Check the checksum, if there is one."""


class FileBytes(Bytes):
    """A file. Each thread keeps only its latest few open, and reopens others as it reads them."""

    is_seekable = True

    def __init__(self, path: str) -> None:
        self.path, self.verbatim = path, (path, 0)
        self._file: io.RawIOBase | None = None
        self.size = self.file.seek(0, io.SEEK_END)

    @property
    def file(self) -> io.RawIOBase:
        if self._file is None:
            self._file = cast(io.RawIOBase, storage.open_read(self.path))  # For its `readinto`.
            if not storage.is_remote(self.path):
                latest = vars(_thread).setdefault("files", deque())
                latest.append(self)
                if len(latest) > _FILES_KEPT_OPEN:
                    latest.popleft().close()
        return self._file

    def read(self, offset: int, count: int) -> bytes:
        self.require(offset, count)
        (file := self.file).seek(offset)
        content = file.read(count)
        if len(content) != count:
            raise Damage("the file shrank while it was being read")
        return content

    def read_into(self, offset: int, buffer: memoryview) -> None:
        self.file.seek(offset)
        if self.file.readinto(buffer) != len(buffer):
            raise Damage("the file shrank while it was being read")

    def expect(self, runs: Sequence[range]) -> None:
        """Of a file in a bucket: fetch these bytes together, as they will be read next."""
        cast("RemoteFile", self.file).expect(runs)

    def head(self, count: int) -> bytes:
        return self.read(0, min(count, self.size))

    def pieces(self, offset: int, count: int) -> Iterator[bytes]:
        """Consecutive pieces, small at first because often only a header is wanted."""
        self.require(offset, count)
        end, step = offset + count, 1024
        while offset < end:
            piece = self.read(offset, min(step, end - offset))
            yield piece
            offset, step = offset + len(piece), min(4 * step, PIECE_BYTES)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


class UnfinishedStream(Damage):
    """All of a compressed stream was decoded, and it has no end marker or no checksum."""


def inflate(pieces: Iterator[bytes], container: int) -> Iterator[bytes]:
    """Decompress one deflate stream, in pieces of bounded size, and check its trailer."""
    decoder = isal_zlib.decompressobj(container)
    try:
        for piece in pieces:
            while not decoder.eof:
                decoded = decoder.decompress(piece, 4 * PIECE_BYTES)
                piece = decoder.unconsumed_tail
                if decoded:
                    yield decoded
                elif not piece:
                    break
            if decoder.eof:
                return
    except _IsalError as error:
        raise Damage(f"its compressed data is corrupt ({error})") from error
    raise UnfinishedStream("its compressed data ends early")


class StreamReader:
    """Reads any number of bytes at a time from pieces of another size."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")
        self.position = 0

    def at_end(self) -> bool:
        if not self._rest:
            self._rest = memoryview(next(filter(None, self._pieces), b""))
        return not self._rest

    def parts(self, count: int) -> Iterator[memoryview]:
        while count:
            if self.at_end():
                raise Damage(f"the data ends {count:,} bytes early")
            part, self._rest = self._rest[:count], self._rest[count:]
            count -= len(part)
            self.position += len(part)
            yield part

    def read(self, count: int) -> bytes:
        return b"".join(self.parts(count))

    def skip(self, count: int) -> None:
        for _ in self.parts(count):
            pass


class StreamedBytes(Bytes):
    """Decoded on the way forwards, keeping nothing. Going back starts again."""

    def __init__(
        self, start: Callable[[], Iterator[bytes]], size: int, verbatim: tuple[str, int] | None
    ) -> None:
        self._start, self.size, self.verbatim = start, size, verbatim
        self._reader: StreamReader | None = None
        self._verified = False

    def read_into(self, offset: int, buffer: memoryview) -> None:
        reader = self._take_reader(offset)
        for part in reader.parts(len(buffer)):
            buffer[reader.position - offset - len(part) : reader.position - offset] = part
        self._reader = reader

    def verify(self) -> None:
        if not self._verified and not self._take_reader(self.size).at_end():
            raise Damage("it holds more data than its header says")
        self._verified = True

    def _take_reader(self, offset: int) -> StreamReader:
        """The caller hands it back on success, so that one which has failed is never reused."""
        reader, self._reader = self._reader, None
        if reader is None or reader.position > offset:
            reader = StreamReader(self._start())
        reader.skip(offset - reader.position)
        return reader


class SpilledBytes(Bytes):
    """Decoded once, as far as is asked for, into memory and beyond that a temporary file."""

    def __init__(self, pieces: Iterator[bytes], size: int) -> None:
        self._pieces, self.size = pieces, size
        self._spill = tempfile.SpooledTemporaryFile(_SPILL_BYTES)  # noqa: SIM115
        self._decoded = 0
        self._failure: Damage | None = None
        self.is_unchecked = False
        """It has all its bytes, but ends without a checksum. Some MAT-file writers leave it so."""

    def read_into(self, offset: int, buffer: memoryview) -> None:
        while self._decoded < offset + len(buffer):
            if not self._decode_more():
                raise Damage("its compressed data is shorter than its header says")
        self._spill.seek(offset)
        self._spill.readinto(buffer)

    def verify(self) -> None:
        while self._decode_more():
            if self._decoded > self.size:
                self._failure = Damage("its compressed data is longer than its header says")

    def _decode_more(self) -> bool:
        if self._failure:
            raise Damage(*self._failure.args)
        try:
            piece = next(self._pieces, b"")
        except Damage as failure:
            if isinstance(failure, UnfinishedStream) and 0 <= self.size - self._decoded < _PADDING:
                self.is_unchecked = True
                return False
            self._failure = failure
            raise
        if piece:
            self._spill.seek(self._decoded)
            self._decoded += self._spill.write(piece)
        return bool(piece)

    def close(self) -> None:
        self._spill.close()
