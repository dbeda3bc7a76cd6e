"""Which chunks of a Zarr array are in its store. The library takes a damaged one for absent."""

import math
import posixpath
import re
from dataclasses import replace
from typing import Any

import google_crc32c
import numpy as np

from arrayfeed import storage
from arrayfeed.schema import Values
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.faults import ArrayOrigin, Damage
from arrayfeed.sources.zarr.stores import ReadOnlyStore

_ABSENT = 2**64 - 1


def find_chunks(
    store: ReadOnlyStore, array: Any, metadata: dict[str, Any], origin: ArrayOrigin, fill: Any
) -> Coverage:
    coverage = Coverage.of_chunks(origin, array.shape, array.chunks, fill)
    within = [
        outer // n for outer, n in zip(array.shards or array.chunks, array.chunks, strict=True)
    ]

    def note(entry: tuple[str, int]) -> None:
        key, size = entry
        numbers = tuple(map(int, re.findall(r"[0-9]+", key)))[: array.ndim]
        if len(numbers) != array.ndim or key != array.metadata.encode_chunk_key(numbers):
            return  # Metadata, or what an interrupted write has left, as in `3.<id>.partial`.
        if not size:
            raise Damage(f"its {'shard' if array.shards else 'chunk'} {key} is empty")
        cells: Any = [slice(at * n, (at + 1) * n) for at, n in zip(numbers, within, strict=True)]
        written = coverage.written[(*cells, ...)]
        if array.shards:
            index = _in_shard(store, posixpath.join(array.path, key), size, within, metadata)
            written[...] = index[tuple(map(slice, written.shape))]
        else:
            written[...] = True

    for _ in storage.each(note, store.keys_below(array.path), origin.file if array.shards else ""):
        pass
    return replace(coverage, omits_fill=True)


def _in_shard(
    store: ReadOnlyStore, key: str, size: int, within: list[int], metadata: dict[str, Any]
) -> Values:
    """Whether it has each of its chunks. Its index holds an offset and a length for each."""
    options = metadata["codecs"][0]["configuration"]
    codecs = {codec["name"]: codec.get("configuration", {}) for codec in options["index_codecs"]}
    length = 16 * math.prod(within)
    whole = length + 4 * ("crc32c" in codecs)
    part = slice(0, whole) if options.get("index_location") == "start" else slice(-whole, None)
    content = store.fetch(key, part) or b""
    checksum = google_crc32c.value(content[:length]).to_bytes(4, "little")
    if len(content) < whole or content[length:] not in (b"", checksum):
        raise Damage(f"its shard {key} is cut short, or its index is corrupt")
    order = ">" if codecs.get("bytes", {}).get("endian") == "big" else "<"
    offsets, lengths = np.frombuffer(content, f"{order}u8", length // 8).reshape(-1, 2).T
    present: Values = offsets != _ABSENT
    if (present & ((lengths == 0) | (lengths > size) | (offsets > size - lengths))).any():
        raise Damage(f"its shard {key} is cut short")
    return present.reshape(within)
