"""Hashes of whole samples, by which identical samples are found across splits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_intdigest

from arrayfeed.schema import Batch, FeatureType, Samples, Values
from arrayfeed.seeded import rehash

MAX_DIGESTS = 2**18
"""For each split. Past it, the search covers the share of samples with the smallest hashes."""

_LARGEST = 2**64 - 1


@dataclass(frozen=True, slots=True, eq=False)
class Digests:
    """A split's smallest distinct hashes, ascending, and the first sample that has each.

    Identical samples have one hash, so two splits either both keep it or can be cut to agree.
    """

    hashes: Values = field(default_factory=lambda: np.empty(0, np.uint64))
    indexes: Values = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def union(cls, parts: Iterable["Digests"]) -> "Digests":
        parts = [part for part in parts if len(part.hashes)]
        if not parts:
            return cls()
        hashes = np.concatenate([part.hashes for part in parts])
        order = np.argsort(hashes, kind="stable")  # A merge sort, which is quick on sorted runs.
        hashes, indexes = hashes[order], np.concatenate([part.indexes for part in parts])[order]
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        firsts = np.minimum.reduceat(indexes, starts)
        return cls(hashes[starts[:MAX_DIGESTS]], firsts[:MAX_DIGESTS].copy())

    @property
    def coverage(self) -> float:
        """The share of the split's samples that is known."""
        return int(self.hashes[-1]) / _LARGEST if len(self.hashes) == MAX_DIGESTS else 1.0

    def shared_with(self, other: "Digests") -> tuple[Values, Values]:
        """The indexes, here and there, of the samples that both have."""
        places = np.searchsorted(self.hashes, other.hashes)
        found = places < len(self.hashes)
        found[found] = self.hashes[places[found]] == other.hashes[found]
        return self.indexes[places[found]], other.indexes[found]


def compared_features(raw: Mapping[str, FeatureType]) -> list[str]:
    """The arrays if there are any, since a copy under another label or id is still a copy."""
    return [name for name, feature in raw.items() if not feature.is_scalar] or list(raw)


def digest_batch(batch: Batch, names: Iterable[str], index: Values) -> Digests:
    """Empty samples are left out: they are all alike without being copies."""
    hashes, has_values = np.zeros(len(index), np.uint64), np.zeros(len(index), bool)
    for samples in (batch[name] for name in names):
        hashes = rehash(hashes ^ hash_samples(samples))
        has_values |= [s.size > 0 for s in samples] if isinstance(samples, list) else True
    order = np.argsort(hashes)
    order = order[has_values[order]]
    return Digests(hashes[order], index[order])


def hash_samples(samples: Samples) -> Values:
    """A uint64 for each sample, equal for samples of the same shape and bits."""
    if isinstance(samples, list) or samples.dtype == object:
        return np.fromiter(map(_hash_sample, samples), np.uint64, len(samples))
    rows = np.ascontiguousarray(samples).reshape(len(samples), -1).view(np.uint8)
    if rows.shape[1] in (1, 2, 4, 8):  # These are their own hash, which spares a call for each.
        return rows.view(f"u{rows.shape[1]}")[:, 0].astype(np.uint64)
    return np.fromiter(map(xxh3_64_intdigest, rows), np.uint64, len(rows))


def _hash_sample(sample: "Values | str") -> int:
    if isinstance(sample, str):
        return xxh3_64_intdigest(sample.encode(errors="surrogatepass"))
    if sample.dtype == object:
        return xxh3_64_intdigest(ascii(sample.tolist()).encode())
    shape = xxh3_64_intdigest(repr(sample.shape).encode())
    return xxh3_64_intdigest(np.ravel(sample).view(np.uint8).data, shape)
