"""One entry of `features`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, field_validator, model_validator

from arrayfeed.config.base import (
    Bound,
    Decode,
    Description,
    Location,
    Locations,
    Name,
    Section,
    listed,
)
from arrayfeed.config.window import Window
from arrayfeed.schema import MAX_AXES, NUMERIC_DTYPES, TEXT, Shape
from arrayfeed_transforms import StepSpec

_SLICE = re.compile(r"(-?\d+)?:(-?\d+)?(?::(-?[1-9]\d*)?)?")


def _check_axis(value: Any) -> Any:
    if isinstance(value, str) and value.lower() == "none":
        return "none"
    axes = listed(value)
    if not (axes and all(type(axis) is int for axis in axes)):
        found = "nothing" if value is None else repr(value)
        raise ValueError(f"expected an axis number, a list of them or `none`, found {found}")
    if len(set(axes)) < len(axes):
        raise ValueError(f"{list(axes)} names an axis twice")
    return axes if axes[1:] else axes[0]


def _check_path(value: Any) -> Any:
    """A union would report its fault once for each form."""
    names = listed(value)
    if value is not None and not (
        names and all(isinstance(name, str | int) and name != "" for name in names)
    ):
        raise ValueError(f"expected an array's name, or a list of them; found {value!r}")
    return value


SampleAxis = Annotated[
    int | tuple[int, ...] | Literal["none"] | None,
    BeforeValidator(_check_axis, json_schema_input_type=int | list[int] | Literal["none"]),
]
ArrayPath = str | tuple[str, ...] | None


class Take(Section):
    """Part of each sample."""

    axis: StrictInt
    """An axis of the sample, 0-based or negative."""
    index: StrictInt | tuple[StrictInt, ...] | str
    """A 0-based slice such as `"0:-1"`, a list, or an integer, which drops the axis."""

    @field_validator("index", mode="before")
    @classmethod
    def _check_index(cls, index: Any) -> Any:
        if isinstance(index, str):
            index = index.replace(" ", "")
            if re.fullmatch(r"-?\d+", index):
                return int(index)
            if _SLICE.fullmatch(index):
                return index
        elif listed(index) and all(type(item) is int for item in listed(index)):
            return index
        raise ValueError(
            f'expected an integer, a list of them or a slice like "0:-1", found {index!r}'
        )

    @property
    def selector(self) -> int | list[int] | slice:
        if isinstance(self.index, str):
            return slice(*(int(part) if part else None for part in self.index.split(":")))
        return self.index if isinstance(self.index, int) else list(self.index)


class From(Section):
    """One value for all of a file's samples. `from: folder` gives the name of the file's folder."""

    name: Name | None = None
    """A regular expression, which is searched in the file's name.

    Its group, or else the whole match, is the value, as text. A pattern with a `/` sees the path
    below the input's folder. With `table`, it finds the file's `key`, and has a group for each of
    its columns. Several files may then share a row.
    """
    path: Name | None = None
    """A variable of the file, of up to 65,536 values."""
    attribute: Name | None = None
    """An HDF5, NetCDF or Zarr attribute."""
    of: Name | None = None
    """The group or dataset that has the attribute. Default: the root."""
    table: Location | None = None
    """A CSV, Excel or Parquet file with the files' labels. Its path may have `{split}`."""
    key: Annotated[Name | tuple[Name, ...] | None, BeforeValidator(_check_path)] = None
    """The table's column of file names. With `name`, the column or columns of what that finds."""
    value: Annotated[Name | tuple[Name, ...] | None, BeforeValidator(_check_path)] = None
    """The table's column of values. A list or a range of columns gives a vector."""
    header: StrictBool | None = None
    """`false` if the table has no header row. `key` and `value` then number columns from 0."""

    @field_validator("name")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        given = {key for key, value in self if value is not None}
        given -= {"of"} if self.attribute else {"header", "name"} if self.table else set()
        if given not in ({"name"}, {"path"}, {"attribute"}, {"table", "key", "value"}):
            raise ValueError(
                "write `folder`, {name: REGEX}, {path: VARIABLE}, {attribute: NAME, of: GROUP} "
                "or {table: FILE, key: COLUMN, value: COLUMN}"
            )
        groups = max(re.compile(self.name or "").groups, 1)
        if self.key_columns[1:] and groups != len(self.key_columns):
            raise ValueError(
                f"`key` has {len(self.key_columns)} columns, so `name` must find as many parts "
                "of a file's path, each in a group, as in name: '(P\\d+)/trial(\\d+)'"
            )
        if groups > max(len(self.key_columns), 1):
            raise ValueError(f"{self.name!r} has {groups} groups; write all but one as (?:...)")
        if self.header is False and not re.fullmatch(r"[\d.]+", "".join(self.columns)):
            raise ValueError("with `header: false`, `key` and `value` are column numbers, from 0")
        return self

    @property
    def key_columns(self) -> tuple[str, ...]:
        return tuple(listed(self.key)) if self.key else ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of its table: the keys, and then the values."""
        return (*self.key_columns, *listed(self.value)) if self.key else ()


class Indices(Section):
    """The array lists some of the samples by number, and the feature is true for those."""

    base: Literal[0, 1]
    """The number of a file's first sample: 1 in MATLAB, and 0 in Python."""


class Feature(Section):
    """Where a feature comes from, and what is done to it.

    The order is `decode`, `missing`, `take`, `transpose`, `shape`, `steps`, `dtype`.
    """

    description: Description = None
    """What the feature is, and its units. It appears with the dataset's, and in the schemas."""
    path: Annotated[Name | tuple[Name, ...] | None, BeforeValidator(_check_path)] = None
    """Where the array is in each file: `X`, `c{:}.f`, `/group/x`, or a table's column.

    A plain `.npy` needs none. A list, such as `[/u, /v]`, stacks arrays of one shape and type on a
    new last axis.
    """
    sample_axis: SampleAxis = None
    """The axis that counts samples, 0-based or negative, as MATLAB or NumPy shows the array.

    It is removed from the sample. In a list of axes, the first changes slowest. `none` makes each
    array one sample. That is the default after a range of cells or a `*` among groups, and for
    saved tf.data. Elsewhere the key is required, since a wrong guess trains on nonsense.
    """
    each: Literal["recording", "window"] | None = None
    """The feature is not windowed, but has one value for each recording or for each window."""
    indices: Indices | None = None
    """The array lists some samples by number, such as those of a split."""
    input: Locations | None = None
    """This feature's own files, paired with the others by name."""
    from_: Literal["folder"] | From | None = Field(None, alias="from")
    """One value for all of a file's samples, in place of `path`."""
    decode: Decode = None
    """Whether to apply attributes such as `scale_factor`. Default: where a convention covers them.

    `true` reads them as NetCDF does, in any file. `cf` is the same without what NWB and AnnData
    add. `false` keeps the stored values; unless a convention covers their packing, it must then be
    the same in all files.
    """
    missing: Annotated[
        tuple[Bound, ...] | None,
        BeforeValidator(listed, json_schema_input_type=float | list[float]),
    ] = None
    """Values that become NaN, such as `[-9999]`. Integers then become floats."""
    take: Annotated[
        tuple[Take, ...], BeforeValidator(listed, json_schema_input_type=Take | list[Take])
    ] = ()
    """Part of each sample. A list of such is applied in order."""
    transpose: tuple[StrictInt, ...] | None = None
    """The new order of the sample's axes."""
    shape: tuple[Annotated[StrictInt, Field(ge=-1)], ...] | None = None
    """The sample's new shape: `[]`, `[28, 28, 1]`, `[-1]`. Nothing is squeezed unasked."""
    order: Literal["F", "C"] | None = None
    """How `shape` fills the sample: `F` as MATLAB's `reshape` does, and `C` as NumPy's.

    Default: `C`, but MATLAB input must state it where the two differ.
    """
    steps: tuple[StepSpec, ...] = ()
    """What is computed from each sample, in order."""
    dtype: str | None = Field(None, json_schema_extra={"enum": [*NUMERIC_DTYPES, TEXT]})
    """The stored type, by NumPy's name, or `string`.

    It may round to a narrower float. An overflow or a lost fraction stops the run. After steps it
    cannot be float64 or complex128, which a tf.Transform graph does not give.
    """

    @field_validator("from_", mode="before")
    @classmethod
    def _check_from(cls, value: Any) -> Any:
        if value in (None, "folder"):
            return value
        return From.model_validate(value if isinstance(value, dict) else {})

    @field_validator("dtype")
    @classmethod
    def _check_dtype(cls, dtype: str | None) -> str | None:
        if dtype not in (None, TEXT, *NUMERIC_DTYPES):
            raise ValueError(f"{dtype!r} is not one of {', '.join([*NUMERIC_DTYPES, TEXT])}")
        return dtype

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.from_ and (self.path or self.each or self.sample_axis not in (None, "none")):
            raise ValueError(
                "`from` gives one value for a whole file, so it takes no `path` or `sample_axis`, "
                "and no `each`"
            )
        if self.indices and (self.from_ or self.each or isinstance(self.path, tuple)):
            raise ValueError(
                "`indices` needs one vector, so it goes with no `from`, `each` or list"
            )
        if self.shape and self.shape.count(-1) > 1:
            raise ValueError(f"`shape` may hold -1 once, found {list(self.shape)}")
        if len(self.shape or ()) > MAX_AXES:
            raise ValueError(f"`shape` has {len(self.shape or ())} axes, and may have {MAX_AXES}")
        if self.order and self.shape is None:
            raise ValueError("`order` says how `shape` fills the sample, and there is no `shape`")
        return self

    def window_axes(self, window: Window | None, raw: Shape) -> tuple[int, ...]:
        """Which axes of its raw samples, which have this shape, run along the window."""
        if not (window and self.is_cut):
            return ()
        if self.shape is not None:
            is_kept = raw[: window.rank] == window.sizes and not self.transpose
            return tuple(range(window.rank)) if is_kept else ()
        dropped = [take.axis for take in self.take if isinstance(take.index, int)]
        axes = list(range(len(raw) + len(dropped)))
        for axis in dropped:
            del axes[axis]
        axes = [axes[axis] for axis in self.transpose] if self.transpose else axes
        return tuple(place for place, axis in enumerate(axes) if axis < window.rank)

    @property
    def variable(self) -> ArrayPath:
        """The path that is looked up in each file, for the samples or for `from`."""
        return self.from_.path if isinstance(self.from_, From) else self.path

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(listed(self.variable)) if self.variable else ()

    @property
    def is_cut(self) -> bool:
        """Whether samples are cut from its arrays, which are then the recordings."""
        return not (self.from_ or self.each or self.indices)

    @property
    def table(self) -> str | None:
        return self.from_.table if isinstance(self.from_, From) else None
