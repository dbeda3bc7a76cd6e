"""Framed records in memory, checked and turned back into samples."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from arrayfeed.dataset.format import example, framing
from arrayfeed.dataset.format.example import RecordLayout
from arrayfeed.dataset.format.framing import FOOTER, FRAME_BYTES, HEADER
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

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.buffer, self.starts[part], self.sizes[part])

    def take(self, place: slice) -> Values:
        """The same bytes of each record, a row each. A view, if the records are evenly spaced."""
        return self._rows(self.starts + place.start, place.stop - place.start)

    def payloads(self, skip: int = HEADER.itemsize) -> Iterator[memoryview]:
        """Each record from its byte `skip` up to its footer."""
        places = map(slice, (self.starts + skip).tolist(), self._footer_starts().tolist())
        return map(self.buffer.data.__getitem__, places)

    def framed_soundly(self, checksums: Values) -> Values:
        """Whether each record's header and footer suit its size and its payload's checksum."""
        headers = self.take(slice(0, HEADER.itemsize)).view(HEADER)
        expected = framing.headers(self.sizes - FRAME_BYTES).view(HEADER)
        footers = self._rows(self._footer_starts(), FOOTER.itemsize).view(FOOTER)
        sound: Values = (headers == expected)[:, 0] & (footers[:, 0] == checksums)
        return sound

    def _footer_starts(self) -> Values:
        starts: Values = self.starts + self.sizes - FOOTER.itemsize
        return starts

    def _rows(self, starts: Values, width: int) -> Values:
        if not len(starts):
            return np.empty((0, width), np.uint8)
        if len(steps := np.diff(starts)) and steps.min() == steps.max():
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
        decode(layout, record, layout.tail)
    except (LookupError, ValueError, EOFError):
        return False
    return True


def decode(
    layout: RecordLayout, records: Records, names: Collection[str], shifts: "Values | int" = 0
) -> Batch:
    """The named features, or `_index`. Those of a fixed shape may be views of the records.

    A record of another split than the layout's has its features further on, by its `shifts`.
    """
    shifted = Records(records.buffer, records.starts + shifts, records.sizes - shifts)
    tails = []
    if any(name in layout.tail for name in names):
        tails = [dict(example.entries(tail)) for tail in shifted.payloads(len(layout.head))]
    return {
        name: _from_tails(name, layout.features[name], tails)
        if name in layout.tail
        else _from_heads(name, layout, records if name == example.INDEX else shifted)
        for name in names
    }


def _from_heads(name: str, layout: RecordLayout, records: Records) -> Values:
    rows = records.take(layout.slots[name])
    if name == example.INDEX:
        return example.unpad_varints(rows)
    feature = layout.features[name]
    values = (rows if rows.size else rows.reshape(-1)).view(example.stored_dtype(feature))
    return values.reshape(len(records), *_reshape_target(feature))


def _from_tails(
    name: str, feature: FeatureType, tails: list[dict[str, list[memoryview]]]
) -> Samples:
    shape = _reshape_target(feature)
    if feature.is_text:
        texts = [str(item, "utf-8") for tail in tails for item in tail[name]]
        return np.array(texts, object).reshape(len(tails), *shape)
    dtype = example.stored_dtype(feature)
    if example.stores_shape(feature):
        return [
            np.frombuffer(tail[f"{name}/value"][0], dtype)
            .reshape(example.unpack_integers(tail[f"{name}/shape"][0]))
            .copy()
            for tail in tails
        ]
    return [np.frombuffer(tail[name][0], dtype).reshape(shape).copy() for tail in tails]


def _reshape_target(feature: FeatureType) -> list[int]:
    unknown = -1 if feature.size else 0  # No length can be inferred beside an empty axis.
    return [unknown if n is None else n for n in feature.shape]
