"""Dates that are written as text. pandas parses them."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from arrayfeed.schema import Values

_ISO = "ISO8601"
_TEXTS_TRIED = 50
"""pandas finds no format in some dates, such as those at 12 AM."""
_SHORT_YEAR = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3})\1\d\d(\D.*|)")
_BLANK = ("", "nat", "nan")


class DateError(ValueError):
    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f"has {text!r}, {problem}")
        self.text, self.problem = text, problem


def date_parser(runs: Callable[[], Iterable[Values]]) -> Callable[[Values], Values]:
    """A parser for the one format that suits all the texts. A DateError says why none does.

    It gives seconds since 1970, in UTC where the texts have a time zone.
    """
    texts = (text.strip() for run in runs() for text in run if not _is_blank(text))
    some = list(itertools.islice(texts, _TEXTS_TRIED)) or [""]
    first, formats = some[0], next(filter(None, map(_formats_for, some)), [])
    differing: dict[tuple[str, str], str] = {}
    if formats == [_ISO]:
        return lambda texts: _parsed(texts, _ISO)
    for run in runs():
        readings, failures = {}, list[DateError]()
        for format_ in formats:
            try:
                readings[format_] = _parsed(run, format_)
            except DateError as error:
                failures.append(error)
        if not (formats := list(readings)):
            # The format that got furthest was meant, and the date that stopped it is at fault.
            at = {text: n for n, text in reversed(list(enumerate(run)))}
            furthest = max(failures, key=lambda error: at[error.text], default=None)
            raise furthest or DateError(first, "which is no date")
        for (one, ours), (other, theirs) in itertools.combinations(readings.items(), 2):
            for text in run[(ours != theirs) & ~np.isnan(ours)][:1]:
                differing.setdefault((one, other), text)
    for pair in filter(differing.__contains__, itertools.combinations(formats, 2)):
        part = "year" if any(format_.startswith("%y") for format_ in pair) else "month"
        raise DateError(differing[pair], f"and no date shows if the day or the {part} comes first")
    return lambda texts: _parsed(texts, formats[0])


def is_iso(text: str) -> bool:
    return text[:4].isdecimal() and text[4:5] in ("", "-")


def _formats_for(text: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if not text or is_iso(text):
        return [_ISO]
    if short := _SHORT_YEAR.fullmatch(text):  # pandas finds no format for these.
        mark, month, rest = short.groups()
        timed = _formats_for(f"2001/02/03{rest}") if rest else [""]
        orders = ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"] if month.isdecimal() else ["%d/%b/%y"]
        times = [format_.removeprefix("%Y/%m/%d") for format_ in timed]
        return [order.replace("/", mark) + time for order in orders for time in times]
    with warnings.catch_warnings(action="ignore"):  # It warns where the day cannot come first.
        guesses = [guess_datetime_format(text, dayfirst=first) for first in (False, True)]
    return [guess for guess in dict.fromkeys(guesses) if guess and not _has_day_after_year(guess)]


def _has_day_after_year(format_: str) -> bool:
    return format_.startswith("%Y") and format_.find("%m") > format_.find("%d") >= 0


def _is_blank(text: str) -> bool:
    return text.strip().lower() in _BLANK


def _parsed(texts: Values, format_: str) -> Values:
    import pandas as pd

    plain = pd.Series(texts, dtype=object).str.strip()
    if format_ == _ISO:  # WRF writes 2021-01-27_00:00:00.
        plain = plain.str.replace("_", " ")
    dates: Any = pd.to_datetime(plain, format=format_, utc=True, errors="coerce")
    for text in texts[dates.isna()]:
        if not _is_blank(text):
            raise DateError(text, "which is no date, or is not written like the others")
    seconds: Values = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy()
    return seconds
