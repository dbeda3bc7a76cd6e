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
ALL_ARRAYS = ""
"""The key for the digests of a sample's arrays together. Each array alone goes by its name."""
_NO_FOLD, _SEVERAL_FOLDS = -1, -2
_PROBES = 8


@dataclass(frozen=True, slots=True, eq=False)
class Digests:
    """A split's smallest distinct hashes, ascending, and what is known of the samples with each.

    Identical samples have one hash, so two splits either both keep it or can be cut to agree.
    """

    hashes: Values = field(default_factory=lambda: np.empty(0, np.uint64))
    indexes: Values = field(default_factory=lambda: np.empty(0, np.int64))
    """Of the first sample."""
    counts: Values = field(default_factory=lambda: np.empty(0, np.uint32))
    folds: Values = field(default_factory=lambda: np.empty(0, np.int16))
    """The one fold that has them, or a negative number for none or several."""
    is_full: bool = False
    """Larger hashes were dropped."""

    @classmethod
    def union(cls, key: str, parts: Iterable["Digests"]) -> "Digests":
        parts = [part for part in parts if len(part.hashes)]
        if not parts:
            return cls()
        hashes = np.concatenate([part.hashes for part in parts])
        order = np.argsort(hashes, kind="stable")  # A merge sort, which is quick on sorted runs.
        hashes = hashes[order]
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        kept = min(len(starts), most_digests(key))
        order, starts = order[: np.append(starts, len(order))[kept]], starts[:kept]
        indexes, counts, folds = (
            np.concatenate([getattr(part, name) for part in parts])[order]
            for name in ("indexes", "counts", "folds")
        )
        highest = np.maximum.reduceat(folds, starts)
        lowest = np.minimum.reduceat(np.where(folds == _NO_FOLD, 2**15 - 1, folds), starts)
        is_mixed = (lowest == _SEVERAL_FOLDS) | (lowest < highest)
        return cls(
            hashes[starts],
            np.minimum.reduceat(indexes, starts),
            np.add.reduceat(counts, starts, dtype=np.uint32),
            np.where(is_mixed, _SEVERAL_FOLDS, highest),
            kept == most_digests(key),
        )

    @property
    def coverage(self) -> float:
        """The share of the split's samples that is known."""
        return int(self.hashes[-1]) / _LARGEST if self.is_full else 1.0

    @property
    def in_several_folds(self) -> Values:
        return np.asarray(self.folds == _SEVERAL_FOLDS)

    def shared_with(self, other: "Digests") -> tuple[Values, Values]:
        """The places, here and there, of the hashes that both have."""
        places = np.searchsorted(self.hashes, other.hashes)
        found = places < len(self.hashes)
        found[found] = self.hashes[places[found]] == other.hashes[found]
        return places[found], np.flatnonzero(found)


def most_digests(key: str) -> int:
    """There may be many arrays, so each alone gets fewer."""
    return MAX_DIGESTS if key == ALL_ARRAYS else MAX_DIGESTS // 8


def compared_features(raw: Mapping[str, FeatureType]) -> list[str]:
    """The arrays if there are any, since a copy under another label or id is still a copy."""
    return [name for name, feature in raw.items() if not feature.is_scalar] or list(raw)


def digest_batch(
    batch: Batch, raw: Mapping[str, FeatureType], index: Values, folds: "Values | None"
) -> dict[str, Digests]:
    """Blank arrays are left out: they are alike without being copies."""

    def digests(hashes: Values, is_filled: Values) -> Digests:
        rows = np.argsort(hashes)
        rows = rows[is_filled[rows]]
        tags = np.full(len(rows), _NO_FOLD) if folds is None else folds[rows]
        return Digests(hashes[rows], index[rows], np.ones(len(rows), np.uint32), tags.astype("i2"))

    names, found = compared_features(raw), {}
    together, any_filled = np.zeros(len(index), np.uint64), np.zeros(len(index), bool)
    for name in names:
        hashes, is_array = hash_samples(batch[name]), not raw[name].is_scalar
        is_filled = _are_filled(batch[name]) if is_array else np.ones(len(index), bool)
        together, any_filled = rehash(together ^ hashes), any_filled | is_filled
        if is_array and names[1:]:
            found[name] = digests(rehash(hashes), is_filled)
    return {ALL_ARRAYS: digests(together, any_filled), **found}


def _are_filled(samples: Samples) -> Values:
    """Whether each has two different values. NaN counts as one value."""
    if isinstance(samples, list):
        return np.array([_are_filled(sample[np.newaxis])[0] for sample in samples], bool)
    rows = samples.reshape(len(samples), -1)
    # A few values nearly always settle it. The odd step keeps them off an image's border.
    found = _differ(rows[:, :: rows.shape[1] // _PROBES | 1])
    found[~found] = _differ(rows[~found])
    return found


def _differ(rows: Values) -> Values:
    is_known = rows == rows
    return np.asarray(((rows != rows[:, :1]) & (is_known | is_known[:, :1])).any(axis=1))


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
