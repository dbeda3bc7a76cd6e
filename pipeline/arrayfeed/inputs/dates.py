"""Dates that are written as text. pandas parses them."""

import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from arrayfeed.schema import Values

_ISO = "ISO8601"
_TEXTS_TRIED = 50
"""pandas finds no format in some dates, such as those at 12 AM."""
_BLANK = ("", "nat", "nan")


def date_parser(runs: Callable[[], Iterable[Values]]) -> Callable[[Values], Values]:
    """A parser for the one format that suits all the texts. A ValueError says why none does.

    It gives seconds since 1970, in UTC where the texts have a time zone.
    """
    texts = (text.strip() for run in runs() for text in run if not _is_blank(text))
    some = list(itertools.islice(texts, _TEXTS_TRIED)) or [""]
    first, formats, differing = some[0], next(filter(None, map(_formats_for, some)), []), None
    if formats == [_ISO]:
        return lambda texts: _parsed(texts, _ISO)
    for run in runs():
        readings, failure = {}, None
        for format_ in formats:
            try:
                readings[format_] = _parsed(run, format_)
            except ValueError as error:
                failure = error
        if not (formats := list(readings)):
            raise failure or ValueError(f"has {first!r}, which is no date")
        one, *others = readings.values()
        if others and (differs := (one != others[0]) & ~np.isnan(one)).any():
            differing = differing or run[differs][0]
    if formats[1:] and differing:
        raise ValueError(
            f"has {differing!r}, and no date shows if the day or the month comes first"
        )
    return lambda texts: _parsed(texts, formats[0])


def is_iso(text: str) -> bool:
    return text[:4].isdecimal() and text[4:5] in ("", "-")


def _formats_for(text: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    if not text or is_iso(text):
        return [_ISO]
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
            raise ValueError(f"has {text!r}, which is no date, or is not written like the others")
    seconds: Values = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy()
    return seconds
