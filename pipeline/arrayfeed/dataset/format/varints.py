"""Protobuf's integers: seven bits in each byte, whose high bit says that another follows.

A varint may be padded with bytes that add nothing. Those of one width are an array to NumPy.
"""

import numpy as np

from arrayfeed.schema import Values

WIDEST = 10
"""The bytes that any int64 fits in, and that a negative one needs."""

_WORDS = (1, 2, 4, 8)
_FEW_BYTES = 2**14


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: memoryview, place: int) -> tuple[int, int]:
    """A signed 64-bit number, and the place after it."""
    number = 0
    for count, byte in enumerate(data[place : place + WIDEST]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number - (2**64 if number >= 2**63 else 0), place + count + 1
    raise EOFError("a number in a protobuf message does not end")


def read_varints(packed: memoryview) -> tuple[int, ...]:
    numbers, place = [], 0
    while place < len(packed):
        number, place = read_varint(packed, place)
        numbers.append(number)
    return tuple(numbers)


def width_for(numbers: Values) -> int:
    """The least width that holds them all and is quick to decode."""
    bits = int(np.asarray(numbers, np.int64).view(np.uint64).max(initial=0)).bit_length()
    return next((width for width in _WORDS if bits <= 7 * width), WIDEST)


def pad_varints(numbers: Values, width: int) -> Values:
    """Integers as varints of `width` bytes, on a new last axis."""
    unsigned = np.asarray(numbers, np.int64).view(np.uint64)
    rows = np.empty((*numbers.shape, width), np.uint8)
    for place in range(width):
        rows[..., place] = unsigned >> 7 * place
    rows |= 0x80
    rows[..., -1] &= 0x7F
    return rows


def unpad_varints(rows: Values) -> Values:
    """The int64 of the bytes along the last axis."""
    width = rows.shape[-1]
    if rows.size <= _FEW_BYTES:  # This takes the fewest calls, but up to 18 times as long a value.
        numbers: Values = (rows & 0x7F) @ (1 << 7 * np.arange(width, dtype=np.int64))
        return numbers
    word = max(size for size in _WORDS if size <= width)
    numbers = _without_high_bits(rows[..., :word].view(f"<u{word}")[..., 0])
    if word < width:
        numbers |= unpad_varints(rows[..., word:]) << 7 * word
    return numbers


def _without_high_bits(words: Values) -> Values:
    """Closes the gaps within each pair of bytes, then within each pair of those, and so on."""
    size = words.itemsize
    words = words & int.from_bytes(b"\x7f" * size, "little")
    for half in (half for half in _WORDS if half < size):
        pair = b"\xff" * half + bytes(half)
        lower = words & int.from_bytes(pair * (size // len(pair)), "little")
        words ^= lower
        words >>= half
        words |= lower
    return words.astype(np.int64)
