"""Arrays that are Python objects already: those in `arrays=`, unpickled, or just decoded."""

from typing import Any

import numpy as np

from arrayfeed.schema import Values
from arrayfeed.sources.base import Array, Selection, SimpleSelection, single
from arrayfeed.sources.boxes import Box, BoxedArray, as_index
from arrayfeed.sources.dtypes import feature_dtype
from arrayfeed.sources.faults import ArrayOrigin

_NUMBERS = (int, float, complex, np.number, np.bool_)


class LoadedArray(BoxedArray):
    """Values that are in memory."""

    def __init__(self, origin: ArrayOrigin, values: Values) -> None:
        dtype = feature_dtype(values.dtype, origin)
        super().__init__(origin, dtype, values.shape, values.itemsize, flipped=0)
        self._values = values

    def _read_box(self, box: Box) -> Values:
        return self._values[as_index(box)]

    def grain(self, axis: int) -> int:
        return max(1, self.shape[axis])  # Each worker would have to load all of it.


def select_object(value: Any, origin: ArrayOrigin) -> Selection:
    def row(position: int) -> Array:
        where = origin.item(position)
        return LoadedArray(where, as_values(value[position], where))

    if is_list_of_arrays(value):
        return SimpleSelection(len(value), row, many=True, listed=True, divisible=False)
    return single(LoadedArray(origin, as_values(value, origin)))


def is_sparse(value: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices, without importing SciPy to ask."""
    return type(value).__module__.startswith("scipy.sparse")


def is_list_of_arrays(value: Any) -> bool:
    """A list, or an object array with one axis, of things that have axes of their own."""
    if isinstance(value, np.ndarray):
        if value.dtype != object or value.ndim != 1:
            return False
    elif not isinstance(value, list | tuple):
        return False
    return any(isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in value)


def as_values(value: Any, origin: ArrayOrigin) -> Values:
    """One array of numbers or of text. NumPy alone would make text of a mixture, unasked."""
    if is_sparse(value):
        value = value.toarray()
    native = isinstance(value, list | tuple | str | bytes)
    try:
        values: Values = np.asarray(value, dtype=object if native else None)
    except (ValueError, TypeError, RuntimeError) as error:
        raise origin.error(f"is not an array: {error}. Give it as a NumPy array.") from error
    if values.dtype != object:
        return values
    kinds = set(map(type, values.flat))
    if kinds and all(issubclass(kind, str | bytes) for kind in kinds):
        return values
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        numbers = np.array(values.tolist()).reshape(values.shape)
        if numbers.dtype != object and ((numbers == values) | (numbers != numbers)).all():
            return numbers
        raise origin.error("holds integers that no one type can hold. Give it a NumPy type.")
    found = ", ".join(sorted(kind.__name__ for kind in kinds))
    raise origin.error(
        f"holds Python objects of type {found}. "
        "Expected only numbers, only text, or a list of such arrays; convert it to one of these."
    )
