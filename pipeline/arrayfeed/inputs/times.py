"""`time`: when each place of an array was recorded, and where that leaves gaps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from arrayfeed.config.model import Config
from arrayfeed.config.recordings import NO_TIME
from arrayfeed.errors import InputError, UsageError, to_accept
from arrayfeed.inputs.axes import array_name, axes_in
from arrayfeed.inputs.columns import Column
from arrayfeed.inputs.file_sets import FileSet
from arrayfeed.inputs.vectors import Vectors, in_runs, with_previous
from arrayfeed.schema import TEXT, Values, format_shape
from arrayfeed.sources.base import Array, Axis, Description, Selection, Source, single
from arrayfeed.sources.dates import DateError, date_parser
from arrayfeed.sources.decoding import Decoding, is_number
from arrayfeed.sources.units import EPOCH, TimeScale

TimeRole = Literal["within", "across"]
"""Whether time runs within each recording, or from one recording to the next."""

GAP_ADVICE = (
    "`recordings: {gap: 4}` lets a window cross steps of up to four times the usual one, and "
    "`time: none` any."
)
_GAP, _IRREGULAR_GAP = 1.5, 100.0
"""In usual steps. Times that come at random have many steps above the first, and no gaps."""
_JITTER = 8
"""In median deviations from the usual step. Normal noise exceeds that once in 30 million steps."""


@dataclass(frozen=True)
class TimeAxis:
    """The times along one of an array's sample axes."""

    where: str
    vectors: Selection
    """One vector, or a single value for each of the arrays that are samples."""
    dims: tuple[int, ...]
    """The array's lengths along its sample axes."""
    axis: int
    """Among those."""

    @property
    def said(self) -> Description:
        first = self.vectors[0]
        if first.dtype == TEXT:
            return Description(units=EPOCH.units, calendar=EPOCH.calendar)
        return first.descriptions[0]() if first.descriptions else Description()

    @property
    def places_per_time(self) -> int:
        return math.prod(self.dims[self.axis + 1 :])

    def runs(self) -> Iterator[Values]:
        """As numbers in the units of `said`."""
        if self.vectors[0].dtype != TEXT:
            yield from self._decoded()
            return
        try:
            yield from map(date_parser(self._decoded), self._decoded())
        except DateError as error:
            raise InputError(f"{self.where} {error}. Write the dates like 2020-12-31.") from None

    def _decoded(self) -> Iterator[Values]:
        said = self.said
        decoding = Decoding(decode=True, time=TimeScale.of(said.units, said.calendar))
        positions = range(len(self.vectors))
        return in_runs(decoding.apply(self.vectors[n], self.where) for n in positions)

    def check_forwards(self) -> None:
        if _usual_step(np.diff(next(self.runs()).astype(np.float64)))[0] < 0:
            raise UsageError(
                f"{self.where} runs backwards, so each window would end with its earliest values. "
                f"Save the oldest first. {to_accept('coordinates')}"
            )

    def gaps(self, longest: float | None, *, is_windowed: bool) -> Values:
        """The places that follow a gap, a step backwards or a missing time.

        `longest` is the longest step that is no gap, in usual steps.
        """
        found, usual = list[Values]([np.empty(0, np.int64)]), 0.0
        for first, times in with_previous(self.runs()):
            steps = np.diff(times.astype(np.int64) if times.dtype.kind == "u" else times)
            if not usual:
                usual, jitter = _usual_step(steps)
                if usual and jitter is None and not (is_windowed or longest):
                    return found[0]  # Otherwise nearly every sample might be a recording.
                limit = longest or (_IRREGULAR_GAP if jitter is None else max(_GAP, 1 + jitter))
            # float32 may be too coarse to tell a step from a gap.
            is_coarse = self.vectors[0].dtype == "float32"
            slack = np.spacing(abs(times[1:]).astype(np.float32)) if is_coarse else 0
            forward = steps * (np.sign(usual) or 1)
            is_within = (forward >= 0) & (forward <= limit * abs(usual) + slack)
            found.append(first + 1 + np.flatnonzero(~is_within))
        return np.concatenate(found)


def _usual_step(steps: Values) -> tuple[float, float | None]:
    """The median step in the main direction, and the share of it that jitter may add.

    That is None for irregular times, fewer than half of whose steps are near the median.
    """
    steps = steps[abs(steps) > 0]
    if not len(steps):
        return 0, 0
    sign = 1 if 2 * (steps > 0).sum() >= len(steps) else -1
    usual = sign * float(np.quantile(abs(steps[sign * steps > 0]), 0.5, method="lower"))
    ratios = steps / usual
    if ((ratios >= 1 / _GAP) & (ratios <= _GAP)).mean() < 0.5:
        return usual, None
    return usual, _JITTER * float(np.quantile(abs(ratios - 1), 0.5, method="lower"))


def time_axes(
    config: Config,
    file_set: FileSet,
    source: Callable[[int], Source],
    lead: tuple[Column, Selection],
    axes: tuple[int, ...] | None,
    positions: Iterable[int],
) -> Iterator[TimeAxis]:
    """For these positions in the first column, or one for all if its arrays are the samples.

    There are none if the first of them has no time.
    """
    column, selection = lead
    file, stated = str(file_set.files[0]), None
    if config.time_path:
        stated = Vectors("time", config.time_path, file_set, source(0), len(selection))
    if config.time == NO_TIME or not (axes or stated):
        return
    if stated and not axes:
        yield _of_whole_arrays(stated, len(selection), file)
        return
    for number, position in enumerate(positions):
        array = selection[position]
        counting = axes_in(array, axes, column, file)
        dims = tuple(array.shape[axis] for axis in counting) or (1,)
        described = array.descriptions[0]().axes if array.descriptions else ()
        named = [described[axis] for axis in counting if axis < len(described)]
        if stated:
            vector = stated[position]
            axis = _axis_of(vector, stated, dims, named, column.window.rank if column.window else 1)
        elif marked := next(_time_coordinates(named, dims), None):
            axis, vector = marked
        elif number:
            raise InputError(
                f"{array_name(file, array.label)} has no time coordinate, and the arrays before it "
                "have one. Add it, or write `time: none`."
            )
        else:
            return
        yield TimeAxis(f"`time` ({array_name(file, vector.label)})", single(vector), dims, axis)


def _time_coordinates(axes: Sequence[Axis], dims: Sequence[int]) -> Iterator[tuple[int, Array]]:
    """Those that CF marks as time, or that are named so."""
    for number, axis in enumerate(axes):
        labels = axis.labels()
        if labels and labels.shape == (dims[number],) and is_number(labels.dtype):
            said = labels.descriptions[0]() if labels.descriptions else Description()
            names = {labels.label.rpartition("/")[2].lower(), *said.role.split()}
            if TimeScale.of(said.units, said.calendar) or names & {"time", "T"}:
                yield number, labels


def _axis_of(
    vector: Array, stated: Vectors, dims: Sequence[int], named: Sequence[Axis], rank: int
) -> int:
    """Among axes of its length, the one with its name, or else the one that windows run along."""
    _check_type(vector, stated)
    fitting = [axis for axis, length in enumerate(dims) if length == math.prod(vector.shape)]
    if not fitting:
        raise stated.error(
            vector,
            f"has {math.prod(vector.shape):,} values, and needs one for each place along a sample "
            f"axis. Those have the lengths {format_shape(tuple(dims))}.",
        )
    axis_names = {axis.name for said in vector.descriptions for axis in said().axes}
    alike = {number for number, axis in enumerate(named) if axis.name in axis_names}
    return max(fitting, key=lambda axis: (axis in alike, axis == len(dims) - rank))


def _of_whole_arrays(stated: Vectors, samples: int, file: str) -> TimeAxis:
    vectors = stated.selection
    _check_type(first := stated[0], stated)
    if (count := math.prod(first.shape) * len(vectors)) != samples:
        raise stated.error(
            first,
            f"has {count:,} values, and needs one for each of {samples:,} samples. For the places "
            "within an array, give the feature a `sample_axis`.",
        )
    return TimeAxis(f"`time` ({array_name(file, first.label)})", vectors, (samples,), 0)


def _check_type(vector: Array, stated: Vectors) -> None:
    if not (is_number(vector.dtype) or vector.dtype == TEXT):
        raise stated.error(vector, f"is {vector.dtype}, and needs numbers or dates.")
