"""Protobuf's wire format. The generated classes for these messages come only with TensorFlow."""

from collections import defaultdict

from arrayfeed.sources.faults import Damage

_VARINT, _BYTES = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def read_varint(content: memoryview, at: int) -> tuple[int, int]:
    """A signed 64-bit number, and the offset that follows it."""
    value = 0
    for count, byte in enumerate(content[at : at + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value - (2**64 if value >= 2**63 else 0), at + count + 1
    raise Damage("a number in a protobuf message does not end")


class Message:
    """A message's fields by number. Bytes are views, so a tensor's content is not copied."""

    def __init__(self, encoded: bytes | memoryview) -> None:
        self._numbers: dict[int, int] = {}
        self._bytes: dict[int, list[memoryview]] = defaultdict(list)
        content, at = memoryview(encoded), 0
        while at < len(content):
            tag, at = read_varint(content, at)
            field, kind = tag >> 3, tag & 7
            if kind == _VARINT:
                self._numbers[field], at = read_varint(content, at)
                continue
            length, at = (
                read_varint(content, at) if kind == _BYTES else (_FIXED_WIDTHS.get(kind), at)
            )
            if length is None or not 0 <= length <= len(content) - at:
                raise Damage("a protobuf message is malformed")
            self._bytes[field].append(content[at : at + length])
            at += length

    def __contains__(self, field: int) -> bool:
        return field in self._bytes

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def content(self, field: int) -> memoryview:
        return self._bytes[field][-1] if field in self else memoryview(b"")

    def text(self, field: int) -> str:
        return str(self.content(field), "utf-8")

    def message(self, field: int) -> "Message":
        return Message(self.content(field))

    def messages(self, field: int) -> list["Message"]:
        return [Message(encoded) for encoded in self._bytes.get(field, ())]
