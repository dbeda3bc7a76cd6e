"""Writing a shard: batches of samples to framed records, and the shard's record index."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import BinaryIO, TypeAlias

import google_crc32c
import numpy as np

from arrayfeed.dataset.format import example, framing
from arrayfeed.dataset.format.example import RecordLayout
from arrayfeed.dataset.format.framing import FOOTER, FRAME_BYTES, HEADER, INDEX_ENTRY, byte_rows
from arrayfeed.dataset.format.manifest import INDEXES, format_checksum
from arrayfeed.dataset.format.varints import WIDEST, pad_varints, width_for
from arrayfeed.errors import SampleError
from arrayfeed.schema import Batch, FeatureType, Samples, Values, shape_fits

MAX_RECORD_BYTES = 2**31 - 1
"""Protobuf parses no longer message."""

_Encoded: TypeAlias = "Sequence[bytes | Values]"
"""One run of bytes for each record."""

LEAST_DIGITS = 5


def shard_path(split: str, number: int, shards: int) -> str:
    """Relative to the dataset's folder."""
    return f"{split}/{_shard_name(split, number, shards)}.tfrecord"


def index_path(split: str, number: int, shards: int) -> str:
    """It is kept apart, since people read a split with the glob `train/*`."""
    return f"{INDEXES}/{_shard_name(split, number, shards)}.index"


def _shard_name(split: str, number: int, shards: int) -> str:
    """TFDS numbers a split's shards from 0, and pads to the digits of their count, or to five."""
    return f"{split}-{number:0{max(LEAST_DIGITS, len(str(shards)))}d}"


class ShardWriter:
    """Appends samples to one open shard. It serves one thread, and does not close the file."""

    def __init__(self, file: BinaryIO, layout: RecordLayout) -> None:
        self.count = 0
        self.bytes = 0
        self._file = file
        self._layout = layout
        self._crc = 0
        self._entries: list[Values] = []
        self._heads = np.empty((0, len(self._layout.head) + FOOTER.itemsize), np.uint8)

    @property
    def checksum(self) -> str:
        """Of all that has been written."""
        return format_checksum(self._crc)

    def write(self, index: Values, batch: Batch) -> None:
        """Append a record for each `_index`. `batch` has each feature in its stored type."""
        if not len(index):
            return
        for name, feature in self._layout.features.items():
            _check_samples(name, feature, batch[name], len(index))
        tails = {
            name: _encode_middle(name, np.asarray(batch[name])) for name in self._layout.middle
        }
        tails |= {name: self._encode_tail(name, batch[name]) for name in self._layout.tail}
        sizes = self._record_sizes(tails, len(index))
        heads = self._fill_heads(index, batch, sizes)
        if tails:
            framed, checksums = _frame_with_tails(heads, itertools.chain(*tails.values()), sizes)
        else:
            framed, checksums = _frame_in_place(heads)
        self._file.write(framed)
        self._account(framed, sizes, checksums)

    def record_index(self) -> bytes:
        """The content of the shard's index file, once all its records are written."""
        entries: Values = np.concatenate([np.empty(0, INDEX_ENTRY), *self._entries])
        entries["seal"] ^= framing.seal_key(self.checksum)
        return entries.tobytes()

    def _encode_tail(self, name: str, samples: Samples) -> list[_Encoded]:
        feature, encoding = self._layout.features[name], self._layout.encodings[name]
        if feature.is_text:
            return [_encode_text(name, samples)]
        if encoding == "int64_list":
            numbers = np.concatenate(samples, axis=None)
            width, ends = width_for(numbers), np.cumsum([sample.size for sample in samples])
            contents = np.split(pad_varints(numbers, width).reshape(-1), ends[:-1] * width)
        else:
            dtype = example.stored_dtype(feature)
            contents = [np.ascontiguousarray(s, dtype).reshape(-1).view(np.uint8) for s in samples]
            width = dtype.itemsize
        prefix = functools.cache(functools.partial(example.varying_prefix, name, feature, encoding))
        return [[prefix(sample.shape, width) for sample in samples], contents]

    def _record_sizes(self, tails: dict[str, list[_Encoded]], count: int) -> Values:
        parts = {
            name: np.full(count, slot.stop - slot.start)
            for name, slot in self._layout.slots.items()
        }
        sizes = np.full(count, self._heads.shape[1], np.int64)
        for name, columns in tails.items():
            parts[name] = np.sum([list(map(len, column)) for column in columns], axis=0)
            sizes += parts[name]
        row = int(sizes.argmax())
        if sizes[row] > MAX_RECORD_BYTES:
            raise SampleError(
                max(parts, key=lambda name: parts[name][row]),
                row,
                f"the record would take {sizes[row]:,} bytes, and a tf.train.Example ends at "
                "2 GiB. Make the samples smaller with `window`, `take` or `dtype`.",
            )
        return sizes

    def _fill_heads(self, index: Values, batch: Batch, sizes: Values) -> Values:
        """A row for each record, with its head and then room for a footer."""
        layout = self._layout
        if len(self._heads) < len(index):  # Kept between batches, to spare the page faults.
            self._heads = np.empty((len(index) * 9 // 8, self._heads.shape[1]), np.uint8)
            self._heads[:, : len(layout.head)] = np.frombuffer(layout.head, np.uint8)
        heads = self._heads[: len(index)]
        heads[:, : HEADER.itemsize] = framing.headers(sizes - FRAME_BYTES)
        heads[:, layout.LENGTH] = pad_varints(
            sizes - layout.LENGTH.stop - FOOTER.itemsize, example.LENGTH_BYTES
        )
        for name, slot in layout.slots.items():
            if name == example.INDEX:
                heads[:, slot] = pad_varints(index, example.INDEX_BYTES)
            elif layout.encodings[name] == "int64_list":
                heads[:, slot] = byte_rows(pad_varints(np.asarray(batch[name]), WIDEST))
            else:
                dtype = example.stored_dtype(layout.features[name])
                heads[:, slot] = byte_rows(np.asarray(batch[name], dtype))
        return heads

    def _account(self, framed: memoryview, sizes: Values, checksums: Values) -> None:
        entries = np.empty(len(sizes), INDEX_ENTRY)
        entries["offset"] = self.bytes + np.cumsum(sizes) - sizes
        entries["size"] = sizes
        entries["seal"] = checksums
        self._entries.append(entries)
        self._crc = google_crc32c.extend(self._crc, framed)
        self.count += len(sizes)
        self.bytes += len(framed)


def _check_samples(name: str, feature: FeatureType, samples: Samples, count: int) -> None:
    """A mismatch is the caller's defect, and a cast or a broadcast would hide it."""
    if len(samples) != count:
        raise ValueError(f"Feature {name!r} has {len(samples)} samples for {count} indexes")
    if isinstance(samples, list):
        found = {(sample.dtype, sample.shape) for sample in samples}
    else:
        found = {(samples.dtype, samples.shape[1:])}
    for dtype, shape in found:
        if not shape_fits(shape, feature.shape) or dtype.name != feature.numpy_dtype:
            raise ValueError(f"Feature {name!r} is {feature}, but a sample is {dtype} {shape}")


def _encode_middle(name: str, samples: Values) -> list[_Encoded]:
    rows = byte_rows(pad_varints(samples, width_for(samples)))
    return [[example.middle_prefix(name, rows.shape[1])] * len(rows), list(rows)]


def _encode_text(name: str, samples: Samples) -> _Encoded:
    encode = functools.cache(lambda *texts: example.text_entry(name, list(texts)))  # Labels repeat.
    column: list[bytes] = []
    if isinstance(samples, list):
        rows = [sample.reshape(-1).tolist() for sample in samples]
    else:
        rows = samples.reshape(len(samples), -1).tolist()
    try:
        for texts in rows:
            column.append(encode(*texts))
    except UnicodeEncodeError as error:
        raise SampleError(
            name,
            len(column),
            f"the text {error.object[:80]!a} is not valid Unicode, so it cannot be stored as "
            "UTF-8. Correct it in the input.",
        ) from error
    return column


def _frame_in_place(heads: Values) -> tuple[memoryview, Values]:
    checksums = framing.checksums(heads[:, HEADER.itemsize : -FOOTER.itemsize])
    heads[:, -FOOTER.itemsize :] = byte_rows(checksums)
    return heads.reshape(-1).data, checksums


def _frame_with_tails(
    heads: Values, tails: Iterable[_Encoded], sizes: Values
) -> tuple[memoryview, Values]:
    footers = [bytes(FOOTER.itemsize)] * len(heads)
    records = zip(heads[:, : -FOOTER.itemsize], *tails, footers, strict=True)
    framed = memoryview(bytearray().join(itertools.chain.from_iterable(records)))
    stops = np.cumsum(sizes) - FOOTER.itemsize
    payloads = map(slice, (stops - sizes + FRAME_BYTES).tolist(), stops.tolist())
    checksums = framing.checksums(map(framed.__getitem__, payloads))
    np.asarray(framed)[stops[:, None] + np.arange(FOOTER.itemsize)] = byte_rows(checksums)
    return framed, checksums
