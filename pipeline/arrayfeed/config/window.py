"""The `window` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictBool, StrictInt, model_validator

from arrayfeed.config.base import Name, Section, listed

WORTH_STORING_ONCE = 4
"""Windows that take over so many times the room of their values call for `store: recordings`."""


def _check_numbers(value: Any) -> Any:
    if value is not None and not (listed(value) and all(type(n) is int for n in listed(value))):
        raise ValueError(
            f"expected a whole number, or a list of one for each axis; found {value!r}"
        )
    return value


PerAxis = Annotated[int | tuple[int, ...], BeforeValidator(_check_numbers)]


class Events(Section):
    """One window for each event."""

    path: Name
    """A vector of places for each recording, in the file of the first windowed feature.

    That is one array for each, as in `runs{:}.onsets`, or one array with a row for each. For
    patches, an event is a row with a place for each axis.
    """
    base: StrictInt
    """The number of a recording's first place: 1 in MATLAB, and 0 in Python.

    A wrong guess would shift every window.
    """

    @model_validator(mode="before")
    @classmethod
    def _check_base(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("base") not in (0, 1):
            raise ValueError(
                "write {path: ONSETS, base: 1} if the events count places from 1, as MATLAB does, "
                "or `base: 0` if they count from 0. A wrong guess would shift every window"
            )
        return fields


class Window(Section):
    """Each sample is a box of consecutive places along the last of the axes in `sample_axis`."""

    size: PerAxis
    """A window's length. A list, such as `[9, 9]`, makes patches.

    The window's axes become the sample's first axes.
    """
    stride: PerAxis | None = None
    """Places from one window's start to the next; for patches it may be a list. Default: `size`."""
    pad: Literal["zero", "reflect", "edge"] | None = None
    """Fills what lies outside the recording, as `np.pad` does.

    Without `at`, a window then starts `size // 2` before every `stride`-th place, and one more is
    added if those stop short of the end.
    """
    cover: StrictBool | None = None
    """`false` leaves out the window that `pad` adds at the end.

    Labels for every `stride`-th place may need that.
    """
    at: Events | None = None
    """One window for each event, in place of `stride`."""
    offset: PerAxis | None = None
    """With `at`, the places from an event to its window's start. It may be negative. Default: 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, value in (("stride", self.stride), ("offset", self.offset)):
            if isinstance(value, tuple) and len(value) != self.rank:
                raise ValueError(f"`{key}` has {len(value)} numbers, and `size` has {self.rank}")
        if min(*self.sizes, *self.strides) < 1:
            raise ValueError("`size` and `stride` must be greater than 0")
        if max(map(abs, (*self.sizes, *self.strides, *self.shifts))) >= 2**62:
            raise ValueError("`size`, `stride` and `offset` must be below 2**62")
        if self.at and self.stride is not None:
            raise ValueError("`at` puts a window at each event, so it goes with no `stride`")
        if self.offset is not None and not self.at:
            raise ValueError("`offset` counts from an event, so it needs `at`")
        if self.cover is not None and (self.at or not self.pad):
            raise ValueError("`cover` goes with `pad` and a `stride`")
        return self

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(listed(self.size))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.sizes if self.stride is None else self._on_each_axis(self.stride)

    @property
    def shifts(self) -> tuple[int, ...]:
        """From an event, or from a multiple of the stride, to the start of its window."""
        if self.pad and not self.at:
            return tuple(-(size // 2) for size in self.sizes)
        return self._on_each_axis(self.offset or 0)

    @property
    def is_plain(self) -> bool:
        return self.rank == 1 and not (self.pad or self.at)

    @property
    def overlaps(self) -> bool:
        """As far as the config tells: only the data says how near events are to each other."""
        # Reflected, the first window of an even size also holds the place that follows it, and a
        # window that is added at the end holds places of the one before.
        reaches = [
            size + (self.pad == "reflect" and (size % 2 == 0 or is_added))
            for size, is_added in zip(self.sizes, self.may_add_window, strict=True)
        ]
        return not self.at and any(map(int.__lt__, self.strides, reaches))

    @property
    def may_add_window(self) -> tuple[bool, ...]:
        """For each axis, whether centred windows can stop short of a recording's end."""
        covers = bool(self.pad) and not self.at and self.cover is not False
        pairs = zip(self.sizes, self.strides, strict=True)
        return tuple(covers and size - size // 2 < stride <= size for size, stride in pairs)

    def _on_each_axis(self, value: int | tuple[int, ...]) -> tuple[int, ...]:
        return value if isinstance(value, tuple) else (value,) * self.rank
