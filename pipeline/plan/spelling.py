"""Numbers and names as people spell them in file names, tables and configs."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from arrayfeed.schema import Values

_INTEGER = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?(nan|inf)", re.IGNORECASE)
_PLAIN = {0x2212: "-"} | {0xFEE0 + ord(sign): sign for sign in "+-.0123456789"}
"""The typographic minus, and the full-width forms of East Asian keyboards."""


def parse_numbers(texts: Sequence[str]) -> "Values | None":
    """As int64 if all are integers, as float64 if all are numbers, and otherwise None."""
    texts = [text.translate(_PLAIN) for text in texts]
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


def same_value(named: object, found: object) -> bool:
    """Whether a config's value means a value of the data: 3 means 3.0 and also the text "03"."""
    if isinstance(named, str) == isinstance(found, str):
        return composed(named) == composed(str(found)) if isinstance(named, str) else named == found
    text, other = (named, found) if isinstance(named, str) else (found, named)
    if isinstance(other, bool) and str(text).lower() == str(other).lower():
        return True
    numbers = parse_numbers([str(text)])
    return numbers is not None and bool(numbers.item() == other)
