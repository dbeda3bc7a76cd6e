"""How a sample is laid out as a `tf.train.Example`, for the writer and the readers.

Every record of a split starts with a *head* of one size: the TFRecord header, `_index`, `_split`
and the numeric features of fixed size, each at a constant offset. So NumPy writes and reads the
heads of a whole batch at once, where protobuf needs a message, and several copies of the values,
for each sample. In the *middle* are the int64 arrays of fixed shape, whose size depends on their
values. Text and varying features follow in the *tail*, which is parsed record by record.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrayfeed.dataset.format.framing import HEADER
from arrayfeed.dataset.format.stretches import RUNS
from arrayfeed.dataset.format.varints import WIDEST, pad_varints, read_varint, varint
from arrayfeed.encoding import Encoding, stores_shape
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType

INDEX = "_index"
SPLIT = "_split"

# Protobuf lets a varint be padded. These two are, so that nothing after them moves.
LENGTH_BYTES = 5
INDEX_BYTES = 9

# Tags of length-delimited fields, by their numbers in TensorFlow's example.proto and feature.proto.
_FEATURES = _ENTRY = _KEY = _ITEM = b"\x0a"
_FEATURE = b"\x12"
_LISTS: dict[Encoding, bytes] = {
    "bytes": b"\x0a",
    "bytes_list": b"\x0a",
    "float_list": b"\x12",
    "int64_list": b"\x1a",
}

_Opening = Callable[[bytes, int], bytes]


class PlainSlot(NamedTuple):
    """Where a head holds a feature as NumPy does. The `shape` is that of a batch of one."""

    offset: int
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordLayout:
    """Where things are in the records of one split."""

    features: Mapping[str, FeatureType]
    encodings: Mapping[str, Encoding]
    head: bytes
    """A head with zeros for its header, its length and its values."""
    slots: Mapping[str, slice]
    """The place in the head of `_index` and of each feature that is there."""
    plain: Mapping[str, PlainSlot]
    """Those of the slots that need no decoding."""
    middle: Mapping[str, int]
    """The features that follow, in order, each with the size of its entry up to the values."""
    tail: tuple[str, ...]
    """The other features, in their order in the record."""

    LENGTH = slice(HEADER.itemsize + 1, HEADER.itemsize + 1 + LENGTH_BYTES)
    """The place of the length of the Example's one field, which is all that follows it."""

    @property
    def is_all_head(self) -> bool:
        return not (self.middle or self.tail)


def lay_out(
    features: Mapping[str, FeatureType], encodings: Mapping[str, Encoding], split: str
) -> RecordLayout:
    head = bytearray(bytes(HEADER.itemsize) + _FEATURES + bytes(LENGTH_BYTES))
    slots, plain, middle, tail = {}, {}, {}, []

    def add_slot(name: str, encoding: Encoding, size: int) -> None:
        head.extend(_single_value_prefix(name, encoding, size))
        slots[name] = slice(len(head), len(head) + size)
        head.extend(bytes(size))

    add_slot(INDEX, "int64_list", INDEX_BYTES)
    head.extend(text_entry(SPLIT, [split]))
    # Sorted, so that the layout survives a tool that reorders the keys of manifest.json.
    for name, feature in sorted(features.items()):
        if (
            feature.is_text
            and feature.varies
            and not (RUNS in features and feature.shape.count(None) == 1)
        ):
            raise UsageError(
                f"Feature {name!r} is {feature}, but text must have the same shape in every "
                "sample. Choose a part of it with `take`."
            )
        if feature.is_text or feature.varies:
            tail.append(name)
        elif encodings[name] != "int64_list":
            add_slot(name, encodings[name], feature.nbytes)
            shape = (1, *(length or 0 for length in feature.shape))
            plain[name] = PlainSlot(slots[name].start, stored_dtype(feature), shape)
        elif feature.size > 1:
            middle[name] = len(middle_prefix(name, 0))
        else:
            add_slot(name, "int64_list", feature.size * WIDEST)
    return RecordLayout(
        features=features,
        encodings=encodings,
        head=bytes(head),
        slots=slots,
        plain=plain,
        middle=middle,
        tail=tuple(tail),
    )


def stored_dtype(feature: FeatureType) -> np.dtype[np.generic]:
    """Of `bytes`, and of a `float_list`, whose packed values are the same bytes."""
    return np.dtype(feature.dtype).newbyteorder("<")


def text_entry(name: str, texts: list[str]) -> bytes:
    items = b"".join(_opening(_ITEM, len(item)) + item for item in map(str.encode, texts))
    return _entry_prefix(name, "bytes_list", len(items), _opening) + items


def middle_prefix(name: str, size: int) -> bytes:
    """An entry up to its values. It has one length for any `size`, and ends with that number."""
    return _single_value_prefix(name, "int64_list", size, _padded_opening)


def varying_prefix(
    name: str, feature: FeatureType, encoding: Encoding, shape: tuple[int, ...], width: int
) -> bytes:
    """All of a varying sample's entries, up to its values, which take `width` bytes each."""
    size = math.prod(shape) * width
    if not stores_shape(feature):
        return _single_value_prefix(name, encoding, size)
    packed = b"".join(map(varint, shape))
    return (
        _single_value_prefix(f"{name}/shape", "int64_list", len(packed))
        + packed
        + _single_value_prefix(f"{name}/value", encoding, size)
    )


def entries(tail: memoryview) -> Iterator[tuple[str, list[memoryview]]]:
    """Each key in a record's tail, with its bytes values or its one packed list of numbers."""
    for entry in _fields(tail):
        key, feature = _fields(entry)
        (items,) = _fields(feature)
        yield str(key, "utf-8"), _fields(items)


def _opening(tag: bytes, size: int) -> bytes:
    return tag + varint(size)


def _padded_opening(tag: bytes, size: int) -> bytes:
    return tag + pad_varints(np.array([size]), LENGTH_BYTES).tobytes()


def _single_value_prefix(
    name: str, encoding: Encoding, size: int, opening: _Opening = _opening
) -> bytes:
    item = opening(_ITEM, size)
    return _entry_prefix(name, encoding, len(item) + size, opening) + item


def _entry_prefix(name: str, encoding: Encoding, size: int, opening: _Opening) -> bytes:
    """An entry of the Example's map, up to the `size` bytes of its list's items."""
    key, items = name.encode(), opening(_LISTS[encoding], size)
    inner = _opening(_KEY, len(key)) + key + opening(_FEATURE, len(items) + size) + items
    return opening(_ENTRY, len(inner) + size) + inner


def _fields(message: memoryview) -> list[memoryview]:
    """The contents of a message's fields, which are all length-delimited with one-byte tags."""
    fields, place = [], 0
    while place < len(message):
        size, start = read_varint(message, place + 1)
        place = start + size
        fields.append(message[start:place])
    return fields
