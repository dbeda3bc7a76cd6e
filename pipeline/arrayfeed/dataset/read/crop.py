"""`crop`: a seeded box of each sample, at the same relative place in all the cropped features."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from arrayfeed import aligned, seeded
from arrayfeed.dataset.read.options import whole_number
from arrayfeed.dataset.read.selection import choose
from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch, FeatureType, Samples, Values, format_shape

_EXAMPLE = 'as in crop={"image": [64, 64], "mask": [64, 64]}'
_ONE_BY_ONE_BYTES = 2**10
"""From this size on, a box is copied faster by a slice of its own than with all the others."""


@dataclass(frozen=True)
class Crop:
    sizes: Mapping[str, tuple[int, ...]]
    seed: int

    @classmethod
    def of(cls, given: Any, offered: Mapping[str, FeatureType], seed: int) -> Self:
        if not isinstance(given, Mapping):
            raise UsageError(f"`crop` gives each feature the lengths of its box, {_EXAMPLE}.")
        sizes = {}
        for name in choose("crop", given, offered):
            box, kind = given[name], offered[name]
            lengths = box if isinstance(box, Iterable) and not isinstance(box, str) else [box]
            sizes[name] = tuple(whole_number(f"crop[{name!r}]", n, 1) for n in lengths)
            if not 0 < len(sizes[name]) <= len(kind.shape):
                raise UsageError(
                    f"`crop` has {len(sizes[name])} lengths for {name!r}, which is {kind}. Give "
                    f"one for each of its first axes, {_EXAMPLE}."
                )
        crop = cls(sizes, seed)
        known = {n: offered[n].shape[: len(size)] for n, size in sizes.items()}
        crop._check({n: np.array([shape]) for n, shape in known.items() if None not in shape}, None)
        return crop

    def types(self, types: Mapping[str, FeatureType]) -> dict[str, FeatureType]:
        sizes = ((name, kind, self.sizes.get(name, ())) for name, kind in types.items())
        return {
            n: replace(kind, shape=(*size, *kind.shape[len(size) :])) for n, kind, size in sizes
        }

    def apply(
        self, batch: Batch, indexes: Values, epoch: int, types: Mapping[str, FeatureType]
    ) -> Batch:
        """`types` are those after the crop. A box depends on the seed, epoch and `_index` alone."""
        names = [name for name in self.sizes if name in batch]
        lengths = {name: _lengths(batch[name], len(self.sizes[name])) for name in names}
        self._check(lengths, indexes)
        corners = {name: np.empty_like(found) for name, found in lengths.items()}
        for axis in range(max((len(self.sizes[name]) for name in names), default=0)):
            along = {n: found[:, axis] for n, found in lengths.items() if axis < found.shape[1]}
            # The boxes are equal shares, so they tell the lengths of features that are not loaded.
            first, boxes = next(iter(along)), (box for box in self.sizes.values() if box[axis:])
            lengths_of_all = [along[first] * box[axis] // self.sizes[first][axis] for box in boxes]
            grid = np.gcd.reduce(lengths_of_all)  # The finest on which each has a whole place.
            room = grid - self.sizes[first][axis] * grid // along[first]
            chance = seeded.uniform(indexes, seeded.key(self.seed, "crop", epoch, axis))
            for name, length in along.items():
                corners[name][:, axis] = (chance * (room + 1)).astype(np.int64) * (length // grid)
        return batch | {n: _boxes(batch[n], corners[n], self.sizes[n], types[n]) for n in names}

    def _check(self, lengths: Mapping[str, Values], indexes: "Values | None") -> None:
        """`lengths` have a row for each sample, or without `indexes` one for all."""

        def shown(name: str, row: int) -> str:
            box, whole = format_shape(self.sizes[name]), format_shape(lengths[name][row].tolist())
            return f"{box} of {name!r}, which is {whole}" + (
                "" if indexes is None else f" at `_index` {indexes[row]}"
            )

        for name, found in lengths.items():
            for row in np.flatnonzero((found < self.sizes[name]).any(axis=1))[:1].tolist():
                raise UsageError(
                    f"`crop` asks for {shown(name, row)}. Take a smaller box, or give the feature "
                    "the step `pad_or_crop`."
                )
        for one, other in itertools.combinations(lengths, 2):
            axes = slice(min(len(self.sizes[one]), len(self.sizes[other])))
            ours = lengths[one][:, axes] * self.sizes[other][axes]
            theirs = lengths[other][:, axes] * self.sizes[one][axes]
            for row in np.flatnonzero((ours != theirs).any(axis=1))[:1].tolist():
                raise UsageError(
                    f"`crop` asks for {shown(one, row)}, and for {shown(other, row)}. To stay "
                    "aligned, the boxes must be the same share of each."
                )


def _lengths(samples: Samples, axes: int) -> Values:
    if isinstance(samples, list):
        return np.array([sample.shape[:axes] for sample in samples], np.int64).reshape(-1, axes)
    return np.tile(samples.shape[1 : 1 + axes], (len(samples), 1))


def _boxes(samples: Samples, corners: Values, size: tuple[int, ...], kind: FeatureType) -> Samples:
    if not isinstance(samples, list) and kind.nbytes < _ONE_BY_ONE_BYTES and not kind.varies:
        places = np.ix_(np.arange(len(samples)), *map(np.arange, size))
        shifts = corners.T.reshape(len(size), len(samples), *[1] * len(size))
        taken: Values = samples[places[0], *map(np.add, places[1:], shifts)]
        return taken
    ends = zip(samples, corners.tolist(), (corners + size).tolist(), strict=True)
    boxes = [sample[tuple(map(slice, start, stop))] for sample, start, stop in ends]
    if kind.varies:
        return [box.copy() for box in boxes]
    stack = aligned.empty((len(boxes), *(n or 0 for n in kind.shape)), kind.numpy_dtype)
    return np.stack(boxes, out=stack) if boxes else stack
