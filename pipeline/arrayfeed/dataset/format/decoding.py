"""Framed records in memory, checked and turned back into samples."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed.dataset.format import example, framing
from arrayfeed.dataset.format.example import RecordLayout
from arrayfeed.dataset.format.framing import FOOTER, FRAME_BYTES, HEADER
from arrayfeed.dataset.format.varints import WIDEST, read_varint, read_varints, unpad_varints
from arrayfeed.encoding import stores_shape
from arrayfeed.schema import Batch, FeatureType, Samples, Values


@dataclass(frozen=True, slots=True)
class Records:
    """Some of the records in a buffer of bytes, in any order. Slicing copies nothing."""

    buffer: Values
    starts: Values
    sizes: Values

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, part: "slice | Values") -> Self:
        return type(self)(self.buffer, self.starts[part], self.sizes[part])

    def after(self, skip: "Values | int") -> Self:
        """Each record without so many of its first bytes."""
        return type(self)(self.buffer, self.starts + skip, self.sizes - skip)

    def take(self, place: slice) -> Values:
        """The same bytes of each record, a row each. A view, if the records are evenly spaced."""
        return self._rows(self.starts + place.start, place.stop - place.start)

    def payloads(self, skip: int = HEADER.itemsize) -> Iterator[memoryview]:
        """Each record from its byte `skip` up to its footer."""
        places = map(slice, (self.starts + skip).tolist(), self._footer_starts().tolist())
        return map(self.buffer.data.__getitem__, places)

    def framed_soundly(self, checksums: Values) -> Values:
        """Whether each record's header and footer suit its size and its payload's checksum."""
        is_same = self.take(slice(0, HEADER.itemsize)) == framing.headers(self.sizes - FRAME_BYTES)
        footers = self._rows(self._footer_starts(), FOOTER.itemsize).view(FOOTER)
        sound: Values = footers[:, 0] == checksums
        return sound if is_same.all() else sound & is_same.all(axis=1)

    def _footer_starts(self) -> Values:
        starts: Values = self.starts + self.sizes - FOOTER.itemsize
        return starts

    def _rows(self, starts: Values, width: int) -> Values:
        if not len(starts):
            return np.empty((0, width), np.uint8)
        if len(steps := starts[1:] - starts[:-1]) and not np.count_nonzero(steps - steps[0]):
            return np.ndarray((len(starts), width), np.uint8, self.buffer, starts[0], (steps[0], 1))
        overlapping = (len(self.buffer) - width + 1, width)
        rows: Values = np.ndarray(overlapping, np.uint8, self.buffer, strides=(1, 1))[starts]
        return rows


def fits(layout: RecordLayout, record: Records) -> bool:
    """Whether one record has the split, the features and the sizes that the layout expects."""
    if record.sizes[0] < len(layout.head) + FOOTER.itemsize:
        return False
    head = record.take(slice(0, len(layout.head)))[0].copy()
    for place in (slice(0, HEADER.itemsize), layout.LENGTH, *layout.slots.values()):
        head[place] = 0
    if head.tobytes() != layout.head:
        return False
    try:
        rest = dict(example.entries(next(record.payloads(len(layout.head)))))
        for name in layout.tail:
            _from_tails(name, layout, [rest])
        middles = ((layout.features[name].size, rest[name][0]) for name in layout.middle)
        return all(len(packed) == size * read_varint(packed, 0)[1] for size, packed in middles)
    except (LookupError, ValueError, EOFError):
        return False


def decode(
    layout: RecordLayout, records: Records, names: Collection[str], shifts: "Values | int" = 0
) -> Batch:
    """The named features, or `_index`. Numbers may be views of the records.

    A record of another split than the layout's has its features further on, by its `shifts`.
    """
    shifted = records.after(shifts)
    batch: Batch = {
        name: _from_heads(name, layout, records if name == example.INDEX else shifted)
        for name in names
        if name in layout.slots
    }
    if len(batch) == len(names):
        return batch
    rest = shifted.after(len(layout.head))
    for name, prefix in layout.middle.items():
        sizes = unpad_varints(rest.take(slice(prefix - example.LENGTH_BYTES, prefix)))
        if name in names:
            batch[name] = _from_middles(layout.features[name], rest.after(prefix), sizes)
        rest = rest.after(prefix + sizes)
    if wanted := [name for name in layout.tail if name in names]:
        tails = [dict(example.entries(tail)) for tail in rest.payloads(0)]
        batch |= {name: _from_tails(name, layout, tails) for name in wanted}
    return {name: batch[name] for name in names}


def decode_one(layout: RecordLayout, record: memoryview, names: Collection[str]) -> Batch:
    """As `decode`, in the fewest calls for what is in the head."""
    batch: Batch = {}
    for name in names:
        if plain := layout.plain.get(name):
            batch[name] = np.ndarray(plain.shape, plain.dtype, record, plain.offset)
        elif name == example.INDEX:
            batch[name] = np.array(read_varints(record[layout.slots[name]]))
        elif name in layout.slots:
            feature, numbers = layout.features[name], read_varints(record[layout.slots[name]])
            batch[name] = (
                np.array(numbers).astype(feature.dtype).reshape(1, *_reshape_target(feature))
            )
        else:
            alone = Records(np.asarray(record), np.zeros(1, np.int64), np.array([len(record)]))
            return decode(layout, alone, names)
    return batch


def _from_heads(name: str, layout: RecordLayout, records: Records) -> Values:
    rows = records.take(layout.slots[name])
    if name == example.INDEX:
        return unpad_varints(rows)
    feature = layout.features[name]
    if layout.encodings[name] == "int64_list":
        values = unpad_varints(rows.reshape(-1, WIDEST)).astype(feature.dtype, copy=False)
    else:
        values = (rows if rows.size else rows.reshape(-1)).view(example.stored_dtype(feature))
    return values.reshape(len(records), *_reshape_target(feature))


def _from_middles(feature: FeatureType, records: Records, sizes: Values) -> Values:
    """The records that were written together have varints of one width."""

    def of_size(alike: Records, size: int) -> Values:
        rows = alike.take(slice(0, size)).reshape(len(alike), feature.size, -1)
        return unpad_varints(rows).reshape(len(alike), *_reshape_target(feature))

    if len(distinct := set(sizes.tolist())) == 1:
        return of_size(records, *distinct)
    values = np.empty((len(records), *_reshape_target(feature)), np.int64)
    for size in distinct:
        values[sizes == size] = of_size(records[sizes == size], size)
    return values


def _from_tails(
    name: str, layout: RecordLayout, tails: list[dict[str, list[memoryview]]]
) -> Samples:
    feature = layout.features[name]
    shape = _reshape_target(feature)
    if feature.is_text and feature.varies:
        rows = ([str(item, "utf-8") for item in tail[name]] for tail in tails)
        return [np.array(texts, object).reshape(shape) for texts in rows]
    if feature.is_text:
        texts = [str(item, "utf-8") for tail in tails for item in tail[name]]
        return np.array(texts, object).reshape(len(tails), *shape)
    if layout.encodings[name] == "int64_list":
        return [row.reshape(shape) for row in _integers([tail[name][0] for tail in tails])]
    dtype = example.stored_dtype(feature)
    if stores_shape(feature):
        return [
            np.frombuffer(tail[f"{name}/value"][0], dtype).reshape(
                read_varints(tail[f"{name}/shape"][0])
            )
            for tail in tails
        ]
    return [np.frombuffer(tail[name][0], dtype).reshape(shape) for tail in tails]


def _integers(lists: Sequence[memoryview]) -> Iterator[Values]:
    """Each list has varints of one width. All that share a width are decoded in one call."""
    widths = [read_varint(packed, 0)[1] if packed else 1 for packed in lists]
    numbers, taken = {}, dict.fromkeys(widths, 0)
    for width in taken:
        joined = b"".join(packed for packed, w in zip(lists, widths, strict=True) if w == width)
        numbers[width] = unpad_varints(np.frombuffer(joined, np.uint8).reshape(-1, width))
    for packed, width in zip(lists, widths, strict=True):
        start, taken[width] = taken[width], taken[width] + len(packed) // width
        yield numbers[width][start : taken[width]]


def _reshape_target(feature: FeatureType) -> list[int]:
    unknown = -1 if feature.size else 0  # No length can be inferred beside an empty axis.
    return [unknown if n is None else n for n in feature.shape]
