"""How many bytes samples take before, within and after their steps. Tasks are sized by these."""

from collections.abc import Iterable, Mapping

import numpy as np

from arrayfeed.samples.table import Table
from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms import Recipe

_RECORD_BYTES = 80
"""A record's framing, its `_index` and `_split`, and its entry in the record index."""


def working_bytes(table: Table, transformed: Mapping[str, FeatureType], recipe: Recipe) -> Values:
    """By span, what a sample counts as in a task: the larger of read and transformed."""
    read = table.sample_bytes(table.raw) + _RECORD_BYTES
    larger: Values = np.maximum(read, record_bytes(table, transformed, recipe))
    return larger


def record_bytes(table: Table, types: Mapping[str, FeatureType], recipe: Recipe | None) -> Values:
    """By span, the size of a record of these types, which the `recipe` makes of a raw sample."""
    total = np.full(len(table.spans), float(_RECORD_BYTES))
    for name, type_ in types.items():
        if type_.varies and (raw := table.raw.get(name)):  # It is in proportion to what is read.
            stretch = recipe.stretch(name) if recipe else 1
            total += table.sample_bytes([name]) * nbytes(type_) / max(1, nbytes(raw)) * stretch
        else:
            total += nbytes(type_)
    return total


def nbytes(type_: FeatureType) -> int:
    return abs(type_.nbytes)  # A dimension that is yet to be fitted is -1.


def peak_growth(recipe: Recipe, table: Table, features: Iterable[str]) -> float:
    """How many times as many values as were read the steps hold at most, as a spectrogram does."""
    values = {name: max(1, table.typical_values(name)) for name in features}
    most = sum(count * recipe.peak_growth(name, count) for name, count in values.items())
    return most / sum(values.values()) if values else 1
