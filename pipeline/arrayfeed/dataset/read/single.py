"""The short way to one record, in Python's own numbers: a call of NumPy costs as much as a read."""

import struct
from dataclasses import dataclass
from typing import Self

from arrayfeed.dataset.format import framing
from arrayfeed.dataset.format.example import RecordLayout
from arrayfeed.dataset.format.framing import FOOTER, FRAME_BYTES, HEADER
from arrayfeed.dataset.format.manifest import Shard
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import DamagedDatasetError

_ENTRY = struct.Struct("<QII")
"""The fields of `framing.INDEX_ENTRY`."""
_PAYLOAD = slice(HEADER.itemsize, -FOOTER.itemsize)


@dataclass(frozen=True, slots=True)
class CheckedShard:
    """A shard whose records have this `layout`, and the positions from `first` on."""

    entry: Shard
    first: int
    layout: RecordLayout
    seal_key: int

    @classmethod
    def of(cls, entry: Shard, first: int, layout: RecordLayout) -> Self:
        return cls(entry, first, layout, framing.seal_key(entry.checksum))

    def record(self, folder: Folder, position: int) -> memoryview | None:
        """None if it fails any of the checks of `SplitReader`, which then names the damage."""
        try:
            return self._read(folder, position - self.first)
        except DamagedDatasetError:
            return None

    def _read(self, folder: Folder, number: int) -> memoryview | None:
        shard, is_fixed = self.entry, self.layout.is_all_head
        has_next = not is_fixed and number + 1 < shard.count
        entries = memoryview(bytearray(_ENTRY.size * (1 + has_next)))
        folder.fill({shard.index.path: ((number * _ENTRY.size, entries),)})
        offset, size, seal = _ENTRY.unpack_from(entries)
        end = _ENTRY.unpack_from(entries, _ENTRY.size)[0] if has_next else shard.bytes
        is_in_place = offset == number * size if is_fixed else offset + size == end
        if not (is_in_place and FRAME_BYTES <= size <= shard.bytes - offset):
            return None
        record = memoryview(bytearray(size))
        folder.fill({shard.path: ((offset, record),)})
        checksum = framing.checksum(record[_PAYLOAD])
        is_sound = (
            record[: _PAYLOAD.start] == framing.header(size - FRAME_BYTES)
            and int.from_bytes(record[_PAYLOAD.stop :], "little")
            == checksum
            == seal ^ self.seal_key
        )
        return record if is_sound else None
