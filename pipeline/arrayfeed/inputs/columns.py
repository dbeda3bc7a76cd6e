"""Columns: what is read from the files. Features that read the same arrays share one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from arrayfeed.config.base import listed
from arrayfeed.config.feature import ArrayPath, Feature, From, Indices
from arrayfeed.config.model import Config
from arrayfeed.config.view import View
from arrayfeed.config.window import Window
from arrayfeed.dataset.format.meaning import Meaning
from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.file_sets import FileSet, distinct_inputs
from arrayfeed.inputs.indices import as_mask
from arrayfeed.inputs.recordings import Unit
from arrayfeed.schema import MAX_SAMPLE_BYTES, TEXT, FeatureType, format_shape, shape_fits
from arrayfeed.sources import is_table
from arrayfeed.sources.base import Selection, Source, Wanted
from arrayfeed.sources.decoding import DecodedSelection, Decoding
from arrayfeed.sources.stacked import StackedSelection

_WANTED_BY_STEP: dict[str, Wanted] = {"vocabulary": "labels", "one_hot": "numbers"}
_ABOUT_DECIMALS = (
    " If a table's whole numbers may have decimals or blanks, build with `dtype: float64`."
)


@dataclass(frozen=True, slots=True)
class Column:
    input: int
    """Which of a file set's files holds it."""
    path: ArrayPath
    views: dict[str, View]
    """The features that are made from it."""
    axes: tuple[int, ...] | Literal["none"] | None = None
    window: Window | None = None
    """Set if its samples are windows."""
    each: Literal["recording", "window", "event"] | None = None
    from_: Literal["folder"] | From | None = None
    expected: Mapping[str, FeatureType] = field(default_factory=dict)
    """The raw types that its features have in an earlier dataset, and must have again."""
    decodings: tuple[Decoding, ...] = (Decoding(),)
    """One for each of its paths."""
    indices: Indices | None = None

    @property
    def decode(self) -> bool | str | None:
        return self.decodings[0].decode

    @property
    def paths(self) -> list[str | None]:
        return list(listed(self.path))

    @property
    def name(self) -> str:
        return next(iter(self.views))

    @property
    def unit(self) -> Unit:
        return "place" if self.window else "recording" if self.each == "recording" else "sample"

    @property
    def opens_file(self) -> bool:
        """Whether its values are in the files, and do not follow from their names."""
        rule = self.from_
        return not rule or (isinstance(rule, From) and bool(rule.path or rule.attribute))

    def select(self, source: Source, file_set: FileSet, memo: Any = None) -> Selection:
        """For `indices`, `memo` is the number of samples."""
        file, paths = str(file_set.files[self.input]), list(map(file_set.fill, self.paths))

        def one(path: str | None, decoding: Decoding, memo: Any) -> Selection:
            return DecodedSelection(source.select_again(path, memo), decoding, file)

        if self.indices:
            listed = one(paths[0], self.decodings[0], None)
            return as_mask(listed, file, base=self.indices.base, samples=memo)
        if not isinstance(self.path, tuple):
            return one(paths[0], self.decodings[0], memo)
        parts = list(map(one, paths, self.decodings, memo or [None] * len(paths)))
        return StackedSelection(file, list(map(str, paths)), parts)

    def check_order(self, shape: tuple[int, ...], where: str) -> None:
        """For an array from MATLAB, whose users expect another order of `shape` than NumPy's."""
        for name, view in self.views.items():
            if view.needs_order(sample := self.sample_shape(shape)):
                raise UsageError(
                    f"{where} is from MATLAB, and feature {name!r} has `shape: "
                    f"{list(view.shape or ())}` for samples of {format_shape(sample)}. Add "
                    "`order: F` to fill them as MATLAB's reshape does, or `order: C` for NumPy's."
                )

    def sample_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of a sample that is made of places of `shape`."""
        return (*self.window.sizes, *shape) if self.window else shape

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
                found = FeatureType(dtype, view.shape_of(shape))
            except InputError as error:
                raise InputError(f"{where}, feature {name!r}: {error}") from None
            types[name] = expected = self.expected.get(name, found)
            if found.dtype != expected.dtype or not shape_fits(found.shape, expected.shape):
                gained_decimals = (expected.dtype, found.dtype) == ("int64", "float64")
                raise InputError(
                    f"{where} gives feature {name!r} samples of {found}, but the dataset was built "
                    f"from {expected}. Save the array with that type and shape."
                    + (_ABOUT_DECIMALS if gained_decimals else "")
                )
        return types

    def suits(self, place: FeatureType) -> bool:
        """Whether an array with places of this type gives what is expected."""
        try:
            self.raw_types(place.dtype, cast(tuple[int, ...], place.shape), "")
        except InputError:
            return False
        return True


def columns_of(
    config: Config, expected: Mapping[str, FeatureType] | None = None
) -> tuple[Column, ...]:
    """Those that are cut come first, then those with `each`, the events, and those with `from`."""
    inputs = distinct_inputs(config)
    columns: dict[object, Column] = {}
    for name, feature in config.features.items():
        number = inputs.index(config.inputs_of(name))
        # Arrays have their own types, so their features share columns whatever their steps are.
        is_written = feature.from_ or any(map(is_table, config.inputs_of(name)))
        wanted = _wanted(feature) if is_written else "either"
        decoding = Decoding(config.decode_of(name), feature.missing or (), wanted=wanted)
        decodings = (decoding,) * max(1, len(feature.paths))
        if feature.from_:
            new = Column(number, feature.variable, {}, from_=feature.from_, decodings=decodings)
            column = columns[name] = new
        else:
            path = feature.path or (name if config.reader else None)
            axis = 0 if feature.indices else config.axis_of(name)
            axes = (axis,) if isinstance(axis, int) else axis
            window = None if feature.each else config.window
            new = Column(
                number,
                path,
                {},
                axes,
                window,
                feature.each,
                decodings=decodings,
                indices=feature.indices,
            )
            column = columns.setdefault(
                (number, path, axes, feature.each, decoding, feature.indices), new
            )
        column.views[name] = View.of(feature)
    found, types = (
        sorted(columns.values(), key=lambda column: bool(column.each or column.indices)),
        expected or {},
    )
    found = [replace(c, expected={n: types[n] for n in c.views if n in types}) for c in found]
    arrays = [column for column in found if not column.from_]
    arrays += [
        Column(arrays[0].input, path, {}, each="event", decodings=(Decoding(config.decode),))
        for path in config.event_paths
    ]
    return (*arrays, *(column for column in found if column.from_))


def _wanted(feature: Feature) -> Wanted:
    """A `dtype` is that of the raw values only if there are no steps."""
    if feature.steps:
        # As floats, a column of whole numbers also fits a later table that has a blank in it.
        return _WANTED_BY_STEP.get(feature.steps[0].name, "floats")
    if feature.dtype in (None, TEXT):
        return "text" if feature.dtype else "either"
    return "floats" if "float" in str(feature.dtype) else "numbers"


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
class Said:
    where: str
    meanings: tuple[Meaning, ...]
    """One for each of a column's paths."""


@dataclass(frozen=True, slots=True)
class Reference:
    """What all of a column's arrays must have in common, and one array that has it."""

    type: FeatureType
    where: str
    meanings: tuple[Said, ...] = ()
    """What the files and the dataset say about the column, as far as each adds anything."""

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
