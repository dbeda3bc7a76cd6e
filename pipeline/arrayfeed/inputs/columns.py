"""Columns: what is read from the files. Features that read the same arrays share one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arrayfeed.config.feature import From
from arrayfeed.config.model import Config, Window
from arrayfeed.errors import InputError
from arrayfeed.inputs.file_sets import distinct_inputs
from arrayfeed.inputs.view import View
from arrayfeed.schema import MAX_SAMPLE_BYTES, FeatureType, Values, format_shape


@dataclass(frozen=True, slots=True)
class Column:
    input: int
    """Which of a file set's files holds it."""
    path: str | None
    axis: int | Literal["none"] | None
    from_: Literal["folder"] | From | None
    window: Window | None
    views: dict[str, View]
    """The features that are made from it."""

    @property
    def name(self) -> str:
        return next(iter(self.views))

    def sample_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of a sample that is made of places of `shape`."""
        return (self.window.size, *shape) if self.window else shape

    @property
    def window_size(self) -> int:
        return self.window.size if self.window else 1

    @property
    def window_step(self) -> int:
        return self.window.step if self.window else 1

    def samples_in(self, lengths: Values) -> Values:
        """For recordings with these numbers of places, how many samples each gives."""
        counts: Values = np.maximum(0, (lengths - self.window_size) // self.window_step + 1)
        return counts

    def places_of(self, start: int, stop: int) -> tuple[int, int]:
        """The places of an array that its samples `start` to `stop` are made of."""
        return start * self.window_step, (stop - 1) * self.window_step + self.window_size

    def raw_types(self, dtype: str, shape: tuple[int, ...], where: str) -> dict[str, FeatureType]:
        """Each feature's raw type, given the type of one place of the array at `where`."""
        shape = self.sample_shape(shape)
        if (size := FeatureType(dtype, shape).nbytes) > MAX_SAMPLE_BYTES:
            raise InputError(
                f"{where}: one sample of {dtype} {format_shape(shape)} takes {size:,} bytes, and "
                f"the limit is {MAX_SAMPLE_BYTES:,}. Cut it into smaller samples with "
                "`sample_axis` or `window`."
            )
        types = {}
        for name, view in self.views.items():
            try:
                types[name] = FeatureType(dtype, view.shape_of(shape))
            except InputError as error:
                raise InputError(f"{where}, feature {name!r}: {error}") from None
        return types


def columns_of(config: Config) -> tuple[Column, ...]:
    """Those that read arrays come first, and those with `from` after them."""
    inputs = distinct_inputs(config)
    columns: dict[object, Column] = {}
    for name, feature in config.features.items():
        axis = config.sample_axis if feature.sample_axis is None else feature.sample_axis
        number = inputs.index(config.inputs_of(name))
        if feature.from_:
            column = columns[name] = Column(number, feature.variable, None, feature.from_, None, {})
        else:
            new = Column(number, feature.path, axis, None, config.window, {})
            column = columns.setdefault((number, feature.path, axis), new)
        column.views[name] = View.of(feature)
    return tuple(sorted(columns.values(), key=lambda column: bool(column.from_)))


def merge_types(parts: Iterable[Mapping[str, FeatureType]]) -> dict[str, FeatureType]:
    """The types that cover all of `parts`, which agree in dtype and rank."""
    merged: dict[str, FeatureType] = {}
    for part in parts:
        for name, new in part.items():
            old = merged.setdefault(name, new)
            if old != new:
                pairs = zip(old.shape, new.shape, strict=True)
                merged[name] = FeatureType(
                    old.dtype, tuple(a if a == b else None for a, b in pairs)
                )
    return merged


@dataclass(frozen=True, slots=True)
class Reference:
    """The dtype and rank that all of a column's arrays must have, and one array that has them."""

    type: FeatureType
    where: str

    def check(self, found: FeatureType, where: str) -> None:
        if found.dtype != self.type.dtype:
            mixed = "mixed types"
            remedy = (
                "Convert one to the other's type (MATLAB: x = double(x); NumPy: x.astype(...))"
                if not (found.is_text or self.type.is_text)
                else "Choose cells of one kind with a narrower `path`"
            )
        elif len(found.shape) != len(self.type.shape):
            mixed = "mixed ranks"
            remedy = "Reshape one, so that both have the same number of axes"
        else:
            return
        raise InputError(
            f"{where} gives samples of {found}, but {self.where} gives {self.type}: a feature "
            f"cannot have {mixed} among its cells or files. {remedy}, or leave the odd ones out "
            "with `on_error: skip`."
        )
