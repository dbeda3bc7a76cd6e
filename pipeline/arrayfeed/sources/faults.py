"""Telling a damaged file from a failing machine, and saying in one message where it happened."""

import difflib
import errno
import os
import re
import struct
import traceback
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from types import TracebackType

from arrayfeed.errors import ArrayfeedError, InputError
from arrayfeed.text import printable_name, some_of

NAMES_SHOWN = 30

_PARSERS = ("h5py", "zipfile")
"""These libraries raise errors of every type for bytes that make no sense."""
_BAD_OFFSET = (errno.EINVAL, errno.EOVERFLOW)
"""What seeking to a corrupt address gives. Any other error number is a fault of the machine."""


class Damage(ValueError):
    """The bytes contradict their format. An enclosing `ArrayOrigin` says in which file."""


@dataclass(frozen=True, slots=True)
class ArrayOrigin:
    """A file and a variable in it. Within `with origin:`, damage is an InputError."""

    file: str
    label: str = ""

    def at(self, label: str) -> "ArrayOrigin":
        return ArrayOrigin(self.file, label)

    def item(self, position: int) -> "ArrayOrigin":
        return self.at(f"{self.label}[{position}]")

    def __str__(self) -> str:
        return f"{self.file}: {printable_name(self.label)}" if self.label else self.file

    def error(self, problem: str) -> InputError:
        """`problem` is a sentence without its subject, such as "is a function handle."."""
        return InputError(f"{self} {problem}")

    def missing(self, kind: str, name: str | None, names: Iterable[str]) -> InputError:
        """The error for a name that is wrong or left out, with those that exist."""
        known = [printable_name(known) for known in names]
        listing = some_of(known, NAMES_SHOWN) or "nothing"
        if name is None:
            return self.error(f"needs a `path` that names the {kind} to read. It has: {listing}.")
        close = difflib.get_close_matches(name, known[:1000], n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Name one of these in `path`."
        return self.error(f"has no {kind} {name!r}. It has: {listing}. {remedy}")

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        """Only damage becomes an InputError, since `on_error: skip` leaves that input out."""
        if not isinstance(error, Exception) or isinstance(error, ArrayfeedError | MemoryError):
            return
        *_, (frame, _) = traceback.walk_tb(trace)
        parser = str(frame.f_globals.get("__name__")).partition(".")[0] in _PARSERS
        detail = printable_name(str(error).strip("'\" .")[:300]) or type(error).__name__
        # h5py may report a failed read as a KeyError, with the number only in its text.
        found = re.search(r"errno = (\d+)", str(error)) if parser else None
        code = int(found[1]) if found else getattr(error, "errno", None)
        if isinstance(error, OSError) and error.filename and code not in _BAD_OFFSET:
            return
        if code and not (parser and code in _BAD_OFFSET):
            raise OSError(code, os.strerror(code), self.file) from error
        if parser or isinstance(
            error, Damage | EOFError | UnicodeError | struct.error | zlib.error
        ):
            raise self.error(
                f"is damaged or truncated: {detail}. Copy the file again, or save it anew."
            ) from error
        if not isinstance(error, OSError):
            raise ArrayfeedError(
                f"{self} could not be read: {type(error).__name__}: {detail}. This may be "
                "a defect of arrayfeed, so it is never skipped. Please report it, with --debug."
            ) from error
