"""Text as people save it, and names and sizes as messages and the report show them."""

import codecs
import sys
import traceback
import warnings
from collections.abc import Sequence
from itertools import takewhile

from arrayfeed.errors import UsageError


def decode_file(content: bytes, path: str, remedy: str) -> str:
    """UTF-8, or UTF-16 with its byte order mark. A guess at another encoding could garble names."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. {remedy}") from error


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
