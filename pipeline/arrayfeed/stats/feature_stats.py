"""What is known of one feature, raw or transformed, in one split."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from arrayfeed.schema import FeatureType, Samples, Values
from arrayfeed.stats.classes import ClassCounts, count_classes, merge_classes
from arrayfeed.stats.digests import hash_samples
from arrayfeed.stats.distribution import Draw
from arrayfeed.stats.values import ValueStats, measure


@dataclass(frozen=True, slots=True, eq=False)
class FeatureStats:
    """For text, `moments` and `draw` are about the lengths."""

    samples: int = 0
    moments: ValueStats = field(default_factory=ValueStats)
    draw: Draw = field(default_factory=Draw)
    min_shape: tuple[int, ...] = ()
    max_shape: tuple[int, ...] = ()
    classes: ClassCounts | None = None
    """None if the samples cannot be labels."""
    common_hash: int | None = None
    """The hash that every sample has, if they are all alike."""

    def merge(self, other: "FeatureStats") -> "FeatureStats":
        if not (self.samples and other.samples):
            return self if self.samples else other
        return self._joined(other, self.draw.merge(other.draw))

    def extend(
        self,
        samples: Samples,
        feature: FeatureType,
        random: np.random.Generator | None,
        scratch: Values,
    ) -> "FeatureStats":
        """Add a batch, without the checks that earlier batches have already failed.

        Without `random`, no values are drawn.
        """
        values = _flatten(samples, feature)
        moments = measure(values, scratch)
        shapes = [s.shape for s in samples] if isinstance(samples, list) else [samples.shape[1:]]
        may_be_label = not self.samples or self.classes is not None
        may_be_constant = not self.samples or self.common_hash is not None
        batch = FeatureStats(
            samples=len(samples),
            moments=moments,
            draw=self.draw.extend(values, random) if random else self.draw,
            min_shape=tuple(map(min, zip(*shapes, strict=True))),
            max_shape=tuple(map(max, zip(*shapes, strict=True))),
            classes=count_classes(samples, feature, moments) if may_be_label else None,
            common_hash=_common_hash(samples) if may_be_constant else None,
        )
        return self._joined(batch, batch.draw) if self.samples else batch

    def as_windows(self, windows: int, feature: FeatureType) -> "FeatureStats":
        """Figures that were taken of single places, as those of the windows that hold them."""

        def whole(found: tuple[int, ...]) -> tuple[int, ...]:
            pairs = zip(feature.shape, found or [0] * len(feature.shape), strict=True)
            return tuple(seen if length is None else length for length, seen in pairs)

        low, high = whole(self.min_shape), whole(self.max_shape)
        return replace(self, samples=windows, min_shape=low, max_shape=high, classes=None)

    @property
    def values_per_sample(self) -> float:
        """Where windows share values, `moments` may count each only once."""
        least = math.prod(self.min_shape) if self.samples else 0
        return max(least, self.moments.size / max(self.samples, 1))

    def _joined(self, other: "FeatureStats", draw: Draw) -> "FeatureStats":
        return FeatureStats(
            samples=self.samples + other.samples,
            moments=self.moments.merge(other.moments),
            draw=draw,
            min_shape=tuple(map(min, self.min_shape, other.min_shape)),
            max_shape=tuple(map(max, self.max_shape, other.max_shape)),
            classes=merge_classes(self.classes, other.classes),
            common_hash=self.common_hash if self.common_hash == other.common_hash else None,
        )


def _flatten(samples: Samples, feature: FeatureType) -> Values:
    if isinstance(samples, list):
        samples = samples[0] if len(samples) == 1 else np.concatenate(samples, axis=None)
    values = samples.reshape(-1)
    return np.fromiter(map(len, values), np.int64, values.size) if feature.is_text else values


def _common_hash(samples: Samples) -> int | None:
    for part in (samples[:2], samples):  # Two samples nearly always settle it.
        hashes = hash_samples(part)
        if (hashes != hashes[0]).any():
            return None
    return int(hashes[0])
