"""TFRecord framing and the record index, for many records at a time.

A framed record is its length (8 bytes), that length's checksum (4), the payload, and the payload's
checksum (4). TensorFlow's own writer and reader cost a call per record, and need TensorFlow.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

import google_crc32c
import numpy as np

from arrayfeed.schema import Values

Crc = TypeVar("Crc", int, Values)

HEADER = np.dtype([("length", "<u8"), ("checksum", "<u4")])
FOOTER = np.dtype("<u4")
FRAME_BYTES = HEADER.itemsize + FOOTER.itemsize

INDEX_ENTRY = np.dtype([("offset", "<u8"), ("size", "<u4"), ("seal", "<u4")])
"""One record in a shard's index: where it starts, its size with the framing, and its seal."""


def masked(crc: Crc) -> Crc:
    """A CRC-32C, or an array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksum(payload: bytes | memoryview) -> int:
    return masked(int(google_crc32c.value(payload)))


def checksums(payloads: Iterable["Values | memoryview"]) -> Values:
    return masked(np.fromiter(map(google_crc32c.value, payloads), np.uint32)).astype(FOOTER)


def headers(lengths: Values) -> Values:
    """The bytes that precede payloads of these lengths, a row each."""
    is_one = (lengths == lengths[0]).all()
    joined = (
        header(int(lengths[0])) * len(lengths)
        if is_one
        else b"".join(map(header, lengths.tolist()))
    )
    return np.frombuffer(joined, np.uint8).reshape(-1, HEADER.itemsize)


@lru_cache(maxsize=2**12)
def header(length: int) -> bytes:
    encoded = length.to_bytes(8, "little")
    return encoded + checksum(encoded).to_bytes(4, "little")


def seal_key(shard_checksum: str) -> int:
    """A record's seal is its payload's checksum XOR this, the manifest's checksum of its shard.

    One record and its index entry then show that they belong to this shard of this dataset, with
    no need to read the rest: a sound shard and index from elsewhere do not pass.
    """
    return int(shard_checksum.partition(":")[2], 16)


def byte_rows(values: Values) -> Values:
    """The bytes of each item along the first axis, a row each. `values` must not be empty."""
    return np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
