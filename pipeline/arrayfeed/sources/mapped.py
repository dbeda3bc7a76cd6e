"""Arrays whose values are computed, one by one, from those that are stored."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from arrayfeed.errors import InputError
from arrayfeed.schema import TEXT, Values
from arrayfeed.sources.base import Array
from arrayfeed.sources.coverage import Coverage
from arrayfeed.sources.faults import ArrayOrigin, Damage


class MappedArray(Array):
    def __init__(self, stored: Array, dtype: str, function: Callable[[Values], Values]) -> None:
        self._stored, self._function = stored, function
        self.dtype, self.shape, self.label = dtype, stored.shape, stored.label
        self.descriptions, self.packings = stored.descriptions, stored.packings
        self.is_decoded, self.records = stored.is_decoded, stored.records
        self.is_inferred = stored.is_inferred
        self.text_row, self.compressed_axis = stored.text_row, stored.compressed_axis

    def read(self) -> Values:
        return np.asarray(self._function(self._stored.read()))

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        for slab in self._stored.slabs(axis, start, stop):
            # Bytes may become eight times as large, and a slab must stay near its size.
            parts = min(len(slab), 8 // slab.itemsize)
            yield from map(self._function, np.array_split(slab, max(1, parts)))

    def warnings(self, axis: int | None) -> Iterable[str]:
        return self._stored.warnings(axis)

    def coverages(self) -> tuple[Coverage, ...]:
        found: list[Coverage] = []
        for coverage in self._stored.coverages():
            with suppress(InputError, TypeError):  # Reading that value will say what is wrong.
                fill = self._function(np.array([coverage.fill], self._stored.dtype))
                coverage = replace(coverage, fill=fill.item())
            found += coverage.if_partial()
        return tuple(found)

    def grain(self, axis: int) -> int:
        return self._stored.grain(axis)


class ScaledArray(MappedArray):
    """Floats, times a factor for each place along one axis, plus an offset."""

    def __init__(self, stored: Array, axis: int, factors: Values, offset: float) -> None:
        super().__init__(stored, stored.dtype, np.asarray)
        lengths = [len(factors) if number == axis else 1 for number in range(len(stored.shape))]
        self._factors = np.broadcast_to(factors.astype(self.dtype).reshape(lengths), self.shape)
        self._offset = offset

    def read(self) -> Values:
        return np.asarray(self._stored.read() * self._factors + self._offset)

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        factors = np.moveaxis(self._factors, axis, 0)
        for slab in self._stored.slabs(axis, start, stop):
            yield slab * factors[start : start + len(slab)] + self._offset
            start += len(slab)


class CategoryArray(MappedArray):
    """The names that codes stand for. `first` is the first name's code; the one before is none."""

    def __init__(self, origin: ArrayOrigin, codes: Array, names: list[str], first: int) -> None:
        if "int" not in codes.dtype and 0 not in codes.shape:
            raise Damage("the codes of its categories are not integers")
        super().__init__(codes, TEXT, self._names_of)
        self._origin, self._names, self._none = origin, np.array(["", *names], object), first - 1

    def warnings(self, axis: int | None) -> Iterable[str]:
        codes, along = self._stored, axis or 0
        slabs = codes.slabs(along, 0, codes.shape[along]) if codes.shape else [codes.read()]
        count = sum(int(np.count_nonzero(slab == self._none)) for slab in slabs)
        return (*super().warnings(axis), *missing_texts(self._origin, count, "category"))

    def _names_of(self, codes: Values) -> Values:
        places = codes.astype(np.int64) - self._none
        with self._origin:
            if ((places < 0) | (places >= len(self._names))).any():
                raise Damage("a code stands for none of its categories")
        return np.asarray(self._names[places], object)


class NullableArray(Array):
    """Values beside a mask of the missing ones, which become NaN or the empty text."""

    def __init__(self, origin: ArrayOrigin, values: Array, mask: Array) -> None:
        if values.shape != mask.shape or not values.shape or mask.dtype != "bool":
            raise Damage("its mask does not fit its values")
        self._origin, self._values, self._mask = origin, values, mask
        self.shape, self.label = values.shape, origin.label
        self.dtype = TEXT if values.dtype == TEXT else "float64"

    def read(self) -> Values:
        return self._filled(self._values.read(), self._mask.read())

    def slabs(self, axis: int, start: int, stop: int) -> Iterator[Values]:
        for slab in self._values.slabs(axis, start, stop):
            mask = np.concatenate(list(self._mask.slabs(axis, start, start + len(slab))))
            start += len(slab)
            yield self._filled(slab, mask)

    def warnings(self, axis: int | None) -> Iterable[str]:
        slabs = self._mask.slabs(0, 0, self.shape[0]) if self.dtype == TEXT else ()
        count = sum(int(np.count_nonzero(slab)) for slab in slabs)
        return missing_texts(self._origin, count, "string")

    def coverages(self) -> tuple[Coverage, ...]:
        return self._values.coverages()

    def grain(self, axis: int) -> int:
        return self._values.grain(axis)

    def _filled(self, values: Values, mask: Values) -> Values:
        if self.dtype == TEXT:
            return np.where(mask, "", values)
        filled = np.where(mask, np.nan, values.astype(np.float64))
        if values.dtype.kind in "iu" and (abs(filled) >= 2**53).any():
            raise self._origin.error(
                "holds integers from 2**53 on, which a float with its NaN cannot keep apart. "
                "Read its `values` and its `mask` as two features."
            )
        return filled


def missing_texts(origin: ArrayOrigin, count: int, noun: str) -> list[str]:
    values = f"{count:,} values that are" if count > 1 else "a value that is"
    return [f"{origin} has {values} a missing {noun}, read as the empty text."] if count else []
