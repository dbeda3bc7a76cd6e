"""Which axes of an array count its places, and what to say when it lacks them."""

from arrayfeed.errors import InputError, UsageError
from arrayfeed.inputs.columns import Column
from arrayfeed.schema import format_shape
from arrayfeed.sources.base import Array, Selection
from arrayfeed.text import counted

Axes = tuple[int, ...]


def array_name(path: str, label: str) -> str:
    return f"{path}, {label}" if label else path


def sample_axes(
    selection: Selection, column: Column, first: Array | None, path: str
) -> Axes | None:
    """None if each array is one value. `first` is a typical array."""
    if isinstance(column.axes, tuple):
        if not selection.listed or column.window or column.each == "window":
            return column.axes
        if column.axes != (0,):
            raise UsageError(
                f"Feature {column.name!r} is a list of arrays that vary in shape, so only "
                "`sample_axis: 0`, the list itself, can count its samples."
            )
        return None
    if column.axes == "none" or first is None or column.window or column.each == "recording":
        return None
    if bool(first.shape) if selection.needs_axis else not selection.many:
        raise UsageError(
            f"Feature {column.name!r} needs `sample_axis`: a wrong guess would train on nonsense. "
            f"{array_name(path, first.label)} is {first.dtype} {format_shape(first.shape)}:\n"
            + _choices(first)
        )
    return None


def axes_in(array: Array, axes: Axes | None, column: Column, path: str) -> Axes:
    """`axes`, counted from 0. There are none in an array that is a single place."""
    rank = len(array.shape) - array.added_axes
    if (
        axes is None
        or (array.text_row and axes == (0,))
        or (column.unit == "recording" and not rank)
    ):
        return ()
    positive = tuple(axis % rank for axis in axes if -rank <= axis < rank)
    if len(set(positive)) < len(axes):
        single = "" if rank else "\nFor one value in each recording, give it `each: recording`."
        raise InputError(
            f"{array_name(path, array.label)} has shape {format_shape(array.shape[:rank])}, so it "
            f"has no `sample_axis: {list(axes) if axes[1:] else axes[0]}`. Axes count from 0:\n"
            f"{_choices(array)}{single}"
        )
    return positive


def lengths_along(array: Array, axes: Axes, column: Column, path: str) -> list[int]:
    rank = len(array.shape) - array.added_axes
    if array.untyped or (0 in array.shape and not all(-rank <= axis < rank for axis in axes)):
        return [0] * len(axes)
    return [array.shape[axis] for axis in axes_in(array, axes, column, path)] or [1] * len(axes)


def _choices(array: Array) -> str:
    shape = array.shape
    lines = [
        f"  sample_axis: {axis:<4}  gives {counted(count, 'sample')} of "
        f"{format_shape(shape[:axis] + shape[axis + 1 :])}"
        for axis, count in enumerate(shape[: len(shape) - array.added_axes])
    ]
    return "\n".join([*lines, f"  sample_axis: none  gives 1 sample of {format_shape(shape)}"])
