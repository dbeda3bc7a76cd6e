"""How a cell is spelt: as a number in one of several styles, a date, a word, or not at all."""

import re
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrayfeed.config.spelling import composed, plain_digits
from arrayfeed.schema import Values


class Spelling(IntEnum):
    BLANK = 0
    MISSING = auto()
    INTEGER = auto()
    LONG_INTEGER = auto()
    """A float may not hold it."""
    ONE_POINT = auto()
    """1.250, whose point may be a decimal mark or separate thousands."""
    ONE_COMMA = auto()
    BY_COMMAS = auto()
    """1,250,000."""
    BY_POINTS = auto()
    DATE = auto()
    CODE = auto()
    """007, or more digits than an integer has."""
    REAL = auto()
    """Without a decimal mark, as 1e5 and inf."""
    DECIMAL_POINT = auto()
    DECIMAL_COMMA = auto()
    TRUTH = auto()
    NUMERAL = auto()
    """It is meant as a number, and is none: $5, (3.5) or 12%."""
    TOTAL = auto()
    WORD = auto()


EMPTY = frozenset({Spelling.BLANK, Spelling.MISSING})
WORDS = frozenset({Spelling.TOTAL, Spelling.WORD})
VALUES = frozenset(Spelling) - EMPTY - WORDS

_THOUSANDS = r"[1-9]\d{0,2}(?:[%s]\d{3})+"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_PATTERNS = {
    Spelling.BLANK: "",
    Spelling.MISSING: r"[+-]?nan|nat|na|#?n/a|null|none|<na>|\?",
    Spelling.INTEGER: r"[+-]?(?:0|[1-9]\d{0,14}|%s)" % (_THOUSANDS % " '"),
    Spelling.LONG_INTEGER: r"[+-]?(?:[1-9]\d{15,17}|[1-8]\d{18})",
    Spelling.ONE_POINT: r"[+-]?[1-9]\d{0,2}\.\d{3}",
    Spelling.ONE_COMMA: r"[+-]?[1-9]\d{0,2},\d{3}",
    Spelling.BY_COMMAS: "[+-]?" + _THOUSANDS % ",",
    Spelling.BY_POINTS: "[+-]?" + _THOUSANDS % ".",
    Spelling.DATE: rf"(?:{_DAYS})(?:[ t_,]+\d\d?:\d\d.*)?",
    Spelling.CODE: r"0\d+(?:\.\d*)?|[+-]?\d{19,}",
    Spelling.REAL: r"[+-]?(?:\d+(?:e[+-]?\d+)?|inf(?:inity)?)",
    Spelling.DECIMAL_POINT: r"[+-]?(?:(?:\d+|%s)\.\d*|\.\d+)(?:e[+-]?\d+)?" % (_THOUSANDS % ", '"),
    Spelling.DECIMAL_COMMA: r"[+-]?(?:\d*|%s),\d+(?:e[+-]?\d+)?" % (_THOUSANDS % ". '"),
    Spelling.TRUTH: "true|false",
    Spelling.NUMERAL: r"[-+($€£]*\d[\d\s.,']*[%)$€£-]*",
    Spelling.TOTAL: "(?:(?:grand )?totals?|sum|summe|gesamt|mean|average|sd|std):?",
    Spelling.WORD: ".*",
}
_ANY = re.compile(
    "|".join(f"(?P<{spelling.name}>{pattern})" for spelling, pattern in _PATTERNS.items()),
    re.ASCII | re.DOTALL | re.IGNORECASE,
)
_DIGITS_AS_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_AROUND = " \t\r\n\0\x1a\ufeff\u200b"


def cleaned(cells: list[str]) -> pa.Array:
    """Without what cannot be seen: spaces around a text, and the two ways to write an accent."""
    if not "".join(cells).isascii():
        cells = [composed(cell).replace("\N{NO-BREAK SPACE}", " ") for cell in cells]
    texts = pc.utf8_trim(pa.array(cells, pa.string()), _AROUND)
    if pc.any(pc.starts_with(texts, '="')).as_py():  # How a spreadsheet is told to keep zeros.
        return pc.replace_substring_regex(texts, '^="(.*)"$', r"\1")
    return texts


def spelling_of(cell: str) -> Spelling:
    match = _ANY.fullmatch(cell if cell.isascii() else plain_digits(cell))
    assert match and match.lastgroup
    return Spelling[match.lastgroup]


def spellings_of(cells: pa.Array) -> Values:
    """Only the first two digits bear on a spelling. Without the rest, few cells still differ."""
    _, starts, content = cells.buffers()
    ends = np.frombuffer(starts, np.int32)[cells.offset :][: len(cells) + 1]
    written = np.frombuffer(content or b"", np.uint8)
    masked = np.frombuffer(bytearray(written).translate(_DIGITS_AS_NINES), np.uint8)
    firsts = np.concatenate([ends[:-1], ends[:-1] + 1])
    firsts = firsts[firsts < len(written)]
    masked[firsts] = written[firsts]
    alike = pa.StringArray.from_buffers(len(cells), pa.py_buffer(ends), pa.py_buffer(masked))
    distinct = alike.dictionary_encode()
    spellings = np.array(list(map(spelling_of, distinct.dictionary.to_pylist())), np.uint8)
    return np.asarray(spellings[distinct.indices.to_numpy()])


def count_spellings(cells: pa.Array, columns: int = 1) -> Values:
    """For each column, how many of its cells have each spelling. `cells` go row by row."""
    codes = spellings_of(cells).reshape(-1, columns) + len(Spelling) * np.arange(columns)
    return np.bincount(codes.ravel(), minlength=columns * len(Spelling)).reshape(columns, -1)


def are_any(cells: pa.Array, spellings: frozenset[Spelling] | set[Spelling]) -> Values:
    return np.isin(spellings_of(cells), list(spellings))
