"""The division: the config's split, with what it leaves open settled."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.split import BY_FILE, BY_RECORDING, Split
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.schema import Values
from arrayfeed.splits.ledger import Placed
from arrayfeed.splits.shares import balance


@dataclass(frozen=True)
class Division:
    split: Split
    feature: str | None = None
    """The one that names the groups."""
    overlap: bool = False
    """Windows share values, and there are splits for them to land in."""
    choice: dict[str, str] = field(default_factory=dict)
    """The keys in which `split` is not the config's, since that could leak."""

    def choosing(self, choice: dict[str, str]) -> Self:
        return replace(self, split=self.split.model_copy(update=choice), choice=choice)

    @property
    def unit(self) -> str | None:
        """`file` or `recording`, if each of those is a group or is divided by itself."""
        return None if self.feature else self.split.group_by or self.split.within

    @property
    def drops_straddlers(self) -> bool:
        return self.overlap and not (self.split.group_by or self.split.allow_overlap)

    def __str__(self) -> str:
        """The method in words, for the manifest and the summary."""
        split = self.split
        if len(split.all_names) == 1 and not split.counts:
            return "one split"
        method = split.method or "exact"
        words: list[str] = ["given" if split.names else "named groups" if split.groups else method]
        if split.carve:
            words.append(f"{' and '.join(split.carve.parts)} carved from {split.carve.from_}")
        if split.within:
            words.append(f"within each {split.within}")
        if split.group_by:
            words.append(f"by {split.group_by}")
        if split.stratify_by:
            words.append(f"stratified by {' and '.join(split.label_features)}")
        if self.drops_straddlers:
            words.append("in input order, with windows that straddle two splits dropped")
        return ", ".join(words) + " (chosen because the windows overlap)" * bool(self.choice)


def divide(
    config: Config,
    catalog: Catalog,
    *,
    overlap: bool,
    earlier: Placed | None = None,
    sizes: "Values | None" = None,
) -> Division:
    """With a choice that cannot leak, where overlapping windows need one.

    An append repeats the choice of the `earlier` samples. `sizes` are the samples of each file or
    recording, if only some of those are divided.
    """
    split = config.split
    stated = Division(split, config.group_feature, overlap and len(split.shares) > 1)
    if earlier and earlier.choice:
        return stated.choosing(earlier.choice)
    if not stated.overlap or split.allow_overlap:
        return stated
    if leak := config.leak():
        raise UsageError(f"{leak[0].upper()}{leak[1:]}.")
    if split.group_by or split.method == "ordered":
        return stated
    unit = _unit(config, catalog)
    if sizes is None:
        sizes = unit_sizes(config, catalog, split.carve.from_ if split.carve else None)
    if earlier or (not split.counts and _suffice(sizes, list(split.shares.values()))):
        return stated.choosing({"group_by": unit})
    if split.stratify_by:
        raise UsageError(
            f"This split would leak: the windows overlap, so `stratify_by` can only choose among "
            f"whole {unit}s, and these {len(sizes):,} cannot come near the "
            f"{'counts' if split.counts else 'fractions'}. Drop `stratify_by`, ask for "
            "`group_by: file` or `recording` all the same, or accept the leak with "
            "`allow_overlap: true`."
        )
    return stated.choosing({"method": "ordered"})


def _unit(config: Config, catalog: Catalog) -> str:
    """Plain windows along one axis go by file, since a seed must keep giving the same splits."""
    plain = config.window and config.window.is_plain and not config.reader
    for column in catalog.columns:
        if column.each or (isinstance(column.axes, tuple) and column.axes[1:]):
            return BY_RECORDING
    return BY_FILE if plain else BY_RECORDING


def unit_sizes(config: Config, catalog: Catalog, given: str | None) -> Values:
    """The samples of each file or recording that has some, and is to be divided."""
    divided = np.array([file_set.split == given for file_set in catalog.file_sets])
    sizes = catalog.counts[divided]
    if _unit(config, catalog) == BY_RECORDING:
        rows = catalog.recordings.rows[:-1][np.repeat(divided, np.diff(catalog.first_rows))]
        sizes = np.repeat(rows[:, 1], rows[:, 0])
    filled: Values = sizes[sizes > 0]
    return filled


def _suffice(sizes: Values, shares: list[float]) -> bool:
    """Whether the least share is a group or more, and each split is within half of its share."""
    if len(sizes) < max(len(shares), round(1 / min(shares))):
        return False
    if sizes.max() < min(shares) * sizes.sum() / 100:
        return True
    reached = np.bincount(balance(sizes[:, np.newaxis], shares), sizes) / sizes.sum()
    return bool(np.all(abs(reached / shares - 1) <= 0.5))
