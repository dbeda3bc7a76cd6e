"""How a sample is laid out as a `tf.train.Example`, for the writer and the readers.

Every record of a split starts with a *head* of one size: the TFRecord header, `_index`, `_split`
and the numeric features of fixed shape, each at a constant offset. Text and varying features follow
in the *tail*. So NumPy writes and reads the heads of a whole batch at once, where protobuf needs
a message, and several copies of the values, for each sample.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from arrayfeed.dataset.format.framing import HEADER
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType, Values

INDEX = "_index"
SPLIT = "_split"

# Protobuf lets a varint be padded. These two are, so that nothing after them moves.
LENGTH_BYTES = 5
INDEX_BYTES = 9

# Tags of length-delimited fields, by their numbers in TensorFlow's example.proto and feature.proto.
_FEATURES = _ENTRY = _KEY = _BYTES_LIST = _ITEM = b"\x0a"
_FEATURE = b"\x12"
_INT64_LIST = b"\x1a"


@dataclass(frozen=True, slots=True)
class RecordLayout:
    """Where things are in the records of one split."""

    features: Mapping[str, FeatureType]
    head: bytes
    """A head with zeros for its header, its length and its values."""
    slots: Mapping[str, slice]
    """The place in the head of `_index` and of each fixed numeric feature."""
    tail: tuple[str, ...]
    """The other features, in their order in the record."""

    LENGTH = slice(HEADER.itemsize + 1, HEADER.itemsize + 1 + LENGTH_BYTES)
    """The place of the length of the Example's one field, which is all that follows it."""


def lay_out(features: Mapping[str, FeatureType], split: str) -> RecordLayout:
    head = bytearray(bytes(HEADER.itemsize) + _FEATURES + bytes(LENGTH_BYTES))
    slots: dict[str, slice] = {}

    def add_slot(name: str, kind: bytes, size: int) -> None:
        head.extend(_single_value_prefix(name, kind, size))
        slots[name] = slice(len(head), len(head) + size)
        head.extend(bytes(size))

    add_slot(INDEX, _INT64_LIST, INDEX_BYTES)
    head.extend(text_entry(SPLIT, [split]))
    # Sorted, so that the layout survives a tool that reorders the keys of manifest.json.
    for name, feature in sorted(features.items()):
        if feature.is_text and feature.varies:
            raise UsageError(
                f"Feature {name!r} is {feature}, but text must have the same shape in every "
                "sample. Choose a part of it with `take`."
            )
        if not feature.is_text and not feature.varies:
            add_slot(name, _BYTES_LIST, feature.size * stored_dtype(feature).itemsize)
    tail = tuple(name for name in sorted(features) if name not in slots)
    return RecordLayout(features, bytes(head), slots, tail)


def stored_dtype(feature: FeatureType) -> np.dtype[np.generic]:
    return np.dtype(feature.dtype).newbyteorder("<")


def stores_shape(feature: FeatureType) -> bool:
    """One varying dimension follows from the number of values; two do not."""
    return feature.shape.count(None) > 1


def text_entry(name: str, texts: list[str]) -> bytes:
    items = b"".join(_opening(_ITEM, len(item)) + item for item in map(str.encode, texts))
    return _entry_prefix(name, _BYTES_LIST, len(items)) + items


def varying_prefix(name: str, feature: FeatureType, shape: tuple[int, ...]) -> bytes:
    """All of a varying sample's entries, up to its values."""
    size = math.prod(shape) * stored_dtype(feature).itemsize
    if not stores_shape(feature):
        return _single_value_prefix(name, _BYTES_LIST, size)
    packed = b"".join(map(_varint, shape))
    return (
        _single_value_prefix(f"{name}/shape", _INT64_LIST, len(packed))
        + packed
        + _single_value_prefix(f"{name}/value", _BYTES_LIST, size)
    )


def entries(tail: memoryview) -> Iterator[tuple[str, list[memoryview]]]:
    """Each key in a record's tail, with its bytes values or its one packed list of integers."""
    for entry in _fields(tail):
        key, feature = _fields(entry)
        (items,) = _fields(feature)
        yield str(key, "utf-8"), _fields(items)


def unpack_integers(packed: memoryview) -> tuple[int, ...]:
    numbers, place = [], 0
    while place < len(packed):
        number, place = read_varint(packed, place)
        numbers.append(number)
    return tuple(numbers)


def pad_varints(numbers: Values, width: int) -> Values:
    """Numbers that are not negative as varints of `width` bytes, a row each."""
    rows = (numbers[:, None] >> 7 * np.arange(width)).astype(np.uint8) | np.uint8(0x80)
    rows[:, -1] &= 0x7F
    return rows


def unpad_varints(rows: Values) -> Values:
    shifts = 7 * np.arange(rows.shape[1], dtype=np.int64)
    numbers: Values = ((rows & 0x7F).astype(np.int64) << shifts).sum(axis=1)
    return numbers


def _single_value_prefix(name: str, kind: bytes, size: int) -> bytes:
    item = _opening(_ITEM, size)
    return _entry_prefix(name, kind, len(item) + size) + item


def _entry_prefix(name: str, kind: bytes, size: int) -> bytes:
    """An entry of the Example's map, up to the `size` bytes of its list's items."""
    key, items = name.encode(), _opening(kind, size)
    inner = _opening(_KEY, len(key)) + key + _opening(_FEATURE, len(items) + size) + items
    return _opening(_ENTRY, len(inner) + size) + inner


def _opening(tag: bytes, size: int) -> bytes:
    return tag + _varint(size)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: memoryview, place: int) -> tuple[int, int]:
    """A signed 64-bit number, and the place after it."""
    number = 0
    for count, byte in enumerate(data[place : place + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number - (2**64 if number >= 2**63 else 0), place + count + 1
    raise EOFError("a number in a protobuf message does not end")


def _fields(message: memoryview) -> list[memoryview]:
    """The contents of a message's fields, which are all length-delimited with one-byte tags."""
    fields, place = [], 0
    while place < len(message):
        size, start = read_varint(message, place + 1)
        place = start + size
        fields.append(message[start:place])
    return fields
