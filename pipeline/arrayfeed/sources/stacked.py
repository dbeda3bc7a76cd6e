"""A list of paths: arrays of one shape and type, joined on a new last axis."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.coverage import Coverage


class StackedSelection(Selection):
    def __init__(self, file: str, paths: Sequence[str], parts: Sequence[Selection]) -> None:
        self._file, self._parts = file, parts
        first = parts[0]
        for path, part in zip(paths, parts, strict=True):
            if (len(part), part.many) != (len(first), first.many):
                raise InputError(
                    f"{file}: {paths[0]} and {path} are not equally many arrays ({len(first):,} "
                    f"and {len(part):,}), so they cannot be stacked. Make them two features."
                )
        self.many, self.listed, self.needs_axis = first.many, first.listed, first.needs_axis
        self.divisible = all(part.divisible for part in parts)
        self.memo = tuple(part.memo for part in parts)

    def __len__(self) -> int:
        return len(self._parts[0])

    def __getitem__(self, position: int) -> Array:
        arrays = [part[position] for part in self._parts]
        types = [FeatureType(array.dtype, array.shape) for array in arrays]
        identities = [part.identity(position) for part in self._parts]
        for array, type_, identity in zip(arrays, types, identities, strict=True):
            if identity and identities[0] and identity != identities[0]:
                problem = "do not line up. `*` must match the same names in each path"
            elif type_ != types[0]:
                problem = (
                    f"are {types[0]} and {type_}. A list of paths stacks arrays of one shape and "
                    "type; make them two features"
                )
            else:
                continue
            raise InputError(f"{self._file}: {arrays[0].label} and {array.label} {problem}.")
        return _StackedArray(arrays)

    def identity(self, position: int) -> str | None:
        return self._parts[0].identity(position)


class _StackedArray(Array):
    added_axes = 1

    def __init__(self, parts: Sequence[Array]) -> None:
        self._parts = parts
        self.dtype, self.shape = parts[0].dtype, (*parts[0].shape, len(parts))
        self.label = f"[{', '.join(part.label for part in parts)}]"
        self.untyped = all(part.untyped for part in parts)
        self.packings = tuple(packing for part in parts for packing in part.packings)
        self.descriptions = tuple(describe for part in parts for describe in part.descriptions)
        self.is_decoded = any(part.is_decoded for part in parts)

    def read(self) -> Values:
        return np.stack([part.read() for part in self._parts], axis=-1)

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        streams = [part.slabs(axis, start, stop) for part in self._parts]
        held: list[Values] = [np.empty(0)] * len(streams)
        while start < stop:
            held = [
                kept if len(kept) else next(new) for kept, new in zip(held, streams, strict=True)
            ]
            count = min(map(len, held))
            yield np.stack([kept[:count] for kept in held], axis=-1)
            held, start = [kept[count:] for kept in held], start + count
        for stream in streams:  # A format checks its checksum when the stream runs out.
            next(stream, None)

    def warnings(self, axis: int | None) -> Iterable[str]:
        for part in self._parts:
            yield from part.warnings(axis)
            yield from map(str, part.coverages())

    def coverages(self) -> tuple[Coverage, ...]:
        """A part that is whole has a value for every sample."""
        found = [part.coverages() for part in self._parts]
        return tuple(coverage for array in found for coverage in array) if all(found) else ()

    def grain(self, axis: int) -> int:
        return max(part.grain(axis) for part in self._parts)
