"""The protobuf messages in a saved dataset, whose generated classes come only with TensorFlow.

Field numbers are those of its .proto files.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed.dataset.format.varints import read_varint
from arrayfeed.schema import MAX_NESTING, TEXT, Shape, Values, shape_fits
from arrayfeed.sources.faults import Damage

SPEC_FILE, METADATA_FILE = "dataset_spec.pb", "snapshot.metadata"
_VARINT, _BYTES = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_DTYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: TEXT,
    8: "complex64",
    9: "int64",
    10: "bool",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
# The kinds of StructuredValue, and the classes of TypeSpecProto.
_TENSOR, _TYPE_SPEC, _BOUNDED, _LIST, _TUPLE, _DICT, _NAMED_TUPLE = 33, 34, 35, 51, 52, 53, 54
_COMPOSITES = {1: "a sparse tensor", 3: "a ragged tensor", 5: "a nested dataset"}
_NONE_SPEC = 10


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


@dataclass(frozen=True, slots=True)
class Metadata:
    """A SnapshotMetadataRecord."""

    run_id: str
    version: int
    count: int
    """0 also when the writer did not count."""
    finalized: bool

    @classmethod
    def parse(cls, encoded: bytes) -> Self:
        record = Message(encoded)
        return cls(record.text(2), record.number(4), record.number(6), bool(record.number(1000)))


@dataclass(frozen=True, slots=True)
class Component:
    """One tensor of each element."""

    keys: tuple[str, ...]
    dtype: str | None
    """None if it cannot be read; then `kind` says what it is."""
    shape: Shape | None = None
    kind: str = ""

    @property
    def name(self) -> str:
        return ".".join(self.keys) or "0"


def components(value: Message, keys: tuple[str, ...] = ()) -> Iterator[Component]:
    """The leaves of an element spec, in the order in which their tensors are written."""
    if len(keys) > MAX_NESTING:
        raise Damage(f"its elements nest more than {MAX_NESTING} levels deep")
    if _TENSOR in value or _BOUNDED in value:
        spec = value.message(_TENSOR if _TENSOR in value else _BOUNDED)
        kind = "bfloat16" if spec.number(3) == 14 else f"of TensorFlow's type {spec.number(3)}"
        yield Component(keys, _DTYPES.get(spec.number(3)), _shape(spec.message(2)), kind)
    elif _TYPE_SPEC in value:
        spec = value.message(_TYPE_SPEC)
        if spec.number(1) != _NONE_SPEC and not spec.text(3).endswith("NoneTensorSpec"):
            yield Component(keys, None, kind=_COMPOSITES.get(spec.number(1), "a composite tensor"))
    else:
        for key, child in _children(value):
            yield from components(child, (*keys, key))


def _children(value: Message) -> list[tuple[str, Message]]:
    if _DICT in value:  # tf.data flattens a dict in the order of its keys.
        pairs = [(pair.text(1), pair.message(2)) for pair in value.message(_DICT).messages(1)]
        return sorted(pairs, key=lambda pair: pair[0])
    if _NAMED_TUPLE in value:
        return [(pair.text(1), pair.message(2)) for pair in value.message(_NAMED_TUPLE).messages(2)]
    if _TUPLE in value or _LIST in value:
        items = value.message(_TUPLE if _TUPLE in value else _LIST).messages(1)
        return [(str(number), item) for number, item in enumerate(items)]
    raise Damage(f"{SPEC_FILE} does not describe tensors")


def _shape(shape: Message) -> Shape | None:
    if shape.number(3):  # unknown_rank
        return None
    return tuple(None if dim.number(1) < 0 else dim.number(1) for dim in shape.messages(2))


def parse_tensor(record: bytes, component: Component) -> Values:
    """A TensorProto's values, which `save` always puts in `tensor_content`. Text stays bytes."""
    tensor = Message(record)
    dtype, content = _DTYPES.get(tensor.number(1)), tensor.content(4)
    shape = tuple(dim.number(1) for dim in tensor.message(2).messages(2))
    expected = shape if component.shape is None else component.shape
    if dtype is None or dtype != component.dtype or not shape_fits(shape, expected):
        raise Damage(f"it is {dtype} {shape}, but {SPEC_FILE} says {component.dtype} {expected}")
    if dtype != TEXT:
        return np.frombuffer(content, np.dtype(dtype).newbyteorder("<")).reshape(shape)
    lengths, at = [], 0
    for _ in range(math.prod(shape)):  # All of the lengths come first, and then all of the bytes.
        length, at = read_varint(content, at)
        lengths.append(length)
    texts = []
    for length in lengths:
        texts.append(bytes(content[at : at + length]))
        at += length
    return np.array(texts, dtype=object).reshape(shape)
