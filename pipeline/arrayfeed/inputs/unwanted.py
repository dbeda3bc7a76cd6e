"""An element that `where` drops need not have every field. This tells which those are."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from arrayfeed.config.conditions import misfit, satisfies
from arrayfeed.config.model import Condition
from arrayfeed.errors import InputError
from arrayfeed.inputs.axes import axes_in, sample_axes
from arrayfeed.inputs.column_info import IsUnwanted
from arrayfeed.inputs.columns import Column
from arrayfeed.schema import FeatureType, Values
from arrayfeed.sources.base import Array, Selection
from arrayfeed.sources.places import ArrayPlaces


def unwanted_elements(
    where: Mapping[str, Condition], columns: Sequence[Column], select: Callable[[int], Selection]
) -> IsUnwanted:
    """Nothing is read until an element fails. `select` gives the arrays of a column, by number.

    Only a feature with one value for each element can speak for one: it is in each of the elements,
    or in one array beside them.
    """
    deciding = [
        number
        for number, column in enumerate(columns)
        if where.keys() & column.views and not (column.window or column.from_ or column.indices)
    ]
    selected = cache(select)

    @cache
    def kept_of_all(number: int) -> Values:
        return _kept(where, columns[number], selected(number), selected(number)[0])

    def drops(number: int, elements: int, position: int) -> bool:
        arrays = selected(number)
        if arrays.many and len(arrays) == elements:
            kept = _kept(where, columns[number], arrays, arrays[position])
            return len(kept) == 1 and not kept[0]
        return (
            not arrays.many and len(kept := kept_of_all(number)) == elements and not kept[position]
        )

    def is_unwanted(selection: Selection, position: int) -> bool:
        for number in deciding if selection.many else ():
            try:
                if drops(number, len(selection), position):
                    return True
            except InputError:  # The element lacks this field too; another may decide.
                continue
        return False

    return is_unwanted


def _kept(
    where: Mapping[str, Condition], column: Column, selection: Selection, array: Array
) -> Values:
    """Whether each place of an array passes. A condition that cannot apply is refused later."""
    axes = axes_in(array, sample_axes(selection, column, array, ""), column, "")
    places, kept = ArrayPlaces(array, axes), [np.ones(0, bool)]
    for slab in places.slabs(0, places.count) if places.count else ():
        kept.append(np.ones(len(slab), bool))
        for name in where.keys() & column.views:
            values, condition = column.views[name].apply(slab), where[name]
            if not misfit(condition, FeatureType(array.dtype, values.shape[1:])):
                kept[-1] &= satisfies(values, condition)[0]
    return np.concatenate(kept)
