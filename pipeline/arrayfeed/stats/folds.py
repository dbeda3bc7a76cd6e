"""The statistics of one fold, from those of each fold's `val`."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from arrayfeed.config.split import TRAIN, VAL
from arrayfeed.dataset.format.manifest import Manifest, SplitEntry
from arrayfeed.stats.distribution import Draw
from arrayfeed.stats.document import Fitted, statistics_files
from arrayfeed.stats.feature_stats import FeatureStats
from arrayfeed.stats.statistics import Statistics, fold_part


def fold_statistics_files(
    statistics: Statistics, manifest: Manifest, fold: int, fitted: Fitted, alike: Collection[str]
) -> dict[str, bytes]:
    """They have the exact figures alone, and of the transformed features those that are `alike`."""
    parts = {
        TRAIN: [fold_part(other) for other in range(len(manifest.folds)) if other != fold],
        VAL: [fold_part(fold)],
        **{name: [name] for name in manifest.splits if name != TRAIN},
    }
    measured = {key[1:] for key in statistics.features if key[2] == "raw" or key[1] in alike}
    features = {}
    for split, names in parts.items():
        for name, form in measured:
            merged = (statistics.in_split(part, name, form) for part in names)
            features[split, name, form] = replace(reduce(FeatureStats.merge, merged), draw=Draw())
    described = {
        "splits": dict.fromkeys(parts, SplitEntry(count=0, shards=())),
        "transformed": {n: kind for n, kind in manifest.transformed.items() if n in alike},
    }
    return statistics_files(
        Statistics(features, {part: {} for part in parts}),
        manifest.model_copy(update=described),
        fitted,
    )
