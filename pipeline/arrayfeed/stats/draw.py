"""A uniform random draw of a feature's values, from which histograms and quantiles are made."""

from dataclasses import dataclass, field

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.stats.values import real

DRAW_SIZE = 4096


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """Every value has a random key in [0, 1), and those with the smallest keys are kept."""

    keys: Values = field(default_factory=lambda: np.empty(0))
    values: Values = field(default_factory=lambda: np.empty(0, np.float32))

    def merge(self, other: "Draw") -> "Draw":
        keys = np.concatenate([self.keys, other.keys])
        kept = np.argsort(keys, kind="stable")[:DRAW_SIZE]
        return Draw(keys[kept], np.concatenate([self.values, other.values])[kept])

    def extend(self, values: Values, random: np.random.Generator) -> "Draw":
        """Add a flat array, making only the keys that are small enough to be kept."""
        # The first bound lets through 14 standard deviations more than DRAW_SIZE keys.
        bound = min(1.0, 1.25 * DRAW_SIZE / max(values.size, 1))
        if len(self.keys) == DRAW_SIZE:
            bound = min(bound, self.keys[-1])
        count = random.binomial(values.size, bound)
        places = random.choice(values.size, count, replace=False)
        keys = np.sort(random.uniform(0, bound, count))
        with np.errstate(all="ignore"):
            return self.merge(Draw(keys, real(values[places])))

    def finite(self) -> Values:
        """The finite values, in ascending order."""
        return np.sort(self.values[np.isfinite(self.values)].astype(np.float64))
