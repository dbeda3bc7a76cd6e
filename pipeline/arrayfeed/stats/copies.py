"""Copies of training samples in other splits and folds: a warning for a few, and else a refusal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from arrayfeed.config.split import TRAIN
from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.stats import chance
from arrayfeed.stats.digests import ALL_ARRAYS, Digests, compared_features
from arrayfeed.stats.statistics import Statistics
from arrayfeed.text import counted, some_of

TOLERATED_SHARE = 0.01
_FEW_VALUES, _SHOWN = 16, 8


@dataclass(frozen=True, kw_only=True)
class Copies:
    split: str | None
    """None for those that are in several folds."""
    features: Sequence[str]
    """In which they are identical. The first tells samples apart best."""
    count: int
    share: float
    """Of the samples that were searched."""
    coverage: float
    """The share that was searched."""
    example: int
    original: int | None = None

    def in_words(self, baseline: str = repr(TRAIN)) -> str:
        names = some_of(list(map(repr, self.features)), _SHOWN)
        where = f"in {'features' if self.features[1:] else 'feature'} {names}"
        if self.coverage < 1:
            where += f", in the {100 * self.coverage:.2g}% that were searched"
        samples = counted(self.count, "sample")
        if self.split is None:
            return (
                f"The folds have {samples} identical to samples of another fold {where}, such as "
                f"`_index` {self.example}."
            )
        return (
            f"Split {self.split!r} has {samples} identical to samples of {baseline} {where}: "
            f"`_index` {self.example} is a duplicate of {self.original}."
        )


def find_copies(
    training: Statistics, statistics: Statistics, split: str, manifest: Manifest
) -> Copies | None:
    """In one split of `statistics`, by the comparison that finds the most."""
    found, held = [], statistics.digests.get(split, {})
    for key, names in _comparisons(training, manifest):
        train, digests = training.digests[TRAIN][key], held.get(key, Digests())
        originals, copies = train.shared_with(digests)
        coverage, size = min(train.coverage, digests.coverage), manifest.splits[split].count
        count = int(digests.counts[copies].sum())
        if count and not _are_chance(training, manifest, names, count / coverage / size):
            first = digests.indexes[copies].argmin()
            found.append(
                Copies(
                    split=split,
                    features=names,
                    count=count,
                    share=count / coverage / size,
                    coverage=coverage,
                    example=int(digests.indexes[copies[first]]),
                    original=int(train.indexes[originals[first]]),
                )
            )
    return max(found, key=lambda copies: copies.share, default=None)


def copies_across_folds(statistics: Statistics, manifest: Manifest) -> Copies | None:
    found = []
    for key, names in _comparisons(statistics, manifest) if manifest.folds else ():
        train = statistics.digests[TRAIN][key]
        count = int(train.counts[train.in_several_folds].sum())
        share = count / train.coverage / manifest.counts[TRAIN]
        if count and not _are_chance(statistics, manifest, names, share):
            example = int(train.indexes[train.in_several_folds].min())
            found.append(
                Copies(
                    split=None,
                    features=names,
                    count=count,
                    share=share,
                    coverage=train.coverage,
                    example=example,
                )
            )
    return max(found, key=lambda copies: copies.share, default=None)


def _comparisons(training: Statistics, manifest: Manifest) -> Iterator[tuple[str, list[str]]]:
    """All arrays together, and each that is no label by itself, with the key of their digests."""
    compared = compared_features(manifest.raw)
    largest = max(manifest.raw[name].size for name in compared)
    largest_arrays = [name for name in compared if manifest.raw[name].size == largest]
    for key in training.digests.get(TRAIN, {}):
        names = compared if key == ALL_ARRAYS else [key]
        if not set(names) <= set(compared) or all(_is_shared(manifest, name) for name in names):
            continue
        # Masks and series of classes repeat by their nature, unless they are the data itself.
        if key == ALL_ARRAYS or names == largest_arrays or _has_many_values(training, key):
            yield key, sorted(names, key=lambda name: _match_chance(training, manifest, name))


def _has_many_values(training: Statistics, name: str) -> bool:
    return len(np.unique(training.overall(name, "raw").draw.values)) > _FEW_VALUES


def _is_shared(manifest: Manifest, name: str) -> bool:
    config = manifest.feature_config(name)
    return "from" in config or config.get("each") == "recording"


def _match_chance(training: Statistics, manifest: Manifest, name: str) -> float:
    return chance.match_chance(manifest.raw[name], training.overall(name, "raw"))


def _are_chance(training: Statistics, manifest: Manifest, names: list[str], share: float) -> bool:
    """Whether samples hold so little, as labels do, that unrelated ones would give this share."""
    samples = training.in_split(TRAIN, names[0], "raw").samples
    expected = samples * np.prod([_match_chance(training, manifest, name) for name in names])
    return bool(expected > chance.RARE * share)
