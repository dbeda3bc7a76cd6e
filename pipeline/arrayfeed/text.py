"""Text as people save it, and names and sizes as messages and the report show them."""

import sys
import traceback
import warnings
from collections.abc import Sequence
from itertools import takewhile

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
"""Those that editors and Excel write. Among more, a few accents are often taken for another's."""


def encoding_of(content: bytes) -> str | None:
    """None if it is no text."""
    import chardet

    return chardet.detect(content, max_bytes=2**20, include_encodings=_ENCODINGS)["encoding"]


def printable(text: str) -> str:
    """With escapes for what is invisible, reorders its neighbours or could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def printable_name(name: str) -> str:
    """`printable`, and on one line."""
    return name if name.isprintable() else printable(name).replace("\n", "\\n")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(items: Sequence[str], shown: int) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(items[:shown]) + more


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.2f} TB"


def warn(text: str) -> None:
    """Points at the caller's own line, however deep within arrayfeed this is."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = takewhile(
        lambda frame: frame.f_globals.get("__name__", "").startswith("arrayfeed."), frames
    )
    warnings.warn(printable(text), stacklevel=len(list(inside)) + 1)
