"""Units and times, as UDUNITS and cftime understand them. Those load only when needed."""

import functools
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import Any

_SINCE = re.compile(r"\s*(\w+)\s+since\s+(\S.*)", re.IGNORECASE)
_CALENDARS = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_REAL_WORLD = {"standard", "proleptic_gregorian", "julian"}
_SIGNS = {r"\xb0": "°", r"\xb5": "µ", r"\xb2": "²", r"\xb3": "³", r"\xc5": "Å", "º": "°"}
"""As programs without Unicode write them, and as `Member.text` then shows them."""
_SYNONYMS = {
    "mb": "mbar",
    "C": "degC",
    "F": "degF",
    "deg": "degrees",
    **dict.fromkeys(("dimensionless", "unitless", "none", "-", "(0 - 1)"), "1"),
}
_MINUS = "\N{MINUS SIGN}"
_DATE_SPELLINGS = (
    ("/", "-"),
    (r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3"),
    (r"^(\d+)$", r"\1-1"),
    (r"^(\d+-\d+)$", r"\1-1"),
    (r"^([\d-]+[ T]\d\d?)(?![\d:])", r"\1:00"),
)
"""UDUNITS reads these, where cftime fails or drops the hour."""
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
    one, other = (unicodedata.normalize("NFKC", unit).replace(_MINUS, "-") for unit in (one, other))
    ours, theirs = _readings(one), _readings(other)
    if ours and theirs:  # UDUNITS cancels a ratio of masses, and one of moles, to the same 1.
        by_moles, by_mass = ([word in unit for unit in (one, other)] for word in ("mol", "g"))
        are_other_ratios = by_moles[0] != by_moles[1] and by_mass[0] != by_mass[1]
        return any(unit in theirs for unit in ours) and not are_other_ratios
    return _letters(one) == _letters(other)


def _readings(units: str) -> list[Any]:
    """A space is a product to UDUNITS, but people also write `degrees Celsius` and `deg. C`."""
    import cf_units

    found = []
    for spelling in {units, re.sub(r"\.?\s+", "_", units), _SYNONYMS.get(units, units)}:
        with suppress(ValueError), cf_units.suppress_errors():
            found.append(cf_units.Unit(spelling))
    return [unit for unit in found if not (unit.is_unknown() or unit.is_no_unit())]


def _letters(units: str) -> str:
    """Case matters only in short symbols, where it tells milli from mega."""
    words = re.sub(r"[A-Za-z]{4,}|\b[A-Z]{3}\b", lambda word: word[0].lower(), units)
    return re.sub(r"[\s_]", "", words)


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
            finer = self._below_microseconds - target._below_microseconds
            if self.calendar != target.calendar:
                start = start.change_calendar(target.calendar, has_year_zero=goal.has_year_zero)
            return step / unit, ((start - goal) // _MICROSECOND + finer) / unit
        except (ValueError, TypeError, OverflowError):  # As for months, whose length varies.
            return None

    def number_of(self, date: str) -> float | None:
        """For a date that begins with its year. None if this calendar has no such day."""
        conversion = TimeScale(f"days since {date}", self.calendar).conversion(self)
        return float(conversion[1]) if conversion else None

    def date_of(self, number: float) -> str:
        """In ISO 8601, and without the time of day if that is midnight."""
        import cftime

        date = cftime.num2date(number, self.units, self.calendar)
        return str(date.isoformat(" ")).removesuffix(" 00:00:00")

    @property
    def _below_microseconds(self) -> Fraction:
        digits = re.search(r":\d\d\.\d{6}(\d+)", self.units)
        return Fraction(f"0.{digits[1] if digits else 0}")

    def _start_and_step(self) -> tuple[Any, Fraction]:
        """The step is in microseconds, which are the finest that cftime has."""
        import cftime

        unit, date = _SINCE.findall(self.units)[0]
        for pattern, replacement in _DATE_SPELLINGS:
            date = re.sub(pattern, replacement, date.strip())
        parts = 1000 if self.is_finer_than_floats else 1
        units = f"{'microseconds' if parts > 1 else unit.lower()} since {date}"
        start, second = cftime.num2date([0, 1], units, self.calendar)
        return start, Fraction((second - start) // _MICROSECOND, parts)


EPOCH = TimeScale("seconds since 1970-01-01", "proleptic_gregorian")
