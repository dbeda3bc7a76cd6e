"""Numbers and names as people spell them in file names, tables and configs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from arrayfeed.schema import Values

_INTEGER = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?(nan|inf)", re.IGNORECASE)
_SUBJECT_WORD = re.compile(
    r"(subject|subj|patient|pid|donor|participant|individual|person|speaker|animal|mouse)s?"
    r"[_. -]?(ids?|idx|index|no|nr|num|number|name|code)?",
    re.IGNORECASE,
)
SUBJECT = r"(?i)(?:^|[/_-])(?:s|p|sub|subj|subject|patient|participant|donor|case|user)[_-]?(\d+)"
"""Finds a subject's number in a file's path, as in `sub-01_run-2.npz` or `P07/trial1.mat`."""
_PLAIN = {0x2212: "-"} | {0xFEE0 + ord(sign): sign for sign in "+-.0123456789"}
"""The typographic minus, and the full-width forms of East Asian keyboards."""


def plain_digits(text: str) -> str:
    return text.translate(_PLAIN)


def parse_numbers(texts: Sequence[str]) -> "Values | None":
    """As int64 if all are integers, as float64 if all are numbers, and otherwise None."""
    texts = [plain_digits(text) for text in texts]
    if all(map(_INTEGER.fullmatch, texts)):
        integers = list(map(int, texts))
        fits = all(-(2**63) <= n < 2**63 for n in integers)
        return np.array(integers, np.int64) if fits else None
    if all(map(_REAL.fullmatch, texts)):
        return np.array(list(map(float, texts)))
    return None


def composed(text: str) -> str:
    """macOS spells the accents in file names as separate characters, and editors do not."""
    return unicodedata.normalize("NFC", text)


def loose_name(name: str) -> str:
    """A column's, without what differs between typists: case, spacing, and np.savetxt's `#`."""
    return re.sub(r"[\s_-]+", " ", composed(name).casefold()).strip("# ")


def loose_id(name: str) -> str:
    """Without letter case, and without the zeros that spreadsheets drop from or add to a number."""
    return re.sub(r"(?<![^/])0*(\d+)(\.0+)?(?![^/])", r"\1", composed(name).casefold())


def names_a_subject(name: str) -> bool:
    """`patient`, `donor_id` and `subjectID` do, but not `patient_age`."""
    return bool(_SUBJECT_WORD.fullmatch(name))


class Named:
    """Values that a config lists. 3 means 3.0 and also the text "03", and "3" means the number."""

    def __init__(self, values: Iterable[object]) -> None:
        self._by_meaning: dict[tuple[bool, object], list[object]] = defaultdict(list)
        for value in values:
            is_text = isinstance(value, str)
            for meaning in _meanings(value):
                self._by_meaning[is_text, meaning].append(value)

    def meaning(self, found: object) -> list[object]:
        """Those that mean a value of the data. Two texts must be spelt alike."""
        first, *others = _meanings(as_written(found))
        is_text = isinstance(found, str)
        keys = [(is_text, first), *((not is_text, meaning) for meaning in (first, *others))]
        if isinstance(found, np.floating):  # The float32 123456792 is written 1.2345679e8.
            keys += [(False, found.item()), (True, found.item())]
        return [value for key in dict.fromkeys(keys) for value in self._by_meaning.get(key, ())]


def _meanings(value: object) -> list[object]:
    if not isinstance(value, str):
        return [value]
    if value.lower() in ("true", "false"):
        return [value, value.lower() == "true"]
    numbers = parse_numbers([value])
    return [composed(value), *([] if numbers is None else numbers.tolist())]


def as_written(value: object) -> object:
    """A NumPy scalar as a Python value. A float32 0.1 is 0.1, as a config would name it."""
    if isinstance(value, np.floating):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value
