"""Units and times, as UDUNITS and cftime understand them. Those load only if two files differ."""

import functools
import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any

_SINCE = re.compile(r"\s*(\w+)\s+since\s+(\S.*)", re.IGNORECASE)
_CALENDARS = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_REAL_WORLD = {"standard", "proleptic_gregorian", "julian"}
_SIGNS = {r"\xb0": "°", r"\xb5": "µ", r"\xb2": "²", r"\xb3": "³", r"\xc5": "Å", "º": "°"}
"""As programs without Unicode write them, and as `Member.text` then shows them."""
_MICROSECOND = timedelta(microseconds=1)
UNCHANGED = Fraction(1), Fraction(0)
"""The conversion between two scales that are the same."""


@functools.lru_cache(maxsize=256)
def are_same_units(one: str, other: str) -> bool:
    """`K` is `kelvin`, and `m/s` is `m s-1`. Unknown units must be spelt alike."""
    if one == other:
        return True
    for escape, sign in _SIGNS.items():
        one, other = one.replace(escape, sign), other.replace(escape, sign)
    ours, theirs = _readings(one), _readings(other)
    if ours and theirs:
        return any(unit in theirs for unit in ours)
    return _letters(one) == _letters(other)


def _readings(units: str) -> list[Any]:
    """A space is a product to UDUNITS, but people also write `degrees Celsius` and `deg C`."""
    import cf_units

    found = []
    for spelling in {units, re.sub(r"\s+", "_", units), re.sub(r"^mb$", "mbar", units)}:
        try:
            found.append(cf_units.Unit(spelling))
        except ValueError:
            continue
    return found


def _letters(units: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", units).casefold())


@dataclass(frozen=True, slots=True)
class TimeScale:
    """Units such as `days since 2000-01-01`, in a calendar."""

    units: str
    calendar: str

    @classmethod
    def of(cls, units: str, calendar: str) -> "TimeScale | None":
        calendar = calendar.lower()
        return cls(units, _CALENDARS.get(calendar, calendar)) if _SINCE.match(units) else None

    @property
    def is_finer_than_floats(self) -> bool:
        """Whether float64 cannot tell apart all counts of its unit since 1970."""
        return self.units.lstrip().lower().startswith(("nanosecond", "ns "))

    def conversion(self, target: "TimeScale") -> tuple[Fraction, Fraction] | None:
        """The factor and the offset that give the same times in `target`, if there are any."""
        if self == target:
            return UNCHANGED
        if self.calendar != target.calendar and {self.calendar, target.calendar} - _REAL_WORLD:
            return None
        try:
            (start, step), (goal, unit) = self._start_and_step(), target._start_and_step()
            if self.calendar != target.calendar:
                start = start.change_calendar(target.calendar, has_year_zero=goal.has_year_zero)
            return step / unit, (start - goal) // _MICROSECOND / unit
        except (ValueError, TypeError, OverflowError):  # As for months, whose length varies.
            return None

    def _start_and_step(self) -> tuple[Any, Fraction]:
        """The step is in microseconds, which are the finest that cftime has."""
        import cftime

        unit, date = _SINCE.findall(self.units)[0]
        parts = 1000 if self.is_finer_than_floats else 1
        units = f"{'microseconds' if parts > 1 else unit.lower()} since {date}"
        start, second = cftime.num2date([0, 1], units, self.calendar)
        return start, Fraction((second - start) // _MICROSECOND, parts)
