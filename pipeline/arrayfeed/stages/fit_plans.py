"""What the fit reads: the training samples, or each place of the training windows once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from arrayfeed.config.split import TRAIN
from arrayfeed.samples.partition import Partition
from arrayfeed.samples.placewise import MOST_WINDOWS, OnePlace, new_bytes, places_of, read_singly
from arrayfeed.samples.sizes import peak_growth
from arrayfeed.samples.store import take_batch
from arrayfeed.samples.table import BATCH_BYTES, Table
from arrayfeed.samples.windows import StandIn
from arrayfeed.schema import Batch, Values
from arrayfeed.splits.assignment import Assignment
from arrayfeed.splits.keys import DROPPED
from arrayfeed.stages.tasks import Plan, count
from arrayfeed_transforms import FeatureRecipe, Recipe
from arrayfeed_transforms.recipe import StepId
from arrayfeed_transforms.steps.missing import FillMissing
from arrayfeed_transforms.steps.scaling import RobustScale, Scaler

_SAMPLE_OVERHEAD_BYTES = 64
"""For a sample's position and split, which outweigh the values of a scalar feature."""
_MAX_RECEIPTS = 100
"""A fit cannot be resumed half-way, so its tasks leave receipts only to show progress."""
_PLACES_TASK_BYTES = 16 * 2**20


@dataclass(frozen=True, kw_only=True)
class FitPlan(Plan):
    """Each task is one batch of training samples."""

    stage, title = "fit", "Fitting"

    recipe: Recipe
    assignment: Assignment
    folds: Assignment | None
    partition: Partition
    known: Sequence[StepId] = ()
    """The steps that have been fitted on places."""

    @classmethod
    def of(
        cls, recipe: Recipe, assignment: Assignment, folds: Assignment | None, known: list[StepId]
    ) -> "FitPlan":
        sizes = _sample_bytes(recipe, assignment.table, recipe.left_to_read(known))
        return FitPlan(
            recipe=recipe,
            assignment=assignment,
            folds=folds if recipe.is_fitted else None,
            partition=Partition.of(assignment.table, sizes, BATCH_BYTES),
            known=known,
        )

    @property
    def tasks(self) -> int:
        return self.partition.tasks

    @property
    def samples(self) -> int:
        counts, names = self.assignment.rule.counts, self.assignment.names
        return int(counts[:, names.index(TRAIN)].sum())

    @property
    def tasks_per_receipt(self) -> int:
        return max(1, math.ceil(self.tasks / _MAX_RECEIPTS))

    @property
    def receipts(self) -> int:
        return math.ceil(self.tasks / self.tasks_per_receipt)

    @property
    def subsets(self) -> list[int | None]:
        """None for all of `train`, and the folds."""
        return [None, *range(len(self.folds.names) if self.folds else 0)]

    @property
    def analyzed_first(self) -> list[int | None]:
        """The subsets that are analyzed before tf.Transform's job."""
        left = (step_id for step_id in self.recipe.fitted_steps if step_id not in self.known)
        is_robust = any(isinstance(self.recipe.link(one).step, RobustScale) for one in left)
        return self.subsets if is_robust else self.subsets[1:]

    @property
    def merges_folds(self) -> bool:
        """Whether the first pass can find each fold's `train` as the sum of the others' `val`."""
        return not self.known

    def _in_training(self, fold: int | None, positions: Values) -> Values:
        if self.folds and fold is not None:
            return ~np.isin(self.folds.splits_of(positions), [fold, DROPPED])
        in_train: Values = self.assignment.splits_of(positions) == self.assignment.names.index(
            TRAIN
        )
        return in_train

    def read(self, task: int, fold: int | None) -> Batch:
        """The task's samples of `train`, or of one fold's `train`."""
        positions = self.partition.positions(task)
        in_training = self._in_training(fold, positions)
        count(samples=int(in_training.sum()))
        return self._read(positions[in_training])

    def _read(self, positions: Values) -> Batch:
        names = self.recipe.left_to_read(self.known)
        stand_ins = {name: found for name in names if (found := _stand_in(self.recipe, name))}
        return self.assignment.table.read(positions, names, stand_ins)

    def read_subsets(self, task: int, in_train: bool) -> Iterator[tuple[int | None, Batch]]:
        """The task's samples of `train`, and of each fold's `val` or its `train`."""
        positions = self.partition.positions(task)
        positions = positions[self._in_training(None, positions)]
        batch = self._read(positions)
        folds = self.folds.splits_of(positions) if self.folds else np.zeros(len(positions))
        for subset in self.analyzed_first:
            is_inside = (folds != DROPPED) & ((folds == subset) != in_train)
            if len(rows := np.flatnonzero(is_inside | (subset is None))):
                yield subset, take_batch(batch, rows)


@dataclass(frozen=True, kw_only=True)
class PlacesPlan(FitPlan):
    """Overlapping windows hold a recording's middle more often than its ends, and padded ones hold
    values that it lacks. So the first steps of their features are fitted on the places themselves.

    Its recipe has those steps alone, for samples of one place.
    """

    stage = "places"

    features: Mapping[str, OnePlace]

    @classmethod
    def if_needed(
        cls, recipe: Recipe, assignment: Assignment, folds: Assignment | None
    ) -> Self | None:
        table = assignment.table
        window = table.recordings.window
        if not (window and (window.overlaps or window.at or window.pad)):
            return None
        features, recipes = {}, {}
        for name, feature in recipe.features.items():
            one = OnePlace.of(table, name)
            if one and (steps := _placewise_steps(recipe, name, one, window.pad)):
                raw, features[name] = replace(feature.raw, shape=one.shape), one
                recipes[name] = FeatureRecipe(raw, feature.steps[:steps])
        if not features:
            return None
        # Each task looks back on the windows within reach, so it should have as many of its own.
        fewest = min(table.recordings.reach, MOST_WINDOWS)
        least, most = _PLACES_TASK_BYTES / MOST_WINDOWS, _PLACES_TASK_BYTES / fewest
        weights = np.clip(new_bytes(table), least, most)
        return cls(
            recipe=Recipe(recipes),
            assignment=assignment,
            folds=folds,
            partition=Partition.of(table, weights, _PLACES_TASK_BYTES),
            features=features,
        )

    @property
    def analyzed_first(self) -> list[int | None]:
        return self.subsets

    @property
    def merges_folds(self) -> bool:
        """Under `allow_overlap`, a place may be in several."""
        return False

    def read_subsets(self, task: int, in_train: bool) -> Iterator[tuple[int | None, Batch]]:
        table, positions = self.assignment.table, self.partition.positions(task)
        count(samples=int(self._in_training(None, positions).sum()))
        for subset in self.subsets if len(positions) else ():
            ranges = places_of(table, positions, partial(self._in_training, subset))
            yield from ((subset, batch) for batch in read_singly(table, ranges, self.features))


def _placewise_steps(recipe: Recipe, name: str, one: OnePlace, pad: str | None) -> int:
    """How many of a feature's steps it takes to reach the last that is fitted on places."""
    steps = 0
    for link in recipe.placewise(name, one.window_axes):
        is_fitted = link.id in recipe.fitted_steps
        # Other padding repeats values, which matters only to a scaler that is to count them.
        counts_padding = pad == "zero" or (pad and isinstance(link.step, Scaler))
        if link.like or (is_fitted and counts_padding and not link.skips_padding):
            break
        steps = link.id[1] + 1 if is_fitted else steps
    return steps


def _stand_in(recipe: Recipe, name: str) -> StandIn | None:
    """A fit skips NaN. But integers have none, and some steps would spread or fill it."""
    feature = recipe.features[name]
    skipping = [link.id[1] for link in recipe.chain(name) if link.skips_padding]
    if not skipping or any(step.units == "none" for step in feature.steps):
        return None
    stays = all(
        (step.is_pointwise or step.only_moves) and not isinstance(step, FillMissing)
        for step in feature.steps[: skipping[-1]]
    )
    return "nan" if stays and "float" in feature.raw.dtype and not recipe.function else "mirror"


def _sample_bytes(recipe: Recipe, table: Table, names: Sequence[str]) -> Values:
    """A step such as `one_hot` can make far more values, of 4 bytes each, than are read."""
    # A length that is yet to be fitted is -1.
    sizes = [abs(link.result.size) for name in names for link in recipe.chain(name)]
    read = table.sample_bytes(names) + _SAMPLE_OVERHEAD_BYTES
    grown = (read * peak_growth(recipe, table, names)).astype(np.int64)
    larger: Values = np.maximum(grown, 4 * max(sizes, default=0))
    return larger
