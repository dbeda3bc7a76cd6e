"""A list of paths: arrays of one shape and type, joined on a new last axis."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.schema import TEXT, FeatureType, Values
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
        identities = [part.identity(position) for part in self._parts]
        for array, identity in zip(arrays, identities, strict=True):
            if identity and identities[0] and identity != identities[0]:
                raise InputError(
                    f"{self._file}: {arrays[0].label} and {array.label} do not line up. `*` must "
                    "match the same names in each path."
                )
        return StackedArray(self._file, arrays)

    def identity(self, position: int) -> str | None:
        return self._parts[0].identity(position)


class StackedArray(Array):
    """The columns of a table may differ in type, and a part may be a range of them."""

    added_axes = 1

    def __init__(self, file: str, parts: Sequence[Array]) -> None:
        self._parts, self._file, first = parts, file, parts[0]
        self.is_inferred = all(part.is_inferred for part in parts)
        for part in parts:
            are_numbers = self.is_inferred and TEXT not in (first.dtype, part.dtype)
            if _own_shape(part) != _own_shape(first) or not (
                are_numbers or part.dtype == first.dtype
            ):
                one, other = (FeatureType(array.dtype, array.shape) for array in (first, part))
                raise InputError(
                    f"{file}: {first.label} and {part.label} are {one} and {other}. A list of "
                    "paths stacks arrays of one shape and type; make them two features."
                )
        dtypes = {part.dtype for part in parts}
        self.dtype = first.dtype if len(dtypes) == 1 else np.result_type(*dtypes).name
        width = sum(part.shape[-1] if part.added_axes else 1 for part in parts)
        self.shape = (*_own_shape(first), width)
        self.records = first.records if len({part.records for part in parts}) == 1 else None
        self.label = f"[{', '.join(part.label for part in parts)}]"
        self.untyped = all(part.untyped for part in parts)
        self.packings = tuple(packing for part in parts for packing in part.packings)
        self.descriptions = tuple(describe for part in parts for describe in part.descriptions)
        self.is_decoded = any(part.is_decoded for part in parts)

    def read(self) -> Values:
        return self._joined([part.read() for part in self._parts])

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        streams = [part.slabs(axis, start, stop) for part in self._parts]
        held: list[Values] = [np.empty(0)] * len(streams)
        while start < stop:
            held = [
                kept if len(kept) else next(new) for kept, new in zip(held, streams, strict=True)
            ]
            count = min(map(len, held))
            yield self._joined([kept[:count] for kept in held])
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

    def _joined(self, pieces: list[Values]) -> Values:
        pairs = list(zip(self._parts, pieces, strict=True))
        for part, piece in pairs:
            if part.dtype != self.dtype and "int64" in part.dtype and (abs(piece) > 2**53).any():
                raise InputError(
                    f"{self._file}: {part.label} has integers beyond 2**53, which lose digits in "
                    "a list with floats. Make it a feature of its own."
                )
        columns = [piece if part.added_axes else piece[..., np.newaxis] for part, piece in pairs]
        return np.concatenate(columns, axis=-1)


def _own_shape(array: Array) -> tuple[int, ...]:
    return array.shape[: len(array.shape) - array.added_axes]
