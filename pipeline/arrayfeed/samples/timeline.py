"""The timeline: the times of all files on one scale, in a file that any worker can read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from arrayfeed import storage
from arrayfeed.config.model import Config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.survey import opened
from arrayfeed.inputs.times import TimeAxis, time_axes
from arrayfeed.samples.store import Store, read_places
from arrayfeed.schema import Values
from arrayfeed.sources.dates import date_parser, is_iso
from arrayfeed.sources.extents import Packed
from arrayfeed.sources.units import EPOCH, TimeScale, are_same_units

_ARRAY = [(name, np.int64) for name in ("first_place", "places_per_time", "first_time", "times")]
_WITHOUT_TIME = "Or write `time: none`, and state `split.method`."


@dataclass(frozen=True)
class Timeline:
    store: Store
    digest: str
    """Of the store's file, so that a plan which holds the timeline changes with it."""
    arrays: Values
    """For each array: its first place, the places that share a time, and where its times lie."""
    scale: TimeScale | None
    """None if the times are plain numbers."""
    varies: bool

    def at(self, places: Values) -> Values:
        """The time of each place, as numbered through the whole input."""
        arrays = self.arrays[np.searchsorted(self.arrays["first_place"], places, "right") - 1]
        steps = (places - arrays["first_place"]) // arrays["places_per_time"] % arrays["times"]
        return np.asarray(read_places(self.store, arrays["first_time"] + steps))

    def parse(self, text: str) -> float:
        """A time as the config gives it."""
        try:
            if not self.scale:
                return float(text)
            if (number := self.scale.number_of(_as_iso(text))) is None:
                raise ValueError(
                    f"has {text!r}, which is no date in the {self.scale.calendar} calendar"
                )
        except ValueError as error:
            cause = error if self.scale else f"has {text!r}, and the times are plain numbers"
            advice = "a date like 2020-12-31" if self.scale else 'a number in quotes, like "2020"'
            raise UsageError(f"`split.until` {cause}. Write {advice}.") from None
        return round(number, 6)

    def shown(self, time: float) -> str | float:
        return self.scale.date_of(time) if self.scale else time


def _as_iso(text: str) -> str:
    """A date that is written so stays as it is, since pandas knows only the real calendar."""
    if is_iso(text):
        return text
    texts = np.array([text], object)
    return EPOCH.date_of(date_parser(lambda: [texts])(texts)[0])


def write_timeline(config: Config, catalog: Catalog, path: str) -> Timeline:
    """The files' times are read again, since the survey could not keep so many."""
    scale, digest, arrays, written = _CommonScale(), xxhash.xxh3_128(), [], 0
    low, high = np.inf, -np.inf
    with storage.create(path) as file:
        for first_place, time in _all_time_axes(config, catalog):
            arrays.append((first_place, time.places_per_time, written, time.dims[time.axis]))
            for run in scale.converted(time):
                file.write(content := run.astype("<f8").tobytes())
                digest.update(content)
                written += len(run)
                low, high = np.fmin.reduce(run, initial=low), np.fmax.reduce(run, initial=high)
    store = Store("float64", [Packed(path, 0, "<f8", ())], np.array([[0, written]]))
    varies = bool(low < high)
    return Timeline(store, digest.hexdigest(), np.array(arrays, _ARRAY), scale.dates, varies)


def _all_time_axes(config: Config, catalog: Catalog) -> Iterator[tuple[int, TimeAxis]]:
    """Each with the number of its array's first place. Its file is open until the next is taken."""
    column = catalog.columns[0]
    for number, file_set in enumerate(catalog.file_sets):
        if not catalog.infos[number]:
            continue
        info = catalog.infos[number][0]
        sizes = catalog.counts[number : number + 1] if info.sizes is None else info.sizes
        positions = np.flatnonzero(sizes)
        firsts = catalog.first(number, "place") + (np.cumsum(sizes) - sizes)[positions]
        with opened(file_set, catalog.allow_pickle, set()) as source:
            lead = column, column.select(source(0), file_set, info.memo)
            found = time_axes(config, file_set, source, lead, info.axes, positions.tolist())
            for first in firsts.tolist():
                if not (time := next(found, None)):
                    raise UsageError(
                        f"{file_set.files[0]} has no time coordinate, and other files have one, so "
                        f"they cannot be put in time order. Add it. {_WITHOUT_TIME}"
                    )
                yield first, time


class _CommonScale:
    """Dates become seconds since 1970 in the first file's calendar. Plain numbers stay."""

    def __init__(self) -> None:
        self.dates: TimeScale | None = None
        self._first: tuple[str, str, str] | None = None

    def converted(self, time: TimeAxis) -> Iterator[Values]:
        said = time.said
        scale = TimeScale.of(said.units, said.calendar)
        shown = repr(said.units) + (f" in the {scale.calendar} calendar" if scale else "")
        if not self._first:
            self._first = time.where, said.units, shown
            if scale and scale.conversion(seconds := TimeScale(EPOCH.units, scale.calendar)):
                self.dates = seconds
        where, units, first_shown = self._first
        if self.dates and scale and (conversion := scale.conversion(self.dates)):
            factor, offset = map(float, conversion)
            # One instant must be one number, though two files may round it differently.
            decimals = 3 if factor > 1 else 6
            return (np.round(run * np.float64(factor) + offset, decimals) for run in time.runs())
        are_alike = not (units and said.units) or are_same_units(units, said.units)
        if not self.dates and (shown == first_shown or (are_alike and not scale)):
            return (run.astype(np.float64) for run in time.runs())
        raise UsageError(
            f"{time.where} counts in {shown}, and {where} in {first_shown}, so they cannot be put "
            f"in one order. Save the files with one calendar and unit. {_WITHOUT_TIME}"
        )
